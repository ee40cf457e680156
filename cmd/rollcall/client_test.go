package main

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/term"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/testcert"
)

func TestGatewayAddress(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, tt := range []struct{ url, caFile, listeners, want string }{
		{listeners: "tcp=192.0.2.1:7", want: "mqtt://192.0.2.1:7"},
		{listeners: "tcp=0.0.0.0:7", want: "mqtt://localhost:7"},
		{listeners: "tcp=[::]:7", want: "mqtt://localhost:7"},
		{listeners: "tcp=:7", want: "mqtt://localhost:7"},
		{listeners: "ws=:5 tls=:6 tcp=:7", want: "mqtt://localhost:7"},
		{listeners: "wss=:5 tls=:6 tls=:7", want: "mqtts://localhost:6"},
		{listeners: "tcp=:6 tls=:7", caFile: "ca.crt", want: "mqtts://localhost:7"},
		{listeners: "tcp=:7", caFile: "ca.crt", want: "needs a listener of type"},
		{listeners: "ws=:7", want: "needs a listener of type"},
		{listeners: "tcp=:0", want: "no fixed port; pass --url"},
		{listeners: "tcp=broken", want: "gateway.toml: "},
		{listeners: "tcp=broken", url: "mqtt://edge", want: "mqtt://edge:1883"},
		{url: "mqtts://edge", want: "mqtts://edge:8883"},
		{url: "tcp://[::1]:7", want: "mqtt://[::1]:7"},
		{url: "edge:7", want: "--url must have the form"},
		{url: "ws://edge", want: "--url must have the form"},
		{url: "mqtt://ops:secret@edge", want: "--url must not hold a login"},
	} {
		var config strings.Builder
		for listener := range strings.FieldsSeq(tt.listeners) {
			kind, address, _ := strings.Cut(listener, "=")
			fmt.Fprintf(&config, "[[listeners]]\nallow_anonymous = true\ntype = %q\naddress = %q\n", kind, address)
			if kind == "tls" || kind == "wss" {
				config.WriteString("cert_file = 'c'\nkey_file = 'k'\n")
			}
		}
		writeFile(t, "gateway.toml", config.String())
		address, encrypted, err := gatewayFlags{URL: tt.url, loginFlags: loginFlags{CAFile: tt.caFile}}.address()
		got := "mqtt://" + address
		if err != nil {
			got = err.Error()
		} else if encrypted {
			got = "mqtts://" + address
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%+v: got %q", tt, got)
		}
	}
}

// A lockedGateway has the users ops and sim, whose password is in the environment.
type lockedGateway struct {
	*gateway.Gateway
	cfg                        gateway.Config
	ca                         *testcert.CA
	plain, encrypted, certOnly string // URLs
}

func startLockedGateway(t *testing.T) *lockedGateway {
	t.Helper()
	t.Setenv(passwordVariable, "secret")
	g := &lockedGateway{cfg: testConfig(anyPort, t.TempDir()), ca: testcert.NewCA(t)}
	pair := g.ca.Server()
	secure := gateway.Listener{Address: anyPort, Type: "tls", CertFile: pair.CertFile, KeyFile: pair.KeyFile}
	g.cfg.Listeners = append(g.cfg.Listeners, secure, secure)
	g.cfg.Listeners[2].ClientCAFile = g.ca.File
	g.cfg.Auth = gateway.AuthConfig{PasswordFile: filepath.Join(t.TempDir(), "passwords"), Users: []gateway.User{
		{Match: "ops", Role: "observer"},
		{Match: "sim", Role: "hub", Clients: []string{"sim-*"}, Devices: []string{"sim-*"}},
	}}
	g.setPassword(t, "ops", "secret")
	g.setPassword(t, "sim", "secret")
	var err error
	g.Gateway, err = gateway.Start(g.cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	addrs := g.Addrs()
	g.plain, g.encrypted, g.certOnly = "mqtt://"+addrs[0].String(), "mqtts://"+addrs[1].String(), "mqtts://"+addrs[2].String()
	return g
}

func (g *lockedGateway) setPassword(t *testing.T, user, password string) {
	t.Helper()
	if _, err := accounts.SetPassword(g.cfg.Auth.PasswordFile, user, []byte(password)); err != nil {
		t.Fatal(err)
	}
}

func TestClientsLogIn(t *testing.T) {
	g := startLockedGateway(t)
	pair := g.ca.Client("ops")
	start(t, "simulate", "--url", g.encrypted, "--ca-file", g.ca.File, "--user", "sim").out.await(t, "All connected")
	for _, args := range [][]string{
		{"watch", "--url", g.plain, "--user", "ops"},
		{"watch", "--url", g.encrypted, "--ca-file", g.ca.File, "--user", "ops"},
		{"watch", "--url", g.certOnly, "--ca-file", g.ca.File, "--cert-file", pair.CertFile, "--key-file", pair.KeyFile},
	} {
		start(t, args...).out.await(t, `sim-sensor-1 +reporting`)
	}
}

func TestClientsSayWhyTheyAreRefused(t *testing.T) {
	g := startLockedGateway(t)
	for text, args := range map[string][]string{
		"needs a user name and a password; pass --user":  {"watch", "--url", g.plain},
		"refused the login: wrong user name or password": {"watch", "--url", g.plain, "--user", "nobody"},
		`client id "sim-pump-1" is kept for a hub`:       {"simulate", "--url", g.plain, "--user", "ops"},
		"pass --ca-file with its authority":              {"watch", "--url", g.encrypted, "--ca-file", testcert.NewCA(t).File},
		"holds no PEM certificate":                       {"watch", "--url", g.encrypted, "--ca-file", g.cfg.Auth.PasswordFile},
		"need an mqtts:// URL":                           {"watch", "--url", g.plain, "--ca-file", g.ca.File},
	} {
		start(t, args...).exits(t, exitFailure, text)
	}
}

func TestUserNeedsAPassword(t *testing.T) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		t.Skip("the command would ask on the terminal")
	}
	g := startLockedGateway(t)
	if err := os.Unsetenv(passwordVariable); err != nil {
		t.Fatal(err)
	}
	start(t, "watch", "--url", g.plain, "--user", "ops").exits(t, exitFailure, "set "+passwordVariable)
}

func TestWatchGivesUpOnceItsLoginIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("watch waits a second of real time before it reconnects")
	}
	g := startLockedGateway(t)
	watch := start(t, "watch", "--url", g.plain, "--user", "ops")
	start(t, "simulate", "--url", g.plain, "--user", "sim", "--devices", "1")
	watch.out.await(t, "reporting")
	g.setPassword(t, "ops", "another")
	if err := g.Reload(g.cfg); err != nil {
		t.Fatal(err)
	}
	watch.exits(t, exitFailure, "wrong user name or password")
}
