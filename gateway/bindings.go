package gateway

import (
	"cmp"

	"example.com/rollcall/internal/wire"
)

// bindLocked handles p's bind of a device, and a device's own connect.
func (f *fleet) bindLocked(p *peer, id string, b wire.Bind) error {
	d, err := f.deviceForLocked(id, b)
	if err != nil {
		return err
	}
	before := d.status()
	if b.SetAttributes {
		f.setAttributesLocked(d, b.Attributes)
	}
	f.renewLocked(d)
	d.address = p.address

	own := id == p.id && !p.tool
	switch ttl := cmp.Or(b.TTL, d.rule.TTL); {
	case ttl > 0:
		d.dropHolder()
		f.leaseLocked(d, p, ttl)
	case own:
		// Under another client id, an older connection of the device may linger.
		if d.direct == nil || d.direct.number < p.number {
			d.direct = p
		}
		if !d.explicit() {
			d.via = ""
		}
	default:
		f.endExplicitLocked(d)
		if p.held == nil {
			p.held = map[*device]struct{}{}
		}
		d.holder, d.via, p.held[d] = p, p.via(d), struct{}{}
	}
	if d.inGrace() {
		d.deadlines.graceEnds = 0
	}
	f.scheduleLocked(d)
	if d.status() != before || !d.record().reporting {
		f.submitLocked(d, bindEvent)
	}
	return nil
}

// via is what d's record says of p, when p binds it.
func (p *peer) via(d *device) string {
	if p.tool || p.id == d.id() {
		return ""
	}
	return p.id
}

// unbindLocked ends those of a device's bindings that p may end.
func (f *fleet) unbindLocked(p *peer, id string) {
	d := f.devices[id]
	if d == nil {
		f.staleUnbinds++
		return
	}
	direct := d.direct == p
	explicit := d.holder == p || d.leased() && d.ownedBy(p) || d.explicit() && p.tool
	grace := d.inGrace() && (d.ownedBy(p) || p.tool)
	if !d.bound() && d.ownedBy(p) {
		d.deadlines.owner = "" // so that no later message revives an expired lease
	}
	if !direct && !explicit && !grace {
		f.staleUnbinds++
		return
	}
	before := d.status()
	if direct {
		d.direct = nil
	}
	if explicit {
		f.endExplicitLocked(d)
	}
	if grace {
		d.deadlines.graceEnds, d.loss = 0, wire.Unbound
	} else {
		f.loseLocked(d, wire.Unbound)
	}
	if d.status() != before {
		f.submitLocked(d, unbindEvent)
	}
}

// releaseLocked ends what p's connection held.
func (f *fleet) releaseLocked(p *peer, reason wire.Reason) {
	p.ended = true
	delete(f.contested, p.client)
	if d := f.devices[p.id]; d != nil && d.direct == p {
		before := d.status()
		d.direct = nil
		if f.loseConnectionLocked(d, p, reason); d.status() != before {
			f.submitLocked(d, d.lossEvent())
		}
	}
	for d := range p.held {
		if p.tool && reason == wire.Disconnected {
			// So that a one-shot publish of a bind does what it looks like.
			d.holder, d.heard = nil, f.timers.Now()
			f.leaseLocked(d, p, f.cfg.Presence.DefaultTTL)
			f.scheduleLocked(d)
		} else {
			f.loseHubLocked(d)
		}
	}
	p.held = nil
	f.feedPoolLocked()
}

// loseHubLocked takes d from its holder. Follow it with feedPoolLocked.
func (f *fleet) loseHubLocked(d *device) {
	before, hub := d.status(), d.holder
	d.dropHolder()
	if f.loseConnectionLocked(d, hub, wire.HubLost); d.status() != before {
		f.oweLocked(d, d.lossEvent())
	}
}

// loseConnectionLocked follows the loss of the binding that p held.
func (f *fleet) loseConnectionLocked(d *device, p *peer, reason wire.Reason) {
	if f.loseLocked(d, reason); !d.bound() && d.rule.OfflineGrace > 0 {
		t := d.timed()
		t.owner, t.ownerNumber, t.graceEnds = p.id, p.number, f.timers.Now()+d.rule.OfflineGrace
		f.scheduleLocked(d)
	}
}

// lossEvent is how the http strategy hears of a lost connection.
func (d *device) lossEvent() eventKind {
	if d.inGrace() {
		return recheckEvent
	}
	return unbindEvent
}

// loseLocked follows the end of one of d's bindings.
func (f *fleet) loseLocked(d *device, reason wire.Reason) {
	switch {
	case !d.bound():
		d.loss = reason
		f.countLossLocked(d)
	case !d.explicit():
		d.via = ""
	}
}

func (f *fleet) endExplicitLocked(d *device) {
	d.dropHolder()
	f.endLeaseLocked(d)
}

func (d *device) dropHolder() {
	if d.holder != nil {
		delete(d.holder.held, d)
		d.holder = nil
	}
}

// hearLocked handles a sign of life from d that came through p.
func (f *fleet) hearLocked(p *peer, d *device) {
	switch {
	case d.status().bound:
		silent := d.silent
		if f.renewLocked(d); silent {
			f.scheduleLocked(d)
			f.submitLocked(d, recheckEvent)
		}
	case d.loss == wire.LeaseExpired && d.rule.TTL > 0 && d.ownedBy(p):
		// Its sender never asked for a lease, and so will not know to bind again.
		_ = f.bindLocked(p, d.id(), wire.Bind{}) // a known device without attributes is not refused
	}
}

// renewLocked starts d's heartbeat and lease afresh. Its timer is left to find
// out that it is early, which costs less than moving it for every message.
func (f *fleet) renewLocked(d *device) {
	d.heard, d.silent = f.timers.Now(), false
	if d.leased() {
		f.storeRenewalLocked(d)
	}
}
