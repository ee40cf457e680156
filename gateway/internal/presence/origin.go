package presence

import (
	"errors"
	"maps"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// ErrConflict refuses a message about an id that belongs to another origin.
var ErrConflict = errors.New("another broker or site has a device with this id")

// An Origin is a remote or a site: a place whose devices the gateway sees only at second hand,
// and so can lose sight of. A device has one origin at a time, and messages from any other are ignored.
type Origin struct {
	engine *Engine
	name   wire.Origin

	// The engine's lock guards the rest.

	devices map[*device]struct{}
	// hiddenAs is the reason of the last call of Hide, or zero after Reveal.
	hiddenAs wire.Reason
	// inUse is false for an origin that only the records of an earlier run name.
	inUse bool
}

// Origin returns the origin of a name, with the devices that earlier runs left it.
func (e *Engine) Origin(name wire.Origin) *Origin {
	e.mu.Lock()
	defer e.mu.Unlock()
	o := e.originLocked(name)
	o.inUse = true
	return o
}

// originLocked returns nil for the gateway's own broker.
func (e *Engine) originLocked(name wire.Origin) *Origin {
	if name == (wire.Origin{}) {
		return nil
	}
	if e.origins[name] == nil {
		e.origins[name] = &Origin{engine: e, name: name, devices: map[*device]struct{}{}}
	}
	return e.origins[name]
}

// Origins returns the names of the origins that have a device.
func (e *Engine) Origins() (names []wire.Origin) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for name, o := range e.origins {
		if len(o.devices) > 0 {
			names = append(names, name)
		}
	}
	return names
}

// Release frees an origin that has no devices, which must not be used afterwards. It reports whether it did.
func (o *Origin) Release() bool {
	o.engine.mu.Lock()
	defer o.engine.mu.Unlock()
	if len(o.devices) == 0 {
		delete(o.engine.origins, o.name)
	}
	return len(o.devices) == 0
}

// label returns the zero name for a nil origin, which is the gateway's own broker.
func (o *Origin) label() wire.Origin {
	if o == nil {
		return wire.Origin{}
	}
	return o.name
}

func (o *Origin) isSite() bool { return o.label().Site != "" }

func (d *device) setOrigin(o *Origin) {
	r := d.route.Value()
	if r.origin != nil {
		delete(r.origin.devices, d)
	}
	r.origin = o
	d.setRoute(r)
	if o != nil {
		o.devices[d] = struct{}{}
	}
}

// eachLocked visits the origin's devices, in batches, until the engine stops. It evaluates those that change.
func (o *Origin) eachLocked(visit func(*device)) {
	e := o.engine
	for d := range e.mu.inBatches(maps.Keys(o.devices)) {
		if e.stopped {
			return
		}
		before := d.status()
		visit(d)
		e.changedLocked(d, before)
	}
}

// changedLocked evaluates a device whose status is no longer what it was before. It waits for
// room in the pool, since one connection to a remote speaks for a whole fleet.
func (e *Engine) changedLocked(d *device, before Status) {
	e.fleet.changed(d)
	switch after := d.status(); {
	case after == before:
	case after.Bound && !before.Bound:
		e.evaluator.submitWhenRoomLocked(d, Bind)
	case before.Bound && !after.Bound:
		e.evaluator.submitWhenRoomLocked(d, Unbind)
	default:
		e.evaluator.submitWhenRoomLocked(d, Recheck)
	}
}

// Hide says that the origin cannot be seen. Its devices read the reason, after their grace, and
// their heartbeats and leases stand still. That is not their doing, and so is no flapping.
// End the origin's link first.
func (o *Origin) Hide(reason wire.Reason) {
	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if o.hiddenAs == reason {
		return
	}
	o.hiddenAs = reason
	o.eachLocked(func(d *device) { d.hide(reason, e.clock.Now()) })
}

func (d *device) hide(reason wire.Reason, now time.Duration) {
	if d.unseen() == 0 && d.status().Bound && !d.inGrace() && d.rule().OfflineGrace > 0 {
		d.ensureTiming().graceEnd = now + d.rule().OfflineGrace
	}
	if d.unseen() == 0 && d.timing() != nil {
		d.timing().hiddenAt, d.timing().rebindEnd = now, 0
	}
	// A device that the ended link or an earlier run had bound stays unbound until a new message binds it. A lease stays.
	if d.holder != nil || !d.mirror().set && (d.loss == wire.Shutdown || d.loss == wire.Restart) {
		d.setHolder(nil)
		d.loss = reason
	}
	m := d.mirror()
	m.current = m.current && reason != wire.RemoteLost
	d.setUnseen(reason, m)
}

// Reveal says that the origin can be seen again, and has said all that it retains. A device that
// was gone or under a lease reads as it did before. Any other keeps its reason until a message about it comes.
func (o *Origin) Reveal() {
	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	o.hiddenAs = 0
	o.eachLocked(func(d *device) {
		if !o.isSite() || d.mirror().current {
			e.revealLocked(d)
		}
		if !o.isSite() && !d.bound() && (d.loss == wire.Shutdown || d.loss == wire.Restart) {
			d.loss = wire.RemoteLost // The gateway is back, so it is the remote that has not spoken of the device.
		}
	})
}

// revealLocked ends the hiding of a device. The time in which it could not have been heard does not count
// against its heartbeat or lease. One that would have run out meanwhile starts afresh, but only once after
// each real sign of life, so that repeated breaks cannot keep a dead device reporting.
func (e *Engine) revealLocked(d *device) {
	if d.unseen() == 0 {
		return
	}
	d.setUnseen(0, d.mirror())
	if d.leased() || d.mirror().set {
		d.endGrace()
	}
	t, now := d.timing(), e.clock.Now()
	if t == nil || d.silent || d.heard() == 0 || !d.leased() && d.loss != wire.RemoteLost {
		return
	}
	limit := t.ttl
	if d.rule().Strategy == Heartbeat && (limit == 0 || d.rule().Timeout < limit) {
		limit = d.rule().Timeout
	}
	switch {
	case limit == 0:
		return
	case d.reallyHeard() > 0 && passed(d.heard()+limit, now):
		d.assumeHeard(now)
	default:
		d.assumeHeard(min(d.heard()+now-max(t.hiddenAt, e.clock.Initial()), now))
	}
	if d.leased() {
		e.leases.renewed(d)
	}
}

// claimLocked moves a device to an origin, which is nil for the gateway's own broker. The own broker may take a
// remote's device at any time, since it sees the connection. Any other move takes a live message, and a device that
// is known to be gone. A site's device moves only to another site, or any client could speak for that site.
func (e *Engine) claimLocked(d *device, o *Origin, live bool) error {
	old := d.origin()
	if old == o {
		return nil
	}
	if isFree := old == nil && d.neverSeen() || old != nil && !old.inUse; !isFree {
		if old.isSite() && !o.isSite() || o != nil && (!live || d.status().Bound || d.unseen() != 0 || d.loss.Unseen()) {
			e.noteConflictLocked(d.id, old, o)
			return ErrConflict
		}
		e.noteConflictLocked(d.id, o, old)
	}
	d.setHolder(nil)
	e.leases.end(d)
	d.endGrace()
	d.setUnseen(0, mirror{})
	d.silent = false
	if old != nil {
		d.loss = wire.Unbound
	}
	d.setOrigin(o)
	if r := e.fleet.record(d); old.isSite() {
		listing := r.Listing.WithSite(wire.Description{})
		d.slot = e.fleet.store.SaveListing(d.slot, d.result(r.Status), listing)
		d.chooseRule(&e.cfg, listing.Labels)
	}
	return nil
}

// admitLocked is [fleet.admit] for a device that a message from an origin names. It also returns
// the status that the device had before. A new device had the zero Status, which differs from every real one.
func (e *Engine) admitLocked(id string, attributes wire.Attributes, o *Origin, live bool) (d *device, before Status, err error) {
	d, isNew, err := e.fleet.admit(id, attributes)
	if err != nil {
		return nil, Status{}, err
	}
	if !isNew {
		before = d.status()
	}
	if err := e.claimLocked(d, o, live); err != nil {
		return nil, Status{}, err
	}
	if d.neverSeen() {
		d.loss = wire.Unbound
	}
	e.revealLocked(d)
	return d, before, nil
}

func (e *Engine) noteConflictLocked(id string, holder, other *Origin) {
	c := report.Conflict{Device: id, Holder: holder.label().String(), Other: other.label().String(), Time: report.Time(time.Now())}
	e.conflictCount++
	if i := slices.IndexFunc(e.conflicts, func(c report.Conflict) bool { return c.Device == id }); i >= 0 {
		e.conflicts = slices.Delete(e.conflicts, i, i+1)
	} else {
		e.mu.afterUnlock(func() {
			e.evaluator.deps.Log.Warn("one id comes from two places; if those are two devices, set id_prefix", "device", id, "follows", c.Holder, "ignores", c.Other)
		})
	}
	e.conflicts = slices.Insert(e.conflicts[:min(len(e.conflicts), report.MaxListed-1)], 0, c)
}

// Conflicts returns the latest ids of which two origins have spoken, newest first, and how often that has happened.
func (e *Engine) Conflicts() (latest []report.Conflict, count uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.conflicts), e.conflictCount
}
