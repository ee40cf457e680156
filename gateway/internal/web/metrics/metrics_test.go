package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

func busyStatus() report.Status {
	return report.Status{
		Version: "v1.2.3", Problem: "disk full",
		Devices:    report.Census{Reporting: 7, NotReporting: 3, Max: 50, Reasons: map[wire.Reason]int{wire.HubLost: 3}},
		Outages:    []report.Outage{{Hub: "id-of-hub", Devices: 2}, {Devices: 1}},
		Duplicates: []report.Duplicate{{Client: "id-of-twin"}},
		Tools:      []report.Tool{{Client: "id-of-tool"}},
		Pool:       report.Pool{Workers: 4, Blocked: 5, MaxBlocked: 6, Rejected: report.Rejections{MaxBlockedPerDevice: 8}},
		Broker:     report.Broker{Refusals: []report.Refusal{{Kind: "bad_login", Count: 9}}},
		Uplink:     &report.Uplink{Connected: true, Lag: 11},
		Channels:   []report.Channel{{Name: "oncall", Waiting: 12, Error: "503"}},
		Remotes:    []report.Remote{{Name: "pi", Connected: true, Refused: []string{"+/status"}}},
		Sites:      &report.SiteCounts{Offline: 2},
		Conflicts:  []report.Conflict{{Device: "id-of-namesake"}},
		Deadman:    &report.Deadman{},
	}
}

func scraped(t *testing.T, m *Metrics, status func() report.Status) string {
	t.Helper()
	w := httptest.NewRecorder()
	m.Handler(status).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("got %d %s", w.Code, w.Body)
	}
	return w.Body.String()
}

func TestScrapeComesFromOneStatus(t *testing.T) {
	m, calls := New(), 0
	m.ObserveEvaluation(2 * time.Second)
	m.ObserveCommit(time.Second / 2)
	text := scraped(t, m, func() report.Status { calls++; return busyStatus() })
	if calls != 1 {
		t.Errorf("the status was asked for %d times", calls)
	}
	for _, line := range []string{
		`build_info{version="v1.2.3"} 1`, `healthy 0`, `hubs_lost 1`, `max_devices 50`,
		`devices{state="reporting"} 7`, `devices{state="not_reporting"} 3`,
		`devices_not_reporting{reason="hub_lost"} 3`, `devices_not_reporting{reason="silent"} 0`,
		`pool_workers 4`, `pool_blocked_tasks 5`, `pool_max_blocked 6`, `pool_rejections_total{limit="max_blocked_per_device"} 8`,
		`refusals_total{kind="bad_login"} 9`, `uplink_connected 1`, `uplink_lag 11`,
		`notify_waiting{channel="oncall"} 12`, `notify_failing{channel="oncall"} 1`, `deadman_failing 0`,
		`remote_connected{remote="pi"} 1`, `remote_incomplete_filters{remote="pi"} 1`, `sites{state="offline"} 2`,
		`evaluation_duration_seconds_sum 2`, `commit_duration_seconds_sum 0.5`,
	} {
		if !strings.Contains(text, "\n"+prefix+line+"\n") {
			t.Errorf("no line %s%s", prefix, line)
		}
	}
}

func TestNoLabelHoldsADeviceID(t *testing.T) {
	if text := scraped(t, New(), busyStatus); strings.Contains(text, "id-of-") {
		t.Errorf("an id is in:\n%s", text)
	}
}

func TestNoUplinkHasNoSeries(t *testing.T) {
	if text := scraped(t, New(), func() report.Status { return report.Status{} }); strings.Contains(text, "uplink") {
		t.Errorf("an uplink is in:\n%s", text)
	}
}
