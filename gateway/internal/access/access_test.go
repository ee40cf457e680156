package access

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/transport"
)

func load(t *testing.T, cfg Config) *Policy {
	t.Helper()
	p, err := Load(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestErrorNamesABadFileAndQuotesNoneOfIt(t *testing.T) {
	dir, pair := t.TempDir(), testcert.NewCA(t).Server()
	cfg := Config{
		PasswordFile: mqtttest.WriteFile(t, filepath.Join(dir, "passwords"), mqtttest.PasswordLines("pump-1")),
		ACLFile:      mqtttest.WriteFile(t, filepath.Join(dir, "acl"), "topic read presence/#\n"),
		Listeners:    []Listener{{Type: "tls", TLS: transport.TLSConfig{CertFile: pair.CertFile, KeyFile: pair.KeyFile}}},
	}
	load(t, cfg)

	// Each file stays bad, so the error has to name the later ones beside the earlier.
	for _, path := range []string{cfg.Listeners[0].TLS.KeyFile, cfg.ACLFile, cfg.PasswordFile} {
		check := func() {
			t.Helper()
			_, err := Load(cfg)
			if err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v, want an error that names %s and quotes none of it", err, path)
			}
		}
		mqtttest.WriteFile(t, path, "pump-4:secret")
		check()
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		check()
	}
}

func TestApplyReplacesThePolicy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "passwords")
	old := load(t, Config{PasswordFile: mqtttest.WriteFile(t, path, mqtttest.PasswordLines("pump-1"))})
	next := load(t, Config{PasswordFile: mqtttest.WriteFile(t, path, mqtttest.PasswordLines("pump-2"))})
	g := NewGuard(old)
	verify := func(user string) error {
		_, err := g.Verify(t.Context(), g.Policy(), user, []byte(mqtttest.PasswordOf(user)), "127.0.0.1:1")
		return err
	}
	mqtttest.Equal(t, "error of the first user's login", verify("pump-1"), nil)

	g.Apply(next)
	mqtttest.Equal(t, "the first user is refused", errors.Is(verify("pump-1"), accounts.ErrBadLogin), true)
	mqtttest.Equal(t, "error of the second user's login", verify("pump-2"), nil)
	select {
	case <-next.Replaced():
		t.Error("the policy in force counts as replaced")
	default:
	}
	select {
	case <-old.Replaced():
	default:
		t.Error("the old policy does not count as replaced")
	}
}

func TestPortThatIsTakenIsNamed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	l := Listener{Address: taken.Addr().String()}
	for want, cfg := range map[string]Config{"listen on " + l.Address: {Listeners: []Listener{l}}, `"http.address"`: {HTTP: l}} {
		if _, err := Listen(NewGuard(load(t, cfg))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}
