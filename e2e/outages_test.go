package e2e

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

func TestOutagesReachTheirCustomerAndAnotherMachine(t *testing.T) {
	t.Parallel()
	s := startWithCustomer(t)
	admin := s.api().as("root")
	admin.sending("id,customer\nown,acme\n").expect(200, "POST /api/v1/roster")
	hub := s.Connect("shared-hub")
	hub.Bind("own", "")
	s.live.Await("own", online("shared-hub"))
	hub.Reset()
	s.live.Await("own", offline(wire.HubLost, "shared-hub"))
	s.awaitRecords()

	theirs := fetch[report.Outages](s.api().as("viewer"), "outages").Outages
	if len(theirs) != 1 || theirs[0].Device != "own" || theirs[0].Reason != wire.HubLost || theirs[0].Via != "" {
		t.Fatalf("the customer gets %+v", theirs)
	}
	admin.expect(400, "GET /api/v1/outages?after=own")

	file := filepath.Join(t.TempDir(), "backup.zip")
	noError(t, os.WriteFile(file, []byte(admin.expect(200, "GET /api/v1/backup")), 0o600))
	backup, err := os.Open(file)
	noError(t, err)
	defer backup.Close()
	moved := start(t, storedIn(t.TempDir()))
	moved.stop()
	noError(t, gateway.Restore(moved.cfg, backup, slog.New(slog.DiscardHandler)))
	moved.start()
	restored := fetch[report.Outages](moved.api(), "outages?device=own").Outages
	if len(restored) != 1 || restored[0].Via != "shared-hub" || !restored[0].Start.Equal(theirs[0].Start.Time) || !restored[0].End.IsZero() {
		t.Errorf("after the restore there are %+v, want %+v with its hub", restored, theirs)
	}
}

func TestTheLastDayOfFormat1IsKept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	noError(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	s := start(t, storedIn(dir))
	s.stop()
	s.start()
	days, _ := filepath.Glob(filepath.Join(dir, "presence.db.uptime", "*.v1.gz"))
	mqtttest.Equal(t, "days of format 1", len(days), 1)
	mqtttest.Equal(t, "the outage that goes on", len(fetch[report.Outages](s.api(), "outages?device=valve").Outages), 1)
}
