package web

import (
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/ordering"
)

func TestDurationsAreInWords(t *testing.T) {
	for d, want := range map[time.Duration]string{
		time.Second: "1 second", 1500 * time.Millisecond: "1.5 seconds", 61 * time.Second: "1 minute 1 second",
		90 * time.Minute: "1 hour 30 minutes", 8760 * time.Hour: "365 days",
	} {
		if got := inWords(d); got != want {
			t.Errorf("%v: got %q", d, got)
		}
	}
}

func TestARejectionNamesItsLimitAndOnlyAServiceThatWasSlowThen(t *testing.T) {
	service := &presence.Rule{Strategy: presence.External, URL: "http://user:secret@erp.test/up?key=secret"}
	strain := presence.Strain{
		Err:      ordering.ErrQueueFull,
		Rejected: presence.Evaluation{Device: "pump-1", Rule: new(presence.Rule), At: time.Hour},
		Slowest:  presence.Evaluation{Device: "meter-1", Rule: service, At: time.Hour, Took: 5 * time.Second},
	}
	r := explainRejection(strain)
	if r.Limit != "pool.max_queued" || r.SlowDevice != "meter-1" || !strings.Contains(r.Why, "5 seconds for http://erp.test/up.") {
		t.Errorf("got %+v", r)
	}
	strain.Slowest.At = 0
	if r := explainRejection(strain); r.SlowDevice != "" || strings.Contains(r.Why+r.Fix, "service") {
		t.Errorf("an answer from an hour before is blamed: %+v", r)
	}
}
