package e2e

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/wire"
)

func TestHTTPExplainsALostHub(t *testing.T) {
	t.Parallel()
	s := start(t)
	api := s.api()
	mqtttest.Equal(t, "devices at first", api.listed(""), "")
	mqtttest.Equal(t, "uptime at first", len(fetch[report.Uptime](api, "uptime").Devices), 0)
	s.Connect("pump-1")
	hub := s.Connect("hub-1")
	hub.Bind("valve-1", mqtttest.Carrying(mqtttest.Numbered(1)))
	hub.Bind("valve-2", "")
	hub.Bind("meter", longLease)
	s.awaitRecords()
	lease := fetch[report.Device](api, "devices/meter")
	mqtttest.Equal(t, "lease", lease.Bindings[0].Kind+" "+lease.Deadlines[0].Kind, "lease lease")
	mqtttest.Equal(t, "binding", fetch[report.Device](api, "devices/pump-1").Bindings[0].Kind, "direct")

	hub.Disconnect()
	s.awaitConnections(1)
	s.awaitRecords()
	mqtttest.Equal(t, "down", api.listed("state=not_reporting"), "hub-1 valve-1 valve-2")
	mqtttest.Equal(t, "lost", api.listed("reason=hub_lost&hub=hub-1&match=*-2"), "valve-2")
	valve := fetch[report.Device](api, "devices/valve-1")
	mqtttest.Equal(t, "record", string(valve.Record.AppendJSON(nil)), s.RetainedRecord("valve-1").Message.Payload)
	mqtttest.Equal(t, "the explanation names the hub", strings.Contains(valve.Explanation, "hub-1"), true)
	mqtttest.Equal(t, "history", len(valve.History), 2)
	mqtttest.Equal(t, "latest", fetch[report.History](api, "devices/valve-1/history?limit=1").History[0], valve.Record)

	status := fetch[report.Status](api, "status")
	mqtttest.Equal(t, "outage", fmt.Sprint(status.Outages[0].Hub, " ", status.Outages[0].Devices), "hub-1 2")
	mqtttest.Equal(t, "hub_lost", status.Devices.Reasons[wire.HubLost], 2)
	fetch[report.Trend](api, "trend?window=24h")
	api.expect(200, "GET /healthz")
	metrics := api.expect(200, "GET /metrics")
	for _, line := range []string{`rollcall_devices_not_reporting{reason="hub_lost"} 2`, "rollcall_hubs_lost 1", "rollcall_healthy 1"} {
		mqtttest.Equal(t, line, strings.Contains(metrics, "\n"+line+"\n"), true)
	}
	mqtttest.Equal(t, "a histogram is empty", strings.Contains(metrics, "_duration_seconds_count 0\n"), false)
	mqtttest.Equal(t, "dashboard", api.open("GET /").StatusCode, 200)
}

func TestHTTPPagesAndForgetsAnyID(t *testing.T) {
	t.Parallel()
	s := start(t)
	api, tool := s.api(), s.Tool()
	ids := []string{".", "..", "/", "a/b", "a%2Fb", "a+b #?", "=1+1", "泵"}
	for _, id := range ids {
		tool.Bind(id, "")
		s.live.Expect(id, online(""))
	}
	seen := map[string]int{}
	for after := ""; after != "" || len(seen) == 0; {
		page := fetch[report.Page](api, "devices?limit=1&after="+url.QueryEscape(after))
		seen[page.Devices[0].Device]++
		after = page.Next
	}
	mqtttest.Equal(t, "a formula is text", strings.Contains(api.expect(200, "GET /api/v1/uptime?format=csv"), "\n'=1+1,"), true)
	for _, id := range ids {
		mqtttest.Equal(t, "pages with "+id, seen[id], 1)
		path := "devices/" + url.PathEscape(id)
		mqtttest.Equal(t, "id", fetch[report.Device](api, path).Record.Device, id)
		api.expect(409, "DELETE /api/v1/"+path)
		tool.Unbind(id)
		s.awaitIdle()
		api.expect(204, "DELETE /api/v1/"+path)
		api.expect(404, "GET /api/v1/"+path)
		api.expect(404, "DELETE /api/v1/"+path)
		s.live.Await(id, deleted)
	}

	tool.Bind("old-1", "")
	tool.Bind("old-2", "")
	tool.Unbind("old-1")
	s.awaitRecords()
	mqtttest.Equal(t, "by glob", api.expect(200, "DELETE /api/v1/devices?match=old-*"), `{"forgotten":1,"bound":1,"listed":0}`+"\n")
	mqtttest.Equal(t, "left", api.listed("match=old-*"), "old-2")
}

func TestHTTPLoginsAndRoles(t *testing.T) {
	t.Parallel()
	s := startWithLogins(t, withACL(t, "user viewer\ntopic deny presence/pump-2\n"))
	for _, id := range []string{"pump-1", "pump-2"} {
		s.logIn(id).Disconnect()
		s.live.Await(id, offline(wire.Disconnected, ""))
	}
	nobody := s.api()
	nobody.expect(200, "GET /healthz")
	for _, line := range []string{"GET /api/v1/session", "GET /metrics", "GET /api/v1/devices"} {
		mqtttest.Equal(t, line, nobody.open(line).StatusCode, 401)
		mqtttest.Equal(t, line+" as a stranger", nobody.as("stranger").open(line).StatusCode, 401)
		mqtttest.Equal(t, line+" as a device", nobody.as("pump-1").open(line).StatusCode, 403)
		mqtttest.Equal(t, line+" as a hub", nobody.as("hub-1").open(line).StatusCode, 403)
		mqtttest.Equal(t, line+" as an observer", nobody.as("auditor").open(line).StatusCode, 200)
	}

	viewer, auditor, root := nobody.as("viewer"), nobody.as("auditor"), nobody.as("root")
	mqtttest.Equal(t, "under an ACL", viewer.listed(""), "pump-1")
	viewer.expect(404, "GET /api/v1/devices/pump-2")
	auditor.expect(403, "DELETE /api/v1/devices/pump-2")
	auditor.expect(403, "GET /api/v1/backup")
	root.expect(200, "GET /api/v1/backup")
	root.with("Origin", "https://elsewhere.test").expect(403, "DELETE /api/v1/devices/pump-2")
	root.expect(204, "DELETE /api/v1/devices/pump-2")

	events := viewer.follow("")
	events.expect("presence pump-1", "ready")
	mqtttest.WriteFile(t, s.cfg.Auth.PasswordFile, mqtttest.PasswordLines("pump-1"))
	s.reload()
	s.logIn("pump-1")
	mqtttest.Equal(t, "the stream goes on", events.lines.Scan(), false)
	viewer.expect(401, "GET /api/v1/devices")
}

func TestHTTPHostAndOrigin(t *testing.T) {
	t.Parallel()
	s := start(t)
	api := s.api()
	api.with("Host", "localhost").expect(200, "GET /api/v1/status")
	api.with("Origin", api.base).expect(200, "DELETE /api/v1/devices?match=*")
	api.with("Origin", "https://elsewhere.test").expect(403, "DELETE /api/v1/devices?match=*")
	foreign := api.with("Sec-Fetch-Site", "cross-site")
	foreign.expect(403, "GET /api/v1/status")
	mqtttest.Equal(t, "a link", foreign.with("Sec-Fetch-Dest", "document").open("GET /").StatusCode, 200)

	proxied := api.with("Host", "gw.plant.test")
	proxied.expect(403, "GET /api/v1/status")
	s.cfg.HTTP.Hosts = []string{"*.plant.test"}
	s.reload()
	proxied.expect(200, "GET /api/v1/status")
}

func TestHTTPOverTLS(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	s := start(t, func(cfg *gateway.Config) {
		pair := ca.Server()
		cfg.HTTP.CertFile, cfg.HTTP.KeyFile = pair.CertFile, pair.KeyFile
	})
	addr := s.gw.HTTPAddr().String()
	silent, err := net.Dial("tcp", addr)
	noError(t, err)
	defer silent.Close()

	api := newAPIClient(t, "https://"+addr, ca.ClientConfig())
	events := api.follow("")
	events.expect("ready")
	s.Connect("pump-1")
	events.expect("presence pump-1")
	mqtttest.Equal(t, "devices", api.with("Origin", api.base).listed(""), "pump-1")
	if resp, err := http.Get("http://" + addr + "/healthz"); err == nil {
		resp.Body.Close()
		mqtttest.Equal(t, "served in the clear", resp.StatusCode == http.StatusOK, false)
	}
}

func TestHTTPEventsResumeOverARestart(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.Tool()
	for _, id := range []string{"d1", "d2"} {
		tool.Bind(id, longLease)
		s.live.Expect(id, online(""))
	}
	events := s.api().follow("match=d?")
	last := events.expect("presence d1", "presence d2", "ready")
	s.stop()
	mqtttest.Equal(t, "the stream outlives the gateway", events.lines.Scan(), false)

	s.start()
	api, tool := s.api(), s.Tool()
	tool.Bind("d3", "")
	s.live.Await("d3", online(""))
	tool.Unbind("d2")
	s.awaitRecords()
	api.expect(204, "DELETE /api/v1/devices/d2")
	api.with("Last-Event-ID", last).follow("match=d?").expect("presence d3", "forgotten d2", "ready")
	api.follow("match=d?&after=another:1").expect("reset", "presence d1", "presence d3", "ready")
}

func TestHTTPBackupRestores(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.Tool().Bind("d1", longLease)
	s.awaitRecords()
	file := filepath.Join(t.TempDir(), "backup.zip")
	noError(t, os.WriteFile(file, []byte(s.api().expect(200, "GET /api/v1/backup")), 0o600))
	s.Tool().Bind("d2", longLease)
	s.awaitRecords()
	last := s.api().follow("match=d?").expect("presence d1", "presence d2", "ready")

	s.stop()
	backup, err := os.Open(file)
	noError(t, err)
	defer backup.Close()
	noError(t, gateway.Restore(s.cfg, backup, slog.New(slog.DiscardHandler)))
	s.start()
	s.awaitRecords()
	mqtttest.Equal(t, "restored", s.api().listed("match=d?"), "d1")
	// Whoever has seen d2 has to hear that it is gone.
	s.api().follow("match=d?&after="+last).expect("reset", "presence d1", "ready")
}

func TestStalledHTTPClientDelaysNobody(t *testing.T) {
	needCores(t)
	s := start(t)
	api, tool := s.api(), s.Tool()
	stalled := api.follow("match=d*")
	stalled.expect("ready")

	const devices = 3000 // At 4 KB each, that is more than the sockets hold.
	payload := mqtttest.Carrying(wire.Attributes(`{"text":"` + strings.Repeat("x", 4000) + `"}`))
	for i := range devices {
		tool.Bind(fmt.Sprint("d", i), payload)
	}
	s.awaitRecords()
	for _, target := range []string{"devices?limit=10000", "events", "backup", "uptime"} {
		mqtttest.Equal(t, target, api.open("GET /api/v1/"+target).StatusCode, 200)
	}

	lively := api.follow("match=pump-1")
	lively.expect("ready")
	s.Connect("pump-1")
	s.expect("pump-1", online(""))
	lively.expect("presence pump-1")
	api.expect(200, "GET /healthz")
}

func TestUptimeOverARestart(t *testing.T) {
	skipIfShort(t, "waits for seconds on the real clock")
	t.Parallel()
	s := start(t)
	s.Tool().Bind("meter", longLease)
	s.Connect("pump").Disconnect()
	s.awaitRecords()
	totals := func(id string) report.Totals { return fetch[report.Uptime](s.api(), "uptime?device="+id).Fleet }
	mqtttest.Eventually(t, "time to be counted", func() bool { return totals("meter").Up >= 2 && totals("pump").Down >= 2 })

	s.stop()
	time.Sleep(4 * time.Second) // Totals are in whole seconds, and this test runs on the real clock.
	s.start()
	meter, pump := totals("meter"), totals("pump")
	if meter.Up < 2 || meter.Down != 0 || meter.Unknown < 2 || *meter.Percent != 100 {
		t.Errorf("meter: got %+v, want time up and unknown, and none down", meter)
	}
	if pump.Down < 2 || pump.Unknown < 2 {
		t.Errorf("pump: got %+v, want time down and unknown", pump)
	}
	mqtttest.Equal(t, "days", len(fetch[report.Uptime](s.api(), "uptime?by=day").Days), 30)
}
