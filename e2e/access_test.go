package e2e

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

const (
	codeBadLogin = 0x86

	// Those of an MQTT 3 CONNACK.
	code3Unavailable   = 3
	code3BadLogin      = 4
	code3NotAuthorized = 5
)

// staff are the users of a guarded site, of which pump-1 and pump-2 are devices.
var staff = []string{"pump-1", "pump-2", "hub-1", "hub-2", "viewer", "auditor", "root"}

func passwordOf(user string) string { return "secret-of-" + user }

// passwordLine is the same each time, and costs nothing to check.
func passwordLine(user, password string) string {
	const salt = "twelve bytes"
	key, text := sha512.Sum512([]byte(password+salt)), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("%s:$6$%s$%s\n", user, text([]byte(salt)), text(key[:]))
}

func passwordLines(users ...string) (lines string) {
	for _, user := range users {
		lines += passwordLine(user, passwordOf(user))
	}
	return lines
}

func putFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// guarded starts a site with passwords and roles. Its first listener stays open
// to anonymous clients, the site's own among them; its second needs a login.
func guarded(t *testing.T, configure ...func(*gateway.Config)) *site {
	t.Helper()
	return start(t, func(cfg *gateway.Config) {
		cfg.Listeners[0].AllowAnonymous = new(true)
		cfg.Listeners = append(cfg.Listeners, gateway.Listener{Address: "127.0.0.1:0"})
		cfg.Auth.PasswordFile = putFile(t, filepath.Join(t.TempDir(), "passwords"), passwordLines(staff...))
		cfg.Auth.Users = []gateway.User{
			{Match: "hub-*", Role: "hub", Devices: []string{"valve-*"}, Clients: []string{"hub-*"}},
			{Match: "viewer", Role: "observer"},
			{Match: "auditor", Role: "observer"},
			{Match: "root", Role: "admin"},
		}
		for _, f := range configure {
			f(cfg)
		}
	})
}

// ownACL is what a site's own clients need of an ACL file.
const ownACL = "topic read presence/#\ntopic write devices/" + marker + "/bind\n"

func withACL(t *testing.T, lines string) func(*gateway.Config) {
	return func(cfg *gateway.Config) {
		cfg.Auth.ACLFile = putFile(t, filepath.Join(t.TempDir(), "acl"), ownACL+lines)
	}
}

// door returns a listener by its place in the config.
func (s *site) door(i int) endpoint { return endpoint{s.t, s.gw.Addrs()[i].String()} }

// as returns the options of a user whose client id is its name.
func as(user string) mqtttest.Options { return asClient(user, user) }

func asClient(user, id string) mqtttest.Options {
	return mqtttest.Options{ID: id, User: user, Password: []byte(passwordOf(user))}
}

func (s *site) logIn(user string) client {
	s.t.Helper()
	return s.door(1).connectWith(as(user))
}

func (e endpoint) expectRefused(o mqtttest.Options, code byte) {
	e.t.Helper()
	equal(e.t, fmt.Sprintf("CONNACK for user %q with id %q", o.User, o.ID), mqtttest.Refused(e.t, e.addr, o), code)
}

// expectRefusals waits for a counter, which may rise just after its client has noticed.
func (s *site) expectRefusals(kind broker.Refusal, want uint64) {
	s.t.Helper()
	var got uint64
	mqtttest.Eventually(s.t, fmt.Sprintf("%d refusals for %s", want, kind), func() bool {
		got = s.gw.Stats().Broker.Refusals[kind]
		return got >= want
	})
	equal(s.t, "refusals for "+string(kind), got, want)
}

func (l *logBuffer) expectText(t *testing.T, text string) {
	t.Helper()
	mqtttest.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(l.String(), text) })
}

func (c client) expectAlive() {
	c.t.Helper()
	if err := c.Ping(); err != nil {
		c.t.Fatalf("the connection has ended: %v", err)
	}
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
	s := start(t, withACL(t, "user root\ntopic #\n"), func(cfg *gateway.Config) {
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
