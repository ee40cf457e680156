package main

import (
	"os"
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

func TestImportPrintsAConfigThatPassesTheCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("conf.d", 0o700); err != nil {
		t.Fatal(err)
	}
	mqtttest.WriteFile(t, "passwords", mqtttest.PasswordLines("ann"))
	mqtttest.WriteFile(t, "acl", "pattern readwrite home/%u/#\n")
	mqtttest.WriteFile(t, "mosquitto.conf", "persistence true\npid_file m.pid\ninclude_dir conf.d\n")
	for included, want := range map[string]string{
		"listener 1884\npassword_file passwords\nacl_file acl\n": "listener: :1884",
		"listener 1884\nplugin dynsec.so\n":                      "listener: 127.0.0.1:1883",
	} {
		mqtttest.WriteFile(t, "conf.d/site.conf", included)
		p := start(t, "import", "mosquitto.conf")
		p.exits(t, 0, `rules = "mosquitto"`)
		if said := p.err.String(); !strings.Contains(said, "mosquitto.conf: line 2: pid_file ") {
			t.Errorf("standard error has %q", said)
		}
		start(t, "check", mqtttest.WriteFile(t, "gateway.toml", p.out.String())).exits(t, 0, want)
	}
	start(t, "import", "missing.conf").exits(t, exitFailure, "missing.conf")
}
