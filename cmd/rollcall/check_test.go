package main

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

func TestCheckWarnsOfRightsThatAreWiderThanTheyLook(t *testing.T) {
	const (
		acl       = "acl_file = 'acl'\n"
		mosquitto = "rules = 'mosquitto'\n"
		anyID     = "[[auth.users]]\nmatch = '*'\nclients = ['*']\n"
		observer  = "[[auth.users]]\nmatch = 'ops'\nrole = 'observer'\n"
	)
	for auth, want := range map[string]string{
		acl + observer + anyID:               `warning: [[auth.users]] entry 2 (match = "*"): with clients = ["*"] a user can pick any client id`,
		anyID:                                `set auth.rules = "mosquitto"`,
		mosquitto + acl + anyID:              "have no effect",
		mosquitto + observer:                 "an observer may publish",
		mosquitto + acl + observer:           "",
		acl + observer + "clients = ['*']\n": "",
		"[[auth.users]]\nmatch = 'fleet'\nclients = ['*']\n": "",
	} {
		dir := t.TempDir()
		mqtttest.WriteFile(t, filepath.Join(dir, "passwords"), mqtttest.PasswordLines("ops"))
		mqtttest.WriteFile(t, filepath.Join(dir, "acl"), "pattern readwrite logs/%u/#\n")
		p := start(t, "check", mqtttest.WriteFile(t, filepath.Join(dir, "gateway.toml"), "[auth]\npassword_file = 'passwords'\n"+auth))
		p.exits(t, 0, "is valid")
		if got := p.err.String(); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("for\n%sgot the warnings %q, want %q", auth, got, want)
		}
	}
}
