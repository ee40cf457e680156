package outages

import (
	"time"

	"example.com/rollcall/internal/report"
)

// Stops returns the latest stretches of time in which the gateway did not run, newest first.
// After a crash, one begins at the last moment that the disk knows of.
func (a *Archive) Stops(limit int) (stops []report.Stop) {
	a.mu.Lock()
	all := a.state.timeline.calendar().stretches
	a.mu.Unlock()
	for i := len(all) - 1; i > 0 && len(stops) < limit; i-- {
		from, to := all[i-1].date(all[i].from), all[i].date(all[i].from)
		if all[i].boot && to.Sub(from) >= time.Second {
			stops = append(stops, report.Stop{From: from, To: to})
		}
	}
	return stops
}
