package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

func TestPasswordsOfMosquittoPasswd(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("mosquitto_passwd"); err != nil {
		t.Skip(err)
	}
	s := startWithLogins(t, func(cfg *gateway.Config) {
		for _, hash := range []string{"sha512", "sha512-pbkdf2"} {
			cmd := exec.Command("mosquitto_passwd", "-H", hash, "-b", cfg.Auth.PasswordFile, hash, mqtttest.PasswordOf(hash))
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v: %v\n%s", cmd, err, out)
			}
		}
	})
	for _, user := range []string{"sha512", "sha512-pbkdf2"} {
		s.logIn(user)
		s.listener(1).ExpectRefused(mqtttest.Options{ID: user, User: user, Password: []byte("wrong")}, mqtttest.CodeBadLogin)
	}
}

func TestLogIsLimitedAndHoldsNoPassword(t *testing.T) {
	t.Parallel()
	const attempts = 200
	s := startWithLogins(t, func(cfg *gateway.Config) { cfg.Log.Level = "debug" })
	right := mqtttest.As("pump-1")
	sendFatal(t, s.listener(1).ConnectWith(right), right.ConnectPacket())
	s.listener(1).ExpectRefused(mqtttest.AsClient("pump-1", "pump-2"), mqtttest.CodeNotAuthorized)
	s.listener(1).ExpectRefused(mqtttest.Options{User: mqtttest.PasswordOf("pump-1"), Password: []byte("pump-1")}, mqtttest.CodeBadLogin)
	malformed := append(right.ConnectPacket(), 0)
	malformed[9] |= 1 // This sets the reserved flag.
	s.listener(1).sendRaw(malformed)
	for range attempts {
		s.listener(1).ExpectRefused(mqtttest.As("nobody"), mqtttest.CodeBadLogin)
	}
	s.expectRefusals("bad_login", attempts+1)
	s.stop()

	log := s.log.String()
	if n := strings.Count(log, `msg="refused a connection"`); n == 0 || n > attempts/4 {
		t.Errorf("%d refusals took %d lines", attempts, n)
	}
	s.log.ExpectText(t, `msg="left repeats out of the log" message="refused a connection"`)
	mqtttest.Equal(t, "the log holds a password", strings.Contains(log, mqtttest.PasswordOf("")), false)
}
