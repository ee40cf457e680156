package gateway

import (
	"math/bits"
	"time"

	"example.com/rollcall/internal/timers"
)

// leaseLocked makes d's explicit binding a lease of p's, which ends ttl after d
// was last heard.
func (f *fleet) leaseLocked(d *device, p *peer, ttl time.Duration) {
	t := d.timed()
	t.ownerNumber = p.number
	if t.ttl == ttl && t.owner == p.id {
		return
	}
	f.setTTLLocked(d, ttl)
	t.owner, d.via = p.id, p.via(d)
	f.storeLeaseLocked(d, withRecord)
}

// storeRenewalLocked stores a lease's new end late enough to share a commit,
// and early enough that a crash loses no more than the tolerance.
func (f *fleet) storeRenewalLocked(d *device) {
	tolerance := d.tolerance()
	if gained := d.leaseEnds() - d.deadlines.storedEnds; gained > tolerance/2 {
		f.storeLeaseLocked(d, max(tolerance-gained, min(tolerance/2, time.Second)))
	}
}

func (f *fleet) endLeaseLocked(d *device) {
	if d.leased() {
		f.setTTLLocked(d, 0)
		f.holds.Delete(d.topic)
	}
}

func (f *fleet) storeLeaseLocked(d *device, within time.Duration) {
	t := d.deadlines
	t.storedEnds = d.leaseEnds()
	f.holds.PutWithin(d.topic, hold{ttl: t.ttl, ends: t.storedEnds, owner: t.owner, via: d.via}.encode(), within)
}

// tolerance is how far a crash may move the time at which a leased device was
// last heard. Storing every renewal would wear out the disk.
func (d *device) tolerance() time.Duration {
	if d.rule.Strategy == Heartbeat {
		return min(d.deadlines.ttl, d.rule.Timeout) / 4
	}
	return d.deadlines.ttl / 4
}

// maxClockGap is the most uptime that a crash can turn into unknown.
const maxClockGap = 5 * time.Minute

// A runClock stores the run clock often enough that a crash, which sets it
// back to what was stored, adds at most a quarter to any lease. Early in a run
// it stores more often, or leases would never end on a box that keeps crashing.
type runClock struct {
	timer   timers.Timer[*device] // has no owner
	started time.Duration
	stored  time.Duration
	leases  [64]int // by the bit length of their ttl
}

func (f *fleet) setTTLLocked(d *device, ttl time.Duration) {
	t, leases := d.deadlines, &f.clock.leases
	if t.ttl > 0 {
		leases[bits.Len64(uint64(t.ttl))]--
	}
	if t.ttl = ttl; ttl > 0 {
		class := bits.Len64(uint64(ttl))
		if leases[class]++; leases[class] == 1 {
			f.scheduleClockLocked()
		}
	}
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
