package config

import (
	"strings"
	"testing"
)

// Only the config is checked, so that no port beyond loopback can open.
func TestListenerBeyondLoopbackNeedsCredentials(t *testing.T) {
	for name, tt := range map[string]struct {
		listener  Listener
		passwords string
		valid     bool
	}{
		"nothing":         {},
		"password_file":   {passwords: "passwords", valid: true},
		"allow_anonymous": {listener: Listener{AllowAnonymous: new(true)}, valid: true},
		"client_ca_file":  {listener: Listener{Type: "tls", CertFile: "c", KeyFile: "k", ClientCAFile: "ca"}, valid: true},
	} {
		for _, address := range []string{"0.0.0.0:1883", ":1883", "[::]:1883", "edge.example:1883"} {
			cfg := Default()
			tt.listener.Address = address
			cfg.Listeners, cfg.Auth.PasswordFile = []Listener{tt.listener}, tt.passwords
			err := cfg.Validate()
			if valid := err == nil; valid != tt.valid {
				t.Errorf("%s with %s: got %v, want valid to be %v", address, name, err, tt.valid)
			}
			for _, setting := range []string{"password_file", "client_ca_file", "allow_anonymous"} {
				if err != nil && !strings.Contains(err.Error(), setting) {
					t.Errorf("%q does not suggest %s", err, setting)
				}
			}
		}
	}
}
