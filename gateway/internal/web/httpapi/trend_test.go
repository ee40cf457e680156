package httpapi

import (
	"testing"
	"time"

	"example.com/rollcall/internal/report"
)

func TestTrendIsThinnedAndKeepsDips(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		equal(t, "at first", r.expect(200, "GET /api/v1/trend").text, `{"samples":[]}`+"\n")
		const n = 8640
		for i := range n {
			time.Sleep(10 * time.Second)
			r.samples = append(r.samples, report.Sample{Time: time.Now(), Reporting: 9, Total: 9})
			if i == 0 || i == n/2 || i == n-2 {
				r.samples[i].Reporting = 1
			}
		}
		for window, want := range map[string]struct{ samples, dips int }{"1m": {6, 1}, "": {360, 1}, "24h": {360, 3}} {
			samples := get[report.Trend](r, "/api/v1/trend?window="+window).Samples
			if len(samples) > want.samples || len(samples) < want.samples-1 {
				t.Errorf("window %q: got %d samples, want %d or one fewer", window, len(samples), want.samples)
			}
			equal(t, window+" dips", len(keep(samples, func(s report.Sample) bool { return s.Reporting == 1 })), want.dips)
		}
	})
}

func TestTrendCountsOnlyWhatTheViewerMaySee(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.login.Store(true)
		r.put(down("hidden-1"), down("pump-1"), down("pump-2"))
		for query, want := range map[string]string{"": "pump-1pump-2", "?match=*-1": "pump-1", "?match=hidden-*": ""} {
			r.expect(200, "GET /api/v1/trend"+query, as("pump-admin"))
			got := ""
			for _, record := range r.ledger.trended {
				got += record.Device
			}
			equal(t, "trend"+query, got, want)
		}
	})
}
