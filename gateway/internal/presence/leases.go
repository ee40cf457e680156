package presence

import (
	"math/bits"
	"sync"
	"time"

	"example.com/rollcall/internal/timers"
)

// maxClockGap is the longest that the run clock goes unsaved, and so the most
// uptime that a crash can turn into unknown time.
const maxClockGap = 5 * time.Minute

// leases keeps the leases in the store, along with the run clock that they count
// on. It writes as seldom as it can, since storing every renewal would wear out
// the disk. The engine's lock guards it.
//
// A crash sets the clock back to what was saved. The clock is saved often enough
// that this adds at most a quarter to any lease. Early in a run it is saved more
// often, or leases would never end on a box that keeps crashing.
type leases struct {
	store Store
	clock *timers.Clock

	// byTTL counts the leases by the bit length of their ttl, which gives the shortest
	// ttl to within a factor of two without a scan.
	byTTL [64]int

	// savedClock is what the clock read when it was last saved.
	savedClock time.Duration
	clockTimer *time.Timer
	closed     bool
}

func newLeases(store Store, clock *timers.Clock, lock sync.Locker) *leases {
	ls := &leases{store: store, clock: clock, savedClock: clock.Now()}
	ls.clockTimer = time.AfterFunc(maxClockGap, func() {
		lock.Lock()
		defer lock.Unlock()
		if !ls.closed {
			ls.savedClock = clock.Now()
			store.SaveClock(false)
			ls.scheduleClock()
		}
	})
	return ls
}

// close saves the clock for the last time.
func (ls *leases) close() {
	ls.closed = true
	ls.clockTimer.Stop()
	ls.store.SaveClock(true)
}

// scheduleClock sets when the clock is next saved, going by the shortest lease.
func (ls *leases) scheduleClock() {
	gap := maxClockGap
	for length, n := range ls.byTTL {
		if n > 0 {
			shortest := time.Duration(1) << (length - 1)
			gap = min(shortest/4, max(ls.savedClock-ls.clock.Initial(), time.Second), gap)
			break
		}
	}
	ls.clockTimer.Reset(ls.savedClock + gap - ls.clock.Now())
}

// grant makes d's explicit binding a lease of l's, which ends ttl after d was
// last heard.
func (ls *leases) grant(d *device, l *Link, ttl time.Duration) {
	d.setHolder(nil)
	t := d.ensureTiming()
	t.ownerNumber = l.number
	if t.ttl == ttl && t.owner == l.peer.ID {
		return
	}
	ls.setTTL(d, ttl)
	t.owner = l.peer.ID
	d.setVia(l.via(d))
	ls.save(d, 0)
}

// restore gives d the lease that it had in the last run.
func (ls *leases) restore(d *device, lease Lease) {
	t := d.ensureTiming()
	ls.setTTL(d, lease.TTL)
	t.owner, t.savedLeaseEnd = lease.Owner, lease.Ends
	d.setVia(lease.Via)
	d.assumeHeard(min(lease.Ends-lease.TTL, ls.clock.Now()))
}

// renewed saves a lease's new end late enough to share a commit, and early
// enough that a crash loses no more than the tolerance.
func (ls *leases) renewed(d *device) {
	// The tolerance is how far a crash may move the time at which d was last heard.
	tolerance := d.timing().ttl / 4
	if d.rule().Strategy == Heartbeat {
		tolerance = min(tolerance, d.rule().Timeout/4)
	}
	if gained := d.leaseEnd() - d.timing().savedLeaseEnd; gained > tolerance/2 {
		ls.save(d, max(tolerance-gained, min(tolerance/2, time.Second)))
	}
}

// flush saves a renewal that has been held back.
func (ls *leases) flush(d *device) {
	if d.leaseEnd() != d.timing().savedLeaseEnd {
		ls.save(d, 0)
	}
}

// end ends d's lease, if it has one.
func (ls *leases) end(d *device) {
	if d.leased() {
		ls.setTTL(d, 0)
		ls.store.DeleteLease(d.slot)
	}
}

func (ls *leases) save(d *device, within time.Duration) {
	t := d.timing()
	t.savedLeaseEnd = d.leaseEnd()
	ls.store.SaveLease(d.slot, Lease{TTL: t.ttl, Ends: t.savedLeaseEnd, Owner: t.owner, Via: d.via()}, within)
}

func (ls *leases) setTTL(d *device, ttl time.Duration) {
	if old := d.timing().ttl; old > 0 {
		ls.byTTL[bits.Len64(uint64(old))]--
	}
	d.timing().ttl = ttl
	if ttl == 0 {
		return
	}
	length := bits.Len64(uint64(ttl))
	ls.byTTL[length]++
	if ls.byTTL[length] == 1 {
		ls.scheduleClock()
	}
}
