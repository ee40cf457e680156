package presence

import (
	"maps"

	"example.com/rollcall/internal/wire"
)

// A mirror is what a site has said of one of its devices in this run. The reason that the site gave is kept in device.loss.
type mirror struct {
	set, reporting, bound, flapping bool
	// current is set if the site has said so since the gateway last lost the remote that carries the site's messages.
	current bool
}

// Mirror makes a device's record follow the one that it has at its site, whatever this gateway's rules say.
// The id, the hub and the labels in r are those for this gateway. If the record is not live, it is
// a retained one. The error is [ErrStopped], [ErrConflict] or a [LimitError].
func (o *Origin) Mirror(r wire.Record, live bool) error {
	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return ErrStopped
	}
	d := e.fleet.devices.get(r.Device)
	if d == nil {
		admitted, _, err := e.fleet.admit(r.Device, "")
		if err != nil {
			return err
		}
		d = admitted
	}
	if err := e.claimLocked(d, o, live); err != nil {
		return err
	}
	if !e.fleet.hasRoomFor(d, r.Attributes) {
		r.Attributes = ""
	}
	e.fleet.setAttributes(d, r.Attributes)
	d.setVia(r.Via)
	d.loss = r.Reason
	m := mirror{reporting: r.IsReporting, bound: r.IsBound, flapping: r.Flapping}
	o.showLocked(d, m, wire.Description{Name: r.Name, Labels: r.Labels, Retired: r.Retired})
	return nil
}

// Confirm says that a device is still at its site, and that what was last mirrored of it stands.
// It reports false if nothing has been.
func (o *Origin) Confirm(id string) bool {
	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	d := e.fleet.devices.get(id)
	if e.stopped || d == nil || d.origin() != o || !d.mirror().set {
		return false
	}
	o.showLocked(d, d.mirror(), e.fleet.record(d).Listing.AtSite())
	return true
}

// showLocked saves the record of a site's device. The site has evaluated it, so it does not go through the pool.
func (o *Origin) showLocked(d *device, m mirror, atSite wire.Description) {
	e := o.engine
	m.set, m.current = true, true
	d.setUnseen(o.hiddenAs, m)
	if d.unseen() == 0 {
		d.endGrace()
	}
	listing := e.fleet.record(d).Listing.WithSite(atSite)
	d.chooseRule(&e.cfg, listing.Labels)
	d.lastApplied, d.evaluatedAt = d.nextEvent(), e.clock.Now()
	e.fleet.changed(d)
	d.slot = e.fleet.store.SaveListing(d.slot, d.result(d.status()), listing)
	e.fleet.shareAttributes(d)
}

// Drop forgets a device that its site has forgotten. One that is listed or blocked here stays, as unbound.
func (o *Origin) Drop(id string) {
	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if d := e.fleet.devices.get(id); !e.stopped && d != nil && d.origin() == o {
		o.dropLocked(d)
	}
}

// DropOthers calls Drop for each device that has been neither mirrored nor confirmed in this
// run, or since the remote was last lost.
func (o *Origin) DropOthers() {
	o.engine.mu.Lock()
	defer o.engine.mu.Unlock()
	for d := range o.engine.mu.inBatches(maps.Keys(o.devices)) {
		if !o.engine.stopped && !d.mirror().current {
			o.dropLocked(d)
		}
	}
}

func (o *Origin) dropLocked(d *device) {
	e := o.engine
	if !e.fleet.record(d).Listing.Kept() {
		e.forgetLocked(d)
		return
	}
	e.fleet.setAttributes(d, "")
	d.loss = wire.Unbound
	o.showLocked(d, mirror{}, wire.Description{Labels: wire.SiteLabels(o.name.Site)})
}

// forgetLocked removes a device. A deletion has no labels, so a record without
// labels goes first, which tells the subscribers who saw the device by its labels that it is no longer theirs.
func (e *Engine) forgetLocked(d *device) {
	if r := e.fleet.record(d); r.Listing.Labels != "" {
		d.slot = e.fleet.store.SaveListing(d.slot, d.result(r.Status), wire.Listing{})
	}
	e.fleet.remove(d)
}
