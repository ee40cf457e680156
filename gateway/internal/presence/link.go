package presence

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"example.com/rollcall/internal/wire"
)

// ErrLinkEnded refuses a change through a link that has ended, or whose engine has.
var ErrLinkEnded = errors.New("the connection is closing")

// A Peer is who is at the other end of a link.
type Peer struct {
	// ID is the device that the peer is, or the name of a tool. A lease belongs to
	// this name, so it passes from one of the peer's links to the next.
	ID string

	// Tool is set if the peer is not a device itself. A tool may end anyone's
	// explicit binding, and its own become leases when it disconnects cleanly.
	Tool bool

	// Unannounced is set if the peer is not bound by connecting, but only once it says so.
	Unannounced bool

	// Order, unless it is 0, ranks links by age: a newer link has a higher Order.
	// A front end sets it if it may attach links out of the order in which they were opened.
	Order uint64

	// Client, User and Address only describe the peer to operators.
	Client, User, Address string
}

// A Link is one connection of a peer. Bindings point at the link and not at the
// peer's id, which keeps an old link's end from touching a new link's bindings.
type Link struct {
	engine *Engine
	peer   Peer
	// number is higher for each newer link.
	number uint64

	// origin is nil unless the link is a remote's.
	origin *Origin

	// relay is nil unless [Link.Relay] has returned this link.
	relay *relay

	// own is the device that the peer is. It is nil for a tool and a relay, before the
	// peer has been bound, and after End.
	own atomic.Pointer[device]

	// The engine's lock guards the rest.

	// held has the devices whose holder is this link, each at its heldAt.
	held []*device
	// routes caches the route of the device that the link bound last.
	routes routeCache
	// relays holds, by their hub, the relays of this link that hold a device.
	relays map[string]*Link
	// ended is set by the first call of Fence or End, and endReason is the reason that it passed.
	ended     bool
	endReason wire.Reason
}

// openLocked reports whether what the peer says still counts.
func (l *Link) openLocked() bool { return !l.carrier().ended && !l.engine.stopped }

// carrier returns the link that stands for the connection: l, unless that is a relay.
func (l *Link) carrier() *Link {
	if l.relay != nil {
		return l.relay.carrier
	}
	return l
}

// holds reports whether d's holder is on the same connection as l.
func (l *Link) holds(d *device) bool { return d.holder != nil && d.holder.carrier() == l.carrier() }

// hold adds a device to those that the link holds. Only [device.setHolder] calls it.
func (l *Link) hold(d *device) {
	d.heldAt, l.held = uint32(len(l.held)), append(l.held, d)
	if l.relay == nil {
		return
	}
	carrier := l.relay.carrier
	if carrier.relays == nil {
		carrier.relays = map[string]*Link{}
	}
	carrier.relays[l.peer.ID], l.relay.lastBind = l, d.heard()
}

// release undoes hold.
func (l *Link) release(d *device) {
	last := len(l.held) - 1
	moved := l.held[last]
	l.held[d.heldAt], moved.heldAt = moved, d.heldAt
	l.held = slices.Delete(l.held, last, last+1)
	if l.relay != nil && len(l.held) == 0 {
		delete(l.relay.carrier.relays, l.peer.ID)
	}
}

// via returns the Via of d's record if this link binds d: the peer's id for a hub, else "".
func (l *Link) via(d *device) string {
	if l.peer.Tool || l.peer.ID == d.id && l.origin == nil {
		return ""
	}
	return l.peer.ID
}

// Become turns a tool into the device id, as if it had been attached as that. It reports
// false if the peer is a device already. Only the goroutine that passes the peer's messages
// on may call it. The errors are those of Bind.
func (l *Link) Become(id string) (changed bool, err error) {
	if !l.peer.Tool {
		return false, nil
	}
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if !l.openLocked() {
		return false, ErrLinkEnded
	}
	tool := l.peer
	l.peer.ID, l.peer.Tool = id, false
	if err := l.bindLocked(id, wire.Bind{}); err != nil {
		l.peer = tool
		return false, err
	}
	return true, nil
}

// Bind says that a device is there. With a TTL, in b or in the device's rule, the
// binding is a lease; otherwise it lasts as long as the link. A bind is also a
// sign of life from the peer. The error is [ErrLinkEnded], [ErrBlocked], [ErrConflict] or a [LimitError].
func (l *Link) Bind(id string, b wire.Bind) error {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if !l.openLocked() {
		return ErrLinkEnded
	}
	if err := l.bindLocked(id, b); err != nil {
		return err
	}
	l.hearPeerLocked()
	return nil
}

func (l *Link) bindLocked(id string, b wire.Bind) error {
	e := l.engine
	d, before, err := e.admitLocked(id, b.Attributes, l.origin, true)
	if err != nil {
		return err
	}
	if b.SetAttributes {
		e.fleet.setAttributes(d, b.Attributes)
	}
	l.renewLocked(d)
	via := d.via()

	isOwn := id == l.peer.ID && !l.peer.Tool && l.relay == nil && l.origin == nil
	if isOwn {
		l.own.Store(d)
	}
	switch ttl := cmp.Or(b.TTL, d.rule().TTL); {
	case ttl > 0:
		e.leases.grant(d, l, ttl)
		via = d.via()
	case isOwn:
		// An older link of the device may linger, under another client id.
		if d.direct == nil || d.direct.number < l.number {
			d.direct = l
		}
		if !d.explicit() {
			via = ""
		}
	default:
		e.leases.end(d)
		d.setHolder(l)
		via = l.via(d)
	}
	d.setBoundThrough(l, via)
	d.endGrace()
	e.fleet.changed(d)
	if d.status() != before || !e.fleet.record(d).Reporting {
		l.submitLocked(d, Bind)
	}
	return nil
}

// submitLocked evaluates a device of which the peer has spoken. A remote speaks for a whole
// fleet at once, so its events wait for room in the pool.
func (l *Link) submitLocked(d *device, kind EventKind) {
	if l.origin != nil {
		l.engine.evaluator.submitWhenRoomLocked(d, kind)
	} else {
		l.engine.evaluator.submitLocked(d, kind)
	}
}

// Unbind ends those of a device's bindings that the peer may end. If there are
// none, the unbind is counted as stale. The error is [ErrLinkEnded].
func (l *Link) Unbind(id string) error {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if !l.openLocked() {
		return ErrLinkEnded
	}
	if d := l.deviceLocked(id); d == nil || !l.unbindLocked(d, e.evaluator.submitLocked) {
		e.staleUnbinds++
	}
	return nil
}

// unbindLocked reports whether it ended anything. It gives a change to submit.
func (l *Link) unbindLocked(d *device, submit func(*device, EventKind)) bool {
	e := l.engine
	direct := d.direct == l
	explicit := l.holds(d) || d.leasedBy(l) || d.explicit() && l.peer.Tool
	grace := d.inGrace() && (d.ownedBy(l) || l.peer.Tool)
	if !d.bound() && d.ownedBy(l) {
		d.timing().owner = "" // No later sign of life may revive an expired lease.
	}
	if !direct && !explicit && !grace {
		return false
	}

	before := d.status()
	if direct {
		d.endDirect()
	}
	if explicit {
		d.setHolder(nil)
		e.leases.end(d)
	}
	if grace {
		// The loss was counted when the grace began.
		d.endGrace()
		d.loss = wire.Unbound
	} else {
		d.bindingEnded(wire.Unbound, e.clock.Now(), &e.cfg)
	}
	e.fleet.changed(d)
	if d.status() != before {
		submit(d, Unbind)
	}
	return true
}

// Heard passes on a sign of life from a device. It counts if the peer holds the
// device, and is in any case a sign of life from the peer.
//
// It reports whether the peer was the device's hub until an earlier link ended. The caller
// may then bind the device with [Link.HeardAgain], if the peer still has the right to.
func (l *Link) Heard(id string) (lostWithPeer bool) {
	if id == l.peer.ID && !l.peer.Tool {
		l.Active()
		return false
	}
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	return l.heardLocked(id)
}

func (l *Link) heardLocked(id string) (lostWithPeer bool) {
	if !l.openLocked() {
		return false
	}
	d := l.deviceLocked(id)
	if d != nil && (l.holds(d) || d.ownedBy(l) && (d.leased() || !d.bound())) {
		l.hearLocked(d)
	}
	l.hearPeerLocked()
	return d != nil && d.via() == l.peer.ID && d.cutOff()
}

// Active is a sign of life from the peer itself. It takes the engine's lock only
// if the peer is a device whose presence depends on being heard, or was forgotten.
func (l *Link) Active() {
	d := l.own.Load()
	if d == nil {
		return
	}
	const needsLock = flagTimed | flagForgotten
	if d.flags.Load() == flagPresent {
		d.setHeard(l.engine.clock.Now())
	}
	// The flags are read again, since a reload may have given the device a heartbeat
	// just now, without seeing the time that was set above.
	if d.flags.Load()&needsLock == 0 {
		return
	}
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if l.openLocked() {
		l.hearPeerLocked()
	}
}

func (l *Link) hearPeerLocked() {
	if d := l.ownLocked(); d != nil {
		l.hearLocked(d)
	}
}

// ownLocked returns the peer's own device, or nil. If that device has been forgotten
// and its id bound again, it returns the new device.
func (l *Link) ownLocked() *device {
	d := l.own.Load()
	if d == nil || !d.forgotten() {
		return d
	}
	d = l.deviceLocked(l.peer.ID)
	if d != nil {
		l.own.Store(d)
	}
	return d
}

func (l *Link) hearLocked(d *device) {
	switch {
	case d.origin() != l.origin:
	case d.countsAsBound():
		wasSilent := d.silent
		l.renewLocked(d)
		if wasSilent {
			l.engine.fleet.changed(d)
			l.engine.evaluator.submitLocked(d, Recheck)
		}
	case d.loss == wire.LeaseExpired && d.rule().TTL > 0 && d.ownedBy(l):
		// The peer never asked for a lease, and so would not know to bind again.
		// A known device without new attributes is never refused.
		_ = l.bindLocked(d.id, wire.Bind{})
	}
}

// renewLocked starts d's heartbeat and lease afresh. Its timer is left to fire
// early and be set again, which costs less than moving it for every message.
func (l *Link) renewLocked(d *device) {
	d.setHeard(l.engine.mu.now(l.engine.clock))
	d.silent = false
	if d.leased() {
		l.engine.leases.renewed(d)
	}
}

// Fence is the part of [Link.End] that takes no time: the peer's own device reads the reason
// given, and nothing that the link says counts any more. It keeps its other devices until End.
func (l *Link) Fence(reason wire.Reason) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.fenceLocked(reason)
}

func (l *Link) fenceLocked(reason wire.Reason) {
	if l.openLocked() {
		l.ended, l.endReason = true, reason
		l.endDirectLocked()
	}
}

// End closes the link. The peer's own device reads the reason given, and the
// devices that it held read hub_lost. Later calls on the link change nothing.
//
// Two calls may overlap, as in a takeover. They then share the remaining devices, so
// the link holds none by the time that either call returns.
func (l *Link) End(reason wire.Reason) {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	l.fenceLocked(reason)
	l.eachHeldLocked(func(d *device) {
		if !l.peer.Tool || l.endReason != wire.Disconnected {
			e.dropLocked(d)
			return
		}
		// A tool that publishes one bind and leaves means the device to stay bound.
		d.setHeard(e.clock.Now())
		e.leases.grant(d, l, e.cfg.DefaultTTL)
		e.fleet.changed(d)
	})
	l.held = nil
}

// endDirectLocked ends the direct binding of the peer's own device.
func (l *Link) endDirectLocked() {
	e, d := l.engine, l.ownLocked()
	l.own.Store(nil)
	if d == nil || d.direct != l {
		return
	}
	before := d.status()
	d.endDirect()
	d.linkLost(l, l.endReason, e.clock.Now(), &e.cfg)
	e.fleet.changed(d)
	if d.status() != before {
		e.evaluator.submitLocked(d, d.lossEvent())
	}
}

// eachHeldLocked visits the devices that the link and its relays hold, in batches, until
// the engine stops.
func (l *Link) eachHeldLocked(visit func(*device)) {
	for d := range l.engine.mu.inBatches(l.allHeld) {
		if l.engine.stopped {
			return
		}
		visit(d)
	}
}

func (l *Link) allHeld(yield func(*device) bool) {
	for _, holder := range slices.AppendSeq([]*Link{l}, maps.Values(l.relays)) {
		// The loop's body may release devices, and the lock.
		for _, d := range slices.Clone(holder.held) {
			if d.holder == holder && !yield(d) {
				return
			}
		}
	}
}

// DropIf takes from the link the devices that it holds and that match. They read kicked,
// since their hub is not lost. Match runs under the engine's lock, and must not wait.
func (l *Link) DropIf(match func(id string) bool) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.dropIfLocked(match, wire.Kicked)
}

func (l *Link) dropIfLocked(match func(id string) bool, reason wire.Reason) {
	if l.ended {
		return
	}
	l.eachHeldLocked(func(d *device) {
		if match(d.id) {
			l.engine.dropForLocked(d, reason)
		}
	})
}

// DropChildren says that the devices whose id has a prefix have gone with their
// parent. It drops those that the link holds or, for a tool, those that the
// parent's holder does.
func (l *Link) DropChildren(parent, prefix string) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	d := l.deviceLocked(parent)
	if d == nil || !l.openLocked() {
		return
	}
	holder := l
	if l.peer.Tool && d.holder != nil {
		holder = d.holder.carrier()
	}
	holder.dropIfLocked(func(id string) bool { return strings.HasPrefix(id, prefix) }, wire.HubLost)
}

// A Standing describes a device's bindings as one link sees them.
type Standing struct {
	// Bound is set if anyone binds the device, or a grace stands in for that.
	Bound bool

	// Leased is set if the device has a lease of the link's peer.
	Leased bool

	// AlwaysLeased is set if the device's rule makes every bind a lease.
	AlwaysLeased bool

	// IsHub is set if the link holds the device as its hub, with or without a lease.
	IsHub bool

	// Superseded is set if another link binds the device, or a newer link has leased it.
	Superseded bool

	// Handle reads the device's later state without the engine's lock.
	Handle Handle
}

// Standing returns a device's bindings as the link sees them, also after End.
func (l *Link) Standing(id string) (_ Standing, known bool) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	d := l.engine.fleet.devices.get(id)
	if d == nil {
		return Standing{}, false
	}
	isOther := func(other *Link) bool { return other != nil && other.carrier() != l.carrier() }
	return Standing{
		Bound:        d.countsAsBound() && !d.shutDown,
		Leased:       d.leasedBy(l),
		AlwaysLeased: d.rule().TTL > 0,
		IsHub:        l.via(d) != "" && (l.holds(d) || d.leasedBy(l)),
		Superseded:   isOther(d.direct) || isOther(d.holder) || d.leased() && d.timing().ownerNumber > l.number,
		Handle:       Handle{d},
	}, true
}

// Open reports whether what the peer says still counts.
func (l *Link) Open() bool {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	return l.openLocked()
}

// PeerID returns the ID that the link was attached with.
func (l *Link) PeerID() string { return l.peer.ID }
