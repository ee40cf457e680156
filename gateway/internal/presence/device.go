package presence

import (
	"slices"
	"sync/atomic"
	"time"
	"unique"

	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
)

// A device is all that is known of one id. Its times are on the run clock. The
// engine's lock guards every field but id, which is fixed, and the two atomic ones.
type device struct {
	id   string
	slot Slot

	// direct is the device's own link, while that binds it.
	direct *Link
	// holder is the link that holds the explicit binding, unless that is a lease.
	holder *Link
	route  unique.Handle[route]
	// extras is nil until the device has attributes or needs a deadline.
	extras *extras

	// heardAt is negative if the device was not really heard then. See assumeHeard.
	heardAt     atomic.Int64
	evaluatedAt time.Duration
	// lostAt is when the device last lost its binding, or zero if it never has.
	lostAt time.Duration

	// lastEvent is the number of the latest event, and lastApplied that of the
	// latest event whose result was saved. The numbers wrap around.
	lastEvent, lastApplied uint32

	// heldAt is the device's place among those of its holder.
	heldAt uint32

	// flags lets [Handle] and [Link.Active] read the state without the lock. See updateFlags.
	flags atomic.Uint32

	// loss is why the device last lost its binding.
	loss wire.Reason
	// silent is set once the heartbeat's timeout has run out.
	silent bool
	// blocked is set while the id may not be bound.
	blocked bool
	// shutDown is set if the engine has stopped, and the device's binding has ended with it.
	shutDown bool
	// newAttributes is set if the attributes have changed since the start, and no
	// event has taken them into the pool yet.
	newAttributes bool
	// pending is set while the latest event, of pendingKind, waits for room in the pool.
	pending     bool
	pendingKind EventKind
	// inBacklog is set while the evaluator's backlog holds the device.
	inBacklog bool
}

// extras holds the fields that many devices never need, so that those spend only a nil pointer on them.
type extras struct {
	attributes wire.Attributes
	timing     *timing // timing is nil until the device needs a deadline.
}

func (d *device) ensureExtras() *extras {
	if d.extras == nil {
		d.extras = &extras{}
	}
	return d.extras
}

func (d *device) attributes() wire.Attributes {
	if d.extras == nil {
		return ""
	}
	return d.extras.attributes
}

// timing returns nil for a device that has never had a deadline.
func (d *device) timing() *timing {
	if d.extras == nil {
		return nil
	}
	return d.extras.timing
}

// timing holds a device's deadlines. A time of zero is not set.
type timing struct {
	// timer fires no later than the first deadline.
	timer timers.Timer[*device]

	// owner and ownerNumber name the link that last made the explicit binding.
	// They stay after a lease has expired, and during a grace.
	owner       string
	ownerNumber uint64

	// ttl is that of the lease, or zero if there is none.
	ttl time.Duration
	// savedLeaseEnd is the lease's end as a restart would find it.
	savedLeaseEnd time.Duration

	// rebindEnd is set only while the holder is a relay, or there is none. See [Link.ExpectBinds].
	rebindEnd time.Duration

	// hiddenAt is when the device's origin was last lost from sight.
	hiddenAt time.Duration

	graceEnd    time.Duration
	retryAt     time.Duration
	flappingEnd time.Duration

	// losses are the times, within a flap window, at which the device lost its
	// binding before lostAt.
	losses []time.Duration
	// failures counts the Service's errors in a row.
	failures uint8
}

const (
	// flagPresent says that the device is bound and not silent.
	flagPresent uint32 = 1 << iota
	// flagTimed says that hearing the device can move a deadline or revive a lease.
	flagTimed
	// flagForgotten says that the device has left the fleet. Its id may return as another device.
	flagForgotten
)

func (d *device) forgotten() bool { return d.flags.Load()&flagForgotten != 0 }

// updateFlags must be called after every change to the device's bindings, rule or silence.
func (d *device) updateFlags() {
	flags := d.flags.Load() & flagForgotten
	if d.countsAsBound() && !d.silent && !d.shutDown {
		flags |= flagPresent
	}
	if d.rule().Strategy == Heartbeat || d.rule().TTL > 0 || d.leased() {
		flags |= flagTimed
	}
	d.flags.Store(flags)
}

// heard returns the time that the device's heartbeat and lease count from.
func (d *device) heard() time.Duration      { return time.Duration(d.heardAt.Load()).Abs() }
func (d *device) setHeard(at time.Duration) { d.heardAt.Store(int64(at)) }

// assumeHeard is setHeard for a time at which nothing came from the device, as after a
// restart. Its deadlines count from there, but operators are not told that it was heard.
func (d *device) assumeHeard(at time.Duration) { d.heardAt.Store(-int64(at)) }

// reallyHeard returns when the device was last heard in this run, or zero.
func (d *device) reallyHeard() time.Duration { return time.Duration(max(d.heardAt.Load(), 0)) }

// result returns s with what the store keeps beside it.
func (d *device) result(s Status) Result {
	return Result{Status: s, Loss: d.loss, Heard: d.reallyHeard()}
}

// neverSeen reports whether the device is known only from the roster or from a block.
func (d *device) neverSeen() bool { return d.loss == wire.NeverSeen }

// ensureTiming returns the device's deadlines, which it makes if there are none.
func (d *device) ensureTiming() *timing {
	x := d.ensureExtras()
	if x.timing == nil {
		x.timing = &timing{timer: timers.Timer[*device]{Owner: d}}
	}
	return x.timing
}

func (d *device) leased() bool   { return d.timing() != nil && d.timing().ttl > 0 }
func (d *device) inGrace() bool  { return d.timing() != nil && d.timing().graceEnd > 0 }
func (d *device) flapping() bool { return d.timing() != nil && d.timing().flappingEnd > 0 }
func (d *device) explicit() bool { return d.holder != nil || d.leased() }
func (d *device) bound() bool    { return d.direct != nil || d.explicit() }

// countsAsBound reports whether the record should say bound, as it also does during a grace.
func (d *device) countsAsBound() bool { return d.bound() || d.inGrace() }

// ownedBy reports whether l's peer last held the device's lease, or the binding
// whose loss started its grace. It is false if a newer link of that peer held it.
func (d *device) ownedBy(l *Link) bool {
	return d.timing() != nil && d.timing().owner == l.peer.ID && d.timing().ownerNumber <= l.number
}

func (d *device) leasedBy(l *Link) bool { return d.leased() && d.ownedBy(l) }

// cutOff reports whether the device lost its binding only because a link ended
// that was not its own, or because the gateway did.
func (d *device) cutOff() bool {
	return !d.bound() && !d.blocked && (d.loss == wire.HubLost || d.loss == wire.RemoteLost || d.loss == wire.Shutdown || d.loss == wire.Restart)
}

// status is what the bindings and the heartbeat say. During a grace, that is
// what they said before it.
func (d *device) status() Status {
	r := d.route.Value()
	s := Status{Bound: d.countsAsBound(), Flapping: d.flapping(), Via: r.via, Attributes: d.attributes(), Origin: r.origin.label()}
	switch {
	case d.blocked:
		s.Reason = wire.Blocked
	case r.unseen != 0 && !d.inGrace():
		s.Bound, s.Reason = false, r.unseen
	case r.mirror.set:
		s.Reporting, s.Bound, s.Flapping, s.Reason = r.mirror.reporting, r.mirror.bound, r.mirror.flapping, d.loss
	case !s.Bound && d.silent && (d.loss == wire.Shutdown || d.loss == wire.Restart):
		s.Reason = wire.Silent // The device had gone before the gateway did.
	case !s.Bound:
		s.Reason = d.loss
	case d.silent:
		s.Reason = wire.Silent
	default:
		s.Reporting, s.Reason = true, wire.Bound
	}
	return s
}

// setHolder gives the explicit binding to l or, if l is nil, takes it from its holder.
func (d *device) setHolder(l *Link) {
	if d.holder != nil {
		d.holder.release(d)
	}
	if d.timing() != nil {
		d.timing().rebindEnd = 0
	}
	d.holder = l
	if l != nil {
		l.hold(d)
	}
}

func (d *device) endGrace() {
	if d.timing() != nil {
		d.timing().graceEnd = 0
	}
}

// bindingEnded is called after one of the device's bindings has ended. If that was
// the last one, it notes the reason and counts the loss.
func (d *device) bindingEnded(reason wire.Reason, now time.Duration, cfg *Config) {
	switch {
	case !d.bound():
		d.loss = reason
		d.countLoss(now, cfg.FlapCount, cfg.FlapWindow)
	case !d.explicit():
		d.setVia("")
	}
}

// linkLost calls bindingEnded for a binding that ended with l, and starts the grace.
func (d *device) linkLost(l *Link, reason wire.Reason, now time.Duration, cfg *Config) {
	d.bindingEnded(reason, now, cfg)
	if !d.bound() && d.rule().OfflineGrace > 0 {
		t := d.ensureTiming()
		t.owner, t.ownerNumber, t.graceEnd = l.peer.ID, l.number, now+d.rule().OfflineGrace
	}
}

// lossEvent returns the kind of event that the device's lost link makes. During a
// grace the device still counts as bound, so the Service is not told of an unbind.
func (d *device) lossEvent() EventKind {
	if d.inGrace() {
		return Recheck
	}
	return Unbind
}

// countLoss counts a loss of the last binding towards flapping, whether or not a
// grace hides it.
func (d *device) countLoss(now time.Duration, flapCount int, window time.Duration) {
	now = max(now, 1) // A time of zero would mean that there was no loss.
	previous := d.lostAt
	d.lostAt = now
	if flapCount == 0 {
		return
	}
	// A device that was flapping before a restart has no previous loss, so
	// flapping is looked at first.
	if !d.flapping() {
		if previous == 0 || now-previous >= window {
			return // Nearly every loss ends here, and so needs no memory.
		}
		t := d.ensureTiming()
		t.losses = slices.DeleteFunc(t.losses, func(at time.Duration) bool { return now-at >= window })
		t.losses = append(t.losses, previous)
		if len(t.losses) < flapCount {
			return
		}
	}
	d.timing().losses, d.timing().flappingEnd = nil, now+window
}

// nextEvent numbers a new event, which cancels any pending event and any retry.
func (d *device) nextEvent() uint32 {
	d.lastEvent++
	d.pending = false
	if d.timing() != nil {
		d.timing().retryAt = 0
	}
	return d.lastEvent
}

// overtaken reports whether the result of an event, or of a later one, has been saved.
func (d *device) overtaken(event uint32) bool { return int32(event-d.lastApplied) <= 0 }

// evaluated reports whether the result of the latest event has been saved.
func (d *device) evaluated() bool { return d.lastApplied == d.lastEvent }

func (d *device) leaseEnd() time.Duration { return d.heard() + d.timing().ttl }

// heartbeatEnd returns when the heartbeat runs out, or zero if none is running.
func (d *device) heartbeatEnd() time.Duration {
	if d.rule().Strategy != Heartbeat || d.silent || !d.countsAsBound() || d.unseen() != 0 || d.origin().isSite() {
		return 0
	}
	return d.heard() + d.rule().Timeout
}

func (d *device) deadlines() Deadlines {
	all := Deadlines{Heartbeat: d.heartbeatEnd()}
	if t := d.timing(); t != nil {
		all.Grace, all.Retry, all.Flapping, all.rebind = t.graceEnd, t.retryAt, t.flappingEnd, t.rebindEnd
	}
	if d.leased() && d.unseen() == 0 {
		all.Lease = d.leaseEnd()
	}
	return all
}

// Deadlines are the times, on the run clock, at which a device is evaluated
// unless something happens first. One that is not running is zero.
type Deadlines struct{ Heartbeat, Grace, Retry, Flapping, Lease, rebind time.Duration }

// first returns zero if no deadline is running.
func (all Deadlines) first() (first time.Duration) {
	for _, at := range [...]time.Duration{all.Heartbeat, all.Grace, all.Retry, all.Flapping, all.Lease, all.rebind} {
		if at > 0 && (first == 0 || at < first) {
			first = at
		}
	}
	return first
}

// passed reports whether a deadline is running and its time has come.
func passed(deadline, now time.Duration) bool { return deadline > 0 && deadline <= now }
