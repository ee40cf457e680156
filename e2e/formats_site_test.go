package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// From format 2 on, a fixture has a second database, with what an operator keeps beside presence.
var newSiteFixture = flag.String("new-site-fixture", "", "a folder, such as testdata/format2/site, to write a roster, incidents and outages to")

const fixtureRoster = "id,name,customer,parent,retired\npump-1,Feed pump,acme,router,\nspare,,,,yes\n"

// startSiteFixture starts a gateway whose one channel is an inbox.
func startSiteFixture(t *testing.T, dir string, inboxIsDown bool) (*site, *inbox) {
	in := newInbox(t, func(body []byte, _ http.Header) (string, error) {
		var n report.Notification
		err := json.Unmarshal(body, &n)
		return fmt.Sprint(n.Type, " ", n.Data.Subject), err
	})
	in.isDown.Store(inboxIsDown)
	return start(t, storedIn(dir), alerting(gateway.Channel{Type: "webhook", URL: in.url}), func(cfg *gateway.Config) {
		cfg.Uptime.KeepDays = 100 * 365 // The fixture must not age out.
	}), in
}

// writeSiteFixture leaves a roster, a block, a window, an outage, an acknowledged incident
// and two notifications that have not been sent.
func writeSiteFixture(t *testing.T, dir string) {
	s, _ := startSiteFixture(t, dir, true)
	api := s.api()
	api.sending(fixtureRoster).expect(200, "POST /api/v1/roster")
	api.expect(204, "PUT /api/v1/devices/intruder/block")
	window := `{"match":["valve-*"],"from":"2026-01-01T00:00:00Z","to":"2026-01-02T00:00:00Z","note":"repairs"}`
	api.sending(window).expect(201, "POST /api/v1/maintenance")
	pump := s.Connect("pump-1")
	s.live.Await("pump-1", online(""))
	pump.Reset()
	api.expect(200, fmt.Sprintf("POST /api/v1/incidents/%d/ack", awaitIncidents(api, "state=open", 1)[0].ID))
	mqtttest.Eventually(t, "two notifications to wait", func() bool { return fetch[report.Status](api, "status").Channels[0].Waiting == 2 })
	s.stop()
}

func TestEveryFormatKeepsWhatOperatorsAdded(t *testing.T) {
	t.Parallel()
	if *newSiteFixture != "" {
		noError(t, os.Mkdir(*newSiteFixture, 0o750))
		writeSiteFixture(t, *newSiteFixture)
	}
	fixtures, _ := filepath.Glob("testdata/format*/site")
	if len(fixtures) == 0 {
		t.Fatal("testdata has no site")
	}
	for _, fixture := range fixtures {
		runParallel(t, filepath.Base(filepath.Dir(fixture)), func(t *testing.T) {
			dir := t.TempDir()
			noError(t, os.CopyFS(dir, os.DirFS(fixture)))
			s, in := startSiteFixture(t, dir, false)
			api := s.api()
			mqtttest.Equal(t, "the roster", api.expect(200, "GET /api/v1/roster?format=csv"), fixtureRoster)
			s.expect("intruder", offline(wire.Blocked, ""))
			windows := fetch[report.Windows](api, "maintenance?from=2026-01-01T00:00:00Z&to=2026-01-03T00:00:00Z").Windows
			outages := fetch[report.Outages](api, "outages?device=pump-1").Outages
			if len(windows) != 1 || windows[0].Note != "repairs" || len(outages) != 1 || outages[0].Reason != wire.ConnectionLost {
				t.Errorf("got the windows %+v and the outages %+v", windows, outages)
			}
			mqtttest.Equal(t, "the incident", awaitIncidents(api, "state=acknowledged", 1)[0].Name, "Feed pump")
			s.Connect("pump-1")
			in.await("incident.opened pump-1", "incident.acknowledged pump-1", "incident.resolved pump-1")
		})
	}
}
