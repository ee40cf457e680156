package main

import (
	"path/filepath"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

func TestIncidentsAndMaintenanceCommands(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	p.says(0, "Window 1 covers * from", "maintenance", "add", "--match", "*", "--from", "2020-01-01", "--to", "2999-01-01", "--note", hostile)
	p.says(exitFailure, "pass --match or --label", "maintenance", "add", "--for", "1h")
	p.says(exitFailure, "--from must be like", "maintenance", "add", "--label", "a=b", "--from", "noon", "--for", "1h")
	p.says(exitFailure, `"to" must be after`, "maintenance", "add", "--label", "a=b", "--to", "2020-01-01 10:00")

	cfg, err := gateway.LoadConfig(p.config)
	if err == nil {
		cfg.Alerts = []gateway.Alert{{After: new(time.Duration(0))}}
		err = p.Reload(cfg)
	}
	if err != nil {
		t.Fatal(err)
	}
	p.says(0, `=1+1\u001b`, "maintenance", "list")
	p.says(0, "No incidents.", "incidents")
	p.says(0, "Window 1 has ended.", "maintenance", "end", "1")
	p.says(0, "No maintenance windows.", "maintenance", "list")
	p.says(0, "Window 1 is erased.", "maintenance", "end", "1", "--erase")
	p.says(exitFailure, "no such maintenance window", "maintenance", "end", "1")

	mqtttest.Eventually(t, "an incident", func() bool {
		return len(decode[report.Incidents](t, p.says(0, "", "incidents", "--json")).Incidents) == 1
	})
	p.says(0, "Acknowledged incident 1: Hub hub lost its connection. 2 devices are behind it.", "ack", "1")
	p.says(0, "No incidents.", "incidents", "--state", "open")
	p.says(0, `hub, .., =1+1\u001b`, "incidents", "1")
	p.says(0, "0 open, 1 acknowledged", "status")
	p.says(exitFailure, "no such incident", "ack", "2")
}

func TestCheckNamesAnUnknownChannelAndABadCron(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"[[alerts]]\nnotify = ['oncal']":                                `names "oncal", which is no [[notify]] entry`,
		"[incidents]\nnotify = ['oncal']":                               `"incidents.notify" names "oncal"`,
		"[[alerts]]\nseverity = 'high'":                                 `not "high"`,
		"[[alerts]]\nafter = 60":                                        `a duration in quotes`,
		"[[maintenance]]\nmatch = '*'\ncron = '0 25 * * *'\nfor = '1h'": `not "0 25 * * *"`,
	} {
		path := filepath.Join(t.TempDir(), "gateway.toml")
		writeFile(t, path, text)
		start(t, "check", "--config", path).exits(t, exitFailure, want)
	}
}
