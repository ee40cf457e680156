package broker

import (
	"time"

	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/timers"
)

// A sweep for expired retained messages reads them all, so there is a least time
// between two: a short one if a new message needs the room.
const (
	sweepInterval       = 10 * time.Minute
	urgentSweepInterval = time.Minute
)

// A sweeper knows when to delete expired retained messages. If none has an
// expiry, there is no sweep. It is guarded by b.retaining.
type sweeper struct {
	timers *timers.Queue[*Broker]
	timer  timers.Timer[*Broker]
	first  time.Time // no message expires before; zero if none does
	swept  time.Time // when the last sweep was, not counting that of the start
}

func (b *Broker) startSweeper() {
	b.retaining.Lock()
	defer b.retaining.Unlock()
	b.sweeper.timers, b.sweeper.timer.Owner = timers.New(timers.NewClock(0).Start(), &b.retaining, (*Broker).sweep), b
	b.deleteExpired()
}

func (b *Broker) stopSweeper() {
	b.retaining.Lock()
	defer b.retaining.Unlock()
	b.sweeper.timers.Close()
}

// expect plans a sweep for a message's expiry, unless that is zero.
func (w *sweeper) expect(expires time.Time) {
	if expires.IsZero() || !w.first.IsZero() && !expires.Before(w.first) {
		return
	}
	w.first = expires
	// The stored expiry is rounded down, so it has passed by then.
	w.timers.Set(&w.timer, w.timers.Now()+max(time.Until(expires), sweepInterval-time.Since(w.swept)))
}

// sweepForRoom sweeps if that is allowed and may help, and reports whether it did.
func (b *Broker) sweepForRoom() bool {
	w := &b.sweeper
	if w.first.IsZero() || time.Until(w.first) > 0 || time.Since(w.swept) < urgentSweepInterval {
		return false
	}
	b.sweep()
	return true
}

func (b *Broker) sweep() {
	w := &b.sweeper
	w.timers.Stop(&w.timer)
	w.first, w.swept = time.Time{}, time.Now()
	b.deleteExpired()
}

func (b *Broker) deleteExpired() {
	for e := range entries(b.cfg.Retained) {
		r := pack.NewReader(e.Value)
		if m := readStoredHead(&r, b.epoch); r.Err() != nil || m.expired() {
			b.cfg.Retained.Put(e.Topic, "")
		} else {
			b.sweeper.expect(m.expires)
		}
	}
}
