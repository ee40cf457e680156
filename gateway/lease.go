package gateway

import (
	"math/bits"
	"time"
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
