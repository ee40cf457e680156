package gateway

import (
	"time"

	"example.com/rollcall/internal/wire"
)

// silentAt returns when d's heartbeat runs out, or zero if none is running.
func (d *device) silentAt() time.Duration {
	if d.rule.Strategy != Heartbeat || d.silent || !d.status().bound {
		return 0
	}
	return d.heard + d.rule.Timeout
}

type deadline struct {
	kind string        // as the API names it
	at   time.Duration // zero if it is not running
}

func (d *device) allDeadlines() [5]deadline {
	all := [5]deadline{{"heartbeat", d.silentAt()}}
	if t := d.deadlines; t != nil {
		all[1], all[2], all[3] = deadline{"grace", t.graceEnds}, deadline{"retry", t.retryAt}, deadline{"flapping", t.calmAt}
	}
	if d.leased() {
		all[4] = deadline{"lease", d.leaseEnds()}
	}
	return all
}

// nextDeadline returns zero if there is none.
func (d *device) nextDeadline() (next time.Duration) {
	for _, deadline := range d.allDeadlines() {
		if deadline.at > 0 && (next == 0 || deadline.at < next) {
			next = deadline.at
		}
	}
	return next
}

// scheduleLocked follows any change that may bring a deadline nearer.
func (f *fleet) scheduleLocked(d *device) {
	if next := d.nextDeadline(); next > 0 {
		f.timers.Set(&d.timed().timer, next)
	}
}

// dueLocked acts on those of d's deadlines that have passed, if any.
func (f *fleet) dueLocked(d *device) {
	if d == nil {
		f.storeClockLocked()
		return
	}
	now, t, before := f.timers.Now(), d.deadlines, d.status()
	passed := func(at time.Duration) bool { return at > 0 && at <= now }
	if d.leased() && passed(d.leaseEnds()) {
		f.endLeaseLocked(d)
		f.loseLocked(d, wire.LeaseExpired)
	}
	if passed(t.graceEnds) {
		t.graceEnds = 0
	}
	if passed(t.calmAt) {
		t.calmAt = 0
	}
	if passed(d.silentAt()) {
		d.silent = true
	}
	switch after := d.status(); {
	case before.bound && !after.bound:
		f.oweLocked(d, unbindEvent)
	case before != after, passed(t.retryAt):
		f.oweLocked(d, recheckEvent)
	}
	f.scheduleLocked(d)
	f.feedPoolLocked()
}
