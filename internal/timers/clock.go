package timers

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A watched clock is looked at this often. If maxGap passes without that, the
	// process has stalled, as when it is stopped, swapped out or in a paused machine.
	watchInterval = 250 * time.Millisecond
	maxGap        = 2 * watchInterval

	// After a stall, the process is given as long to catch up as the stall took, up
	// to maxCatchUp. Further stalls prolong that up to maxTotalCatchUp, so that deadlines
	// still pass on a machine that is always short of time.
	maxCatchUp      = 5 * time.Second
	maxTotalCatchUp = 30 * time.Second
)

// A Clock counts running time. Setting the date does not move it, and while it is
// watched, neither does a stall of the process. It is safe for concurrent use.
type Clock struct {
	initial time.Duration
	latest  atomic.Pointer[reading] // latest is nil until Start.
}

// A reading is a clock's value at one moment. It is immutable.
type reading struct {
	at      time.Time
	value   time.Duration
	watched bool

	// The process is catching up from a stall between these two times.
	catchUpStart, catchUpEnd time.Time
}

// NewClock returns a clock that reads initial, and stands still until it is started.
func NewClock(initial time.Duration) *Clock { return &Clock{initial: initial} }

// Start sets the clock running, unless it runs already, and returns it.
func (c *Clock) Start() *Clock {
	c.latest.CompareAndSwap(nil, &reading{at: time.Now(), value: c.initial})
	return c
}

// Initial returns what the clock read when it was made.
func (c *Clock) Initial() time.Duration { return c.initial }

// Now reads the clock.
func (c *Clock) Now() time.Duration {
	r := c.latest.Load()
	if r == nil {
		return c.initial
	}
	return r.after(time.Since(r.at))
}

func (r *reading) after(elapsed time.Duration) time.Duration {
	if r.watched {
		elapsed = min(elapsed, maxGap)
	}
	return r.value + elapsed
}

// CatchingUp reports whether the process has just stalled, and so may not have read
// all that was sent to it in time. Nobody should be found late meanwhile.
func (c *Clock) CatchingUp() bool {
	r := c.latest.Load()
	return r != nil && r.watched && (time.Since(r.at) > maxGap || time.Now().Before(r.catchUpEnd))
}

// Watch starts the clock, and keeps stalls out of it until stop is called. OnStall is
// told how long each one took. A clock has one watcher at a time.
func (c *Clock) Watch(onStall func(time.Duration)) (stop func()) {
	c.Start().look(true)
	var wg sync.WaitGroup
	stopped := make(chan struct{})
	wg.Go(func() {
		ticker := time.NewTicker(watchInterval)
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				c.look(false)
				return
			case <-ticker.C:
				stall := c.look(true)
				if stall > 0 {
					onStall(stall)
				}
			}
		}
	})
	return func() {
		close(stopped)
		wg.Wait()
	}
}

// look takes a new reading. If the process has stalled since the last, it returns for how long.
func (c *Clock) look(watched bool) (stall time.Duration) {
	last, now := c.latest.Load(), time.Now()
	gap := now.Sub(last.at)
	next := *last
	next.at, next.value, next.watched = now, last.after(gap), watched
	if last.watched && gap > maxGap {
		stall = gap
		// A stall that begins while the process is still catching up continues the same spell.
		if !last.at.Before(last.catchUpEnd) {
			next.catchUpStart = now
		}
		left := min(max(min(stall, maxCatchUp), last.catchUpEnd.Sub(now)), maxTotalCatchUp-now.Sub(next.catchUpStart))
		next.catchUpEnd = now.Add(left)
	}
	c.latest.Store(&next)
	return stall
}
