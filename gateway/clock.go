package gateway

import (
	"time"

	"example.com/rollcall/internal/timers"
)

// maxClockGap is the most uptime that a crash can turn into unknown.
const maxClockGap = 5 * time.Minute

// The run clock counts the time that the gateway has run, over all its starts.
// A runClock stores it often enough that a crash, which sets it back to what
// was stored, adds at most a quarter to any lease. Early in a run it stores
// more often, or leases would never end on a box that keeps crashing.
type runClock struct {
	timer   timers.Timer[*device] // has no owner
	started time.Duration
	stored  time.Duration
	leases  [64]int // by the bit length of their ttl
}

// nowLocked reads the run clock, also before it has started.
func (f *fleet) nowLocked() time.Duration {
	if f.timers == nil {
		return f.clock.stored
	}
	return f.timers.Now()
}

func (f *fleet) scheduleClockLocked() {
	gap := maxClockGap
	for class, n := range f.clock.leases {
		if n > 0 {
			shortest := time.Duration(1) << (class - 1)
			gap = min(shortest/4, max(f.clock.stored-f.clock.started, time.Second), gap)
			break
		}
	}
	f.timers.Set(&f.clock.timer, f.clock.stored+gap)
}

func (f *fleet) storeClockLocked() {
	f.clock.stored = f.timers.Now()
	f.state.Put(runKey, run{clock: f.clock.stored, stopped: f.stopped, period: f.period}.encode())
	f.scheduleClockLocked()
}
