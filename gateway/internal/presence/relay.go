package presence

import (
	"iter"
	"time"

	"example.com/rollcall/internal/wire"
)

// A relay is the state of a link that [Link.Relay] has returned. The engine's lock guards it.
type relay struct {
	// carrier is the link that the hub's messages come through.
	carrier *Link

	// After [Link.ExpectBinds], a device is unbound unless it is bound again before
	// bindWindow has passed since lastBind.
	bindWindow, lastBind time.Duration
}

// Relay returns a link for what a hub says through l, whether l's peer is that hub or
// only passes its messages on. The devices that are bound through it have that hub in
// their record. They are lost when l ends, or with [Link.LoseHub].
//
// Without a hub, and for a tool, Relay returns l. The result must not be kept or ended.
func (l *Link) Relay(hub string) *Link {
	if hub == "" || l.peer.Tool {
		return l
	}
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if r := l.relays[hub]; r != nil {
		return r
	}
	// The carrier learns of the relay once that holds a device. See [Link.hold].
	r := &Link{engine: l.engine, peer: l.peer, number: l.number, origin: l.origin, relay: &relay{carrier: l}}
	r.peer.ID = hub
	return r
}

// LoseHub says that a hub has gone, and with it the devices that it bound through l. If l
// is a tool's, it applies to the links that bind the hub.
func (l *Link) LoseHub(hub string) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if !l.openLocked() {
		return
	}
	carriers := []*Link{l}
	if l.peer.Tool {
		carriers = l.engine.carriersLocked(hub)
	}
	for _, carrier := range carriers {
		if r := carrier.relays[hub]; r != nil {
			r.eachHeldLocked(l.engine.dropLocked)
		}
	}
}

// ExpectBinds says that a hub has started afresh, and is about to bind the devices that
// it still has. The others are unbound once the window passes without such a bind. That
// includes those of the earlier devices that were lost with the hub.
func (l *Link) ExpectBinds(hub string, earlier []Handle, window time.Duration) {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if !l.openLocked() {
		return
	}
	expect := func(d *device) {
		d.ensureTiming().rebindEnd = e.clock.Now() + window
		e.fleet.changed(d)
	}
	// An earlier connection of the hub may still hold its devices.
	for _, carrier := range append(e.carriersLocked(hub), l) {
		r := carrier.relays[hub]
		if r == nil || r.origin != l.origin {
			continue
		}
		r.relay.bindWindow, r.relay.lastBind = window, e.clock.Now()
		r.eachHeldLocked(expect)
	}
	for d := range e.mu.inBatches(devicesOf(earlier)) {
		if l.openLocked() && !d.forgotten() && d.origin() == l.origin && d.via() == hub && d.cutOff() {
			expect(d)
		}
	}
}

func devicesOf(handles []Handle) iter.Seq[*device] {
	return func(yield func(*device) bool) {
		for _, h := range handles {
			if !yield(h.device) {
				return
			}
		}
	}
}

// Reclaim says that the peer's own device has left whatever hub or bridge held it. Without
// that, the other binding would keep the device present after this link has ended.
func (l *Link) Reclaim() {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	d := e.fleet.devices.get(l.peer.ID)
	if d == nil || d.direct != l || d.holder == nil || d.holder.peer.ID == d.id {
		return
	}
	before := d.status()
	d.setHolder(nil)
	d.bindingEnded(wire.Unbound, e.clock.Now(), &e.cfg)
	e.fleet.changed(d)
	if d.status() != before {
		e.evaluator.submitWhenRoomLocked(d, Recheck)
	}
}

// carriersLocked returns the links that bind a device.
func (e *Engine) carriersLocked(id string) (links []*Link) {
	d := e.fleet.devices.get(id)
	if d == nil {
		return nil
	}
	for _, l := range []*Link{d.direct, d.holder} {
		if l != nil {
			links = append(links, l.carrier())
		}
	}
	return links
}

// rebindEndPassedLocked unbinds a device that its hub has not bound again, unless the hub
// is still binding others.
func (e *Engine) rebindEndPassedLocked(d *device, now time.Duration) {
	if d.holder == nil {
		d.timing().rebindEnd = 0
		if d.cutOff() {
			d.loss = wire.Unbound
		}
		return
	}
	r := d.holder.relay
	d.timing().rebindEnd = r.lastBind + r.bindWindow
	if passed(d.timing().rebindEnd, now) {
		d.setHolder(nil)
		d.bindingEnded(wire.Unbound, now, &e.cfg)
	}
}

// Resume binds each device that an earlier link of the same peer still holds, or
// that went offline only because that link ended. That is no sign of life from them, so
// their heartbeats run on.
func (l *Link) Resume(devices []Handle) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	for d := range l.engine.mu.inBatches(devicesOf(devices)) {
		if !l.openLocked() {
			return
		}
		heldByOlder := d.holder != nil && d.holder.number < l.number
		// What has become of a device while its remote was lost, only a word of the device itself can tell.
		if !d.forgotten() && d.origin() == l.origin && d.via() == l.peer.ID && (heldByOlder || d.cutOff() && d.loss != wire.RemoteLost) {
			l.resumeLocked(d)
		}
	}
}

func (l *Link) resumeLocked(d *device) {
	e, before := l.engine, d.status()
	e.revealLocked(d)
	d.setHolder(l)
	d.setBoundThrough(l, d.via())
	d.endGrace()
	if d.heard() == 0 { // The device has not been heard in this run.
		d.assumeHeard(e.clock.Now())
	}
	if passed(d.heartbeatEnd(), e.clock.Now()) {
		d.silent = true
	}
	e.fleet.changed(d)
	if d.status() != before {
		e.evaluator.submitWhenRoomLocked(d, Bind)
	}
}

// BindLost is Bind for a device whose hub is known to be down. The device reads hub_lost
// until [Link.Resume], unless something else binds it.
func (l *Link) BindLost(id string) error {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if !l.openLocked() {
		return ErrLinkEnded
	}
	d, before, err := e.admitLocked(id, "", l.origin, false)
	if err != nil {
		return err
	}
	if l.holds(d) {
		d.setHolder(nil)
	}
	if !d.countsAsBound() {
		d.loss = wire.HubLost
		d.setVia(l.via(d))
	}
	e.fleet.changed(d)
	if d.status() != before {
		l.submitLocked(d, Unbind)
	}
	return nil
}

// Remove is Unbind for a device that the peer knows to be gone. It also applies to one
// that the peer has not bound again since an earlier link of its own ended.
func (l *Link) Remove(id string) error {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if !l.openLocked() {
		return ErrLinkEnded
	}
	switch d := l.deviceLocked(id); {
	case d != nil && l.unbindLocked(d, e.evaluator.submitWhenRoomLocked):
	case d != nil && d.cutOff() && d.via() == l.peer.ID:
		d.loss = wire.Unbound
		e.evaluator.submitWhenRoomLocked(d, Unbind)
	default:
		e.staleUnbinds++
	}
	return nil
}

// HeardAgain is Heard for a device that will not announce itself again. It also binds the
// device, if the peer was its hub until an earlier link ended. Through a link that is no
// relay, it binds the peer's device however that was lost: a bridge can miss an announcement.
func (l *Link) HeardAgain(id string) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if d := l.deviceLocked(id); d != nil && l.openLocked() && d.via() == l.peer.ID && (d.cutOff() || l.relay == nil && !d.bound()) {
		_ = l.bindLocked(id, wire.Bind{}) // A known device without new attributes is never refused.
	}
	l.heardLocked(id)
}

// Describe sets the attributes of a device whose hub is the peer, if there is room for
// them. That neither binds the device nor counts as hearing it.
func (l *Link) Describe(id string, attributes wire.Attributes) {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	d := l.deviceLocked(id)
	if d == nil || !l.openLocked() || d.via() != l.peer.ID || d.attributes() == attributes {
		return
	}
	if _, _, err := e.fleet.admit(id, attributes); err == nil {
		e.fleet.setAttributes(d, attributes)
		e.evaluator.submitWhenRoomLocked(d, Recheck)
	}
}
