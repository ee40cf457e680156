package presence

import "example.com/rollcall/internal/wire"

// This file has what only the link of a remote does. Such a link carries the messages of many
// publishers, and cannot tell which connection any of them came from.

// Attach opens a link for one connection to a remote. Its peer has the remote's name, and is no device.
// End it with [Link.Fence], and then call [Origin.Hide].
func (o *Origin) Attach(client, user, address string) *Link {
	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastLink++
	o.hiddenAs = 0
	peer := Peer{ID: o.name.Remote, Client: client, User: user, Address: address}
	return &Link{engine: e, origin: o, peer: peer, number: e.lastLink}
}

// IsRemote reports whether [Origin.Attach] has opened the link.
func (l *Link) IsRemote() bool { return l.origin != nil }

// deviceLocked returns a device that the link may speak of, or nil.
func (l *Link) deviceLocked(id string) *device {
	if d := l.engine.fleet.devices.get(id); d != nil && d.origin() == l.origin {
		return d
	}
	return nil
}

// Restate is Bind for a retained message, which is a state and no sign of life. It starts a heartbeat
// or a lease only for a device that has not been heard in this run, and brings back none that has run out.
func (l *Link) Restate(id string, b wire.Bind) error {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if !l.openLocked() {
		return ErrLinkEnded
	}
	d, before, err := e.admitLocked(id, b.Attributes, l.origin, false)
	if err != nil {
		return err
	}
	if b.SetAttributes {
		e.fleet.setAttributes(d, b.Attributes)
	}
	now, ttl := e.clock.Now(), d.rule().TTL
	if d.heard() == 0 {
		d.assumeHeard(max(now, 1))
	}
	switch {
	case d.leased():
	case ttl == 0:
		d.setHolder(l)
		d.endGrace()
	case d.loss == wire.LeaseExpired || passed(d.heard()+ttl, now):
		d.loss = wire.LeaseExpired
	default:
		e.leases.grant(d, l, ttl)
		d.endGrace()
	}
	d.setBoundThrough(l, l.via(d))
	if passed(d.heartbeatEnd(), now) {
		d.silent = true
	}
	if d.status() != before && e.evaluator.saveAtOnceLocked(d) {
		return nil
	}
	e.changedLocked(d, before)
	return nil
}

// Lose says that a device is offline, which makes it known if it was not. If the message may be the device's
// will, and so stand for a lost connection, its grace applies. The errors are those of Bind.
func (l *Link) Lose(id string, mayBeWill bool) error {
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
	wasBound := d.bound()
	d.setHolder(nil)
	e.leases.end(d)
	if wasBound {
		d.linkLost(l, wire.Unbound, e.clock.Now(), &e.cfg)
	}
	if !mayBeWill {
		d.endGrace()
	}
	if d.loss != wire.LeaseExpired {
		d.loss = wire.Unbound
	}
	d.setVia(l.via(d))
	e.changedLocked(d, before)
	return nil
}

// Revive is a live sign of life from a device that the link's remote has spoken of. It binds one that is
// not bound, and reports that. A hub may repeat the last state of a dead device, so through a relay
// it binds only one that was lost with its hub or its remote.
func (l *Link) Revive(id string) (revived bool) {
	e := l.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	d := l.deviceLocked(id)
	if d == nil || !l.openLocked() || d.via() != l.peer.ID {
		return false
	}
	// A device that asked for its lease knows to bind again, and only it knows the ttl.
	ownLeaseEnded := d.loss == wire.LeaseExpired && d.rule().TTL == 0
	if !d.bound() && !ownLeaseEnded && (l.relay == nil || d.cutOff() || d.loss == wire.LeaseExpired) {
		return l.bindLocked(id, wire.Bind{}) == nil
	}
	if d.bound() {
		before := d.status()
		e.revealLocked(d)
		l.renewLocked(d)
		if d.status() != before {
			e.changedLocked(d, before)
		}
	}
	return false
}
