package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
)

const (
	codeBadLogin = 0x86

	// Those of an MQTT 3 CONNACK.
	code3Unavailable   = 3
	code3BadLogin      = 4
	code3NotAuthorized = 5
)

func (l *logBuffer) expectText(t *testing.T, text string) {
	t.Helper()
	mqtttest.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(l.String(), text) })
}

func connackCode(v mqtttest.Version, v5, v3 byte) byte {
	if v == mqtttest.V5 {
		return v5
	}
	return v3
}

func TestLoginNeedsTheRightPassword(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := guarded(t)
		for _, o := range []mqtttest.Options{
			{User: "pump-1", Password: []byte(passwordOf("pump-2"))},
			{User: "pump-1", Password: []byte{}},
			{User: "pump-1"},
			{User: "nobody", Password: []byte(passwordOf("pump-1"))},
		} {
			o.ID, o.Version = "pump-1", v
			// Where anonymous clients may come in, a wrong login is still wrong.
			for i := range 2 {
				s.door(i).expectRefused(o, connackCode(v, codeBadLogin, code3BadLogin))
			}
		}
		s.expectRefusals("bad_login", 8)
		s.door(1).expectRefused(mqtttest.Options{ID: "guest", Version: v}, connackCode(v, codeNotAuthorized, code3NotAuthorized))
		s.expectRefusals("not_authorized", 1)
		s.expectDevices(s.live)

		o := as("pump-1")
		o.Version = v
		s.door(1).connectWith(o)
		s.expect("pump-1", online(""))
		s.connectWith(mqtttest.Options{ID: "guest", Version: v})
		s.expect("guest", online(""))
	})
}

func TestUserNameProvesNothingWithoutAPasswordFile(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t) // roles need a way to log in, here on another listener
	certified := withListener(gateway.Listener{Type: "tls", ClientCAFile: ca.File}, ca)
	s := start(t, withACL(t, "user root\ntopic #\n"), certified, func(cfg *gateway.Config) {
		cfg.Auth.Users = []gateway.User{{Match: "root", Role: "admin"}}
	})
	s.connectWith(asClient("root", "")).expectMayNotPublish("plant/stop")
}

func TestPasswordsOfMosquittoPasswd(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("mosquitto_passwd"); err != nil {
		t.Skip(err)
	}
	s := guarded(t, func(cfg *gateway.Config) {
		for _, hash := range []string{"sha512", "sha512-pbkdf2"} {
			cmd := exec.Command("mosquitto_passwd", "-H", hash, "-b", cfg.Auth.PasswordFile, hash, passwordOf(hash))
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v: %v\n%s", cmd, err, out)
			}
		}
	})
	for _, user := range []string{"sha512", "sha512-pbkdf2"} {
		s.logIn(user)
		s.door(1).expectRefused(mqtttest.Options{ID: user, User: user, Password: []byte("wrong")}, codeBadLogin)
	}
}

// Only the config is checked, so that no port beyond loopback can open.
func TestListenerBeyondLoopbackNeedsCredentials(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		listener  gateway.Listener
		passwords string
		valid     bool
	}{
		"nothing":         {},
		"password_file":   {passwords: "passwords", valid: true},
		"allow_anonymous": {listener: gateway.Listener{AllowAnonymous: new(true)}, valid: true},
		"client_ca_file":  {listener: gateway.Listener{Type: "tls", CertFile: "c", KeyFile: "k", ClientCAFile: "ca"}, valid: true},
	} {
		for _, address := range []string{"0.0.0.0:1883", ":1883", "[::]:1883", "edge.example:1883"} {
			cfg := gateway.DefaultConfig()
			tt.listener.Address = address
			cfg.Listeners, cfg.Auth.PasswordFile = []gateway.Listener{tt.listener}, tt.passwords
			err := cfg.Validate()
			equal(t, address+" is valid with "+name, err == nil, tt.valid)
			for _, setting := range []string{"password_file", "client_ca_file", "allow_anonymous"} {
				if err != nil && !strings.Contains(err.Error(), setting) {
					t.Errorf("%q does not suggest %s", err, setting)
				}
			}
		}
	}
}

func TestLogIsLimitedAndHoldsNoPassword(t *testing.T) {
	t.Parallel()
	const attempts = 200
	s := guarded(t, func(cfg *gateway.Config) { cfg.Log.Level = "debug" })
	right := as("pump-1")
	s.door(1).connectWith(right).sendFatal(right.ConnectPacket())
	s.door(1).expectRefused(asClient("pump-1", "pump-2"), codeNotAuthorized)
	s.door(1).expectRefused(mqtttest.Options{User: passwordOf("pump-1"), Password: []byte("pump-1")}, codeBadLogin)
	malformed := append(right.ConnectPacket(), 0)
	malformed[9] |= 1 // the reserved flag
	s.door(1).sendRaw(malformed)
	for range attempts {
		s.door(1).expectRefused(as("nobody"), codeBadLogin)
	}
	s.expectRefusals("bad_login", attempts+1)
	s.stop()

	log := s.log.String()
	if n := strings.Count(log, `msg="refused a connection"`); n == 0 || n > attempts/4 {
		t.Errorf("%d refusals took %d lines", attempts, n)
	}
	s.log.expectText(t, `msg="left repeats out of the log" message="refused a connection"`)
	equal(t, "the log holds a password", strings.Contains(log, passwordOf("")), false)
}
