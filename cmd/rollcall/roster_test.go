package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

func TestRosterCommands(t *testing.T) {
	p := newPlant(t)
	file := filepath.Join(t.TempDir(), "roster.csv")
	writeFile(t, file, p.says(0, "id,name,parent,retired\nhub,,,\npump,,,\n", "roster", "export", "--unlisted", "--match", "hub", "--match", "pump"))
	p.says(0, "This would add 2", "roster", "import", file, "--dry-run")
	p.says(0, "Added 2, changed 0 and removed 0", "roster", "import", file)
	p.says(0, `"Feed pump", line=a,b`, "roster", "set", "pump", "--name", "Feed pump", "--label", "Line=a,b")
	p.says(0, `"Feed pump", customer=acme, behind hub.`, "roster", "set", "pump", "--label", "customer=acme", "--label", "line=", "--parent", "hub")
	p.says(0, "Feed pump", "devices", "--label", "customer=acme")
	p.says(0, "customer=acme", "show", "pump")
	p.says(0, "hub is on the roster: retired.", "roster", "retire", "hub")
	p.says(1, `there is no device "hbu"`, "roster", "retire", "hbu")
	p.says(0, "1 listed, 2 there but not listed, 1 retired", "status")
	p.says(1, "on the roster", "forget", "hub")
	p.says(0, "Took hub off", "roster", "remove", "hub")

	writeFile(t, file, "id\na\na\n\x1b[2J\n")
	p.says(1, "line 3: the id \"a\" is given twice, first on line 2\nrollcall: line 4:", "roster", "import", file)
}

func TestBackupCarriesTheRosterAndTheBlocks(t *testing.T) {
	p := newPlant(t)
	p.says(0, "Kicked pump", "kick", "pump")
	p.says(0, "Blocked pump", "block", "pump")
	p.says(0, "on the roster", "roster", "set", "new", "--name", "New", "--parent", "hub")
	backup := filepath.Join(t.TempDir(), "backup.zip")
	p.says(0, "", "backup", backup)

	dir := t.TempDir()
	restored := openPlant(t, dir, "")
	if err := restored.Close(); err != nil {
		t.Fatal(err)
	}
	restored.says(0, "", "restore", backup)
	restored = openPlant(t, dir, "")
	restored.says(0, "new,New,hub,\n", "roster", "export")
	blocked := decode[report.Page](t, restored.says(0, "", "devices", "--reason", "blocked", "--json"))
	mqtttest.Equal(t, "blocked devices", len(blocked.Devices), 1)
	restored.says(0, "pump is not blocked", "unblock", "pump")
}

func TestExportOfTheUnlistedLeavesOutBlockedIDs(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	p.says(0, "Blocked ghost", "block", "ghost")
	file := p.says(0, "", "roster", "export", "--unlisted", "--match", "ghost", "--match", "pump")
	mqtttest.Equal(t, "the file", file, "id,name,parent,retired\npump,,,\n")
}

func TestCustomersStatusSaysNothingOfThePool(t *testing.T) {
	var out bytes.Buffer
	confined := report.Status{Devices: report.Census{Total: 1, Reporting: 1}}
	if err := show(console{out: &out}, jsonFlag{}, confined, func(t *table) { statusRows(t, confined) }); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); !strings.HasSuffix(text, "1 reporting, 0 not, 0 flapping\n") {
		t.Errorf("a customer reads:\n%s", text)
	}
}

func TestInterruptedImportSaysWhatToDo(t *testing.T) {
	t.Parallel()
	dying := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		panic(http.ErrAbortHandler)
	}))
	defer dying.Close()
	file := filepath.Join(t.TempDir(), "roster.csv")
	writeFile(t, file, "id\na\n")
	start(t, "roster", "import", file, "--url", dying.URL).exits(t, 1, "whole or not at all")
}
