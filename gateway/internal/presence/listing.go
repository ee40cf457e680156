package presence

import (
	"errors"
	"fmt"

	"example.com/rollcall/internal/wire"
)

var (
	// ErrBlocked refuses a link or a bind for an id that an admin has blocked.
	ErrBlocked = errors.New("an admin has blocked this id")

	// ErrListed refuses to forget a device that is on the roster, or blocked.
	ErrListed = errors.New("device is on the roster or blocked")
)

// List puts a device on the roster or, if the listing is not Listed, takes it off. It leaves
// the device's block, and what its site says, as they are. A device that is new reads never_seen, and is forgotten if it
// is taken off before it has been bound. New labels choose the device's rule at once.
//
// List does not keep to MaxDevices, so that an import cannot fail halfway. Its caller
// asks [Engine.Room] first. The error is [ErrStopped].
func (e *Engine) List(id string, listing wire.Listing) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return ErrStopped
	}
	d := e.fleet.devices.get(id)
	if d == nil && !listing.Listed {
		return nil
	}
	if d == nil {
		d = e.fleet.addNeverSeen(id)
	}
	last, hasRecord := d.slot.Load()
	if !hasRecord {
		// If a bind is on its way through the pool, its result follows this record.
		last.Status = Status{Reason: wire.NeverSeen}
	}
	listing.Blocked = d.blocked
	if d.origin().isSite() {
		listing = listing.WithSite(last.Listing.AtSite())
	}
	e.saveListingLocked(d, listing, last.Status)
	if !d.forgotten() {
		e.chooseRuleLocked(d, listing.Labels)
	}
	return nil
}

// Room returns how many more devices MaxDevices allows.
func (e *Engine) Room() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.cfg.MaxDevices - e.fleet.devices.len
}

// Block ends a device's bindings and refuses new ones. If blocked is false, it lifts the block.
// An id can be blocked before it has been seen. The error is [ErrStopped] or a [LimitError].
func (e *Engine) Block(id string, blocked bool) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	d := e.fleet.devices.get(id)
	switch {
	case e.stopped:
		return ErrStopped
	case d == nil && !blocked, d != nil && d.blocked == blocked:
		return nil
	case d == nil && e.fleet.devices.len >= e.cfg.MaxDevices:
		return &LimitError{SettingMaxDevices, e.cfg.MaxDevices}
	case d == nil:
		d = e.fleet.addNeverSeen(id)
	}
	e.endBindingsLocked(d)
	d.blocked = blocked
	// The record does not go through the pool, where it could be rejected or come late.
	d.lastApplied = d.nextEvent()
	e.fleet.changed(d)
	listing := e.fleet.record(d).Listing
	listing.Blocked = blocked
	e.saveListingLocked(d, listing, d.status())
	return nil
}

// saveListingLocked stores a device's listing. If that is empty and the device was never seen,
// it forgets the device.
func (e *Engine) saveListingLocked(d *device, listing wire.Listing, s Status) {
	isOver := d.neverSeen() && listing == wire.Listing{}
	// A deletion has no labels, so an observer who is confined by labels would not be sent it.
	// A record that takes the labels away goes first, and that one reaches such an observer.
	if !isOver || e.fleet.record(d).Listing.Labels != "" {
		d.slot = e.fleet.store.SaveListing(d.slot, d.result(s), listing)
	}
	if isOver {
		e.fleet.remove(d)
	}
}

// Kick ends every binding of a device without a grace, and it reads kicked. Nothing keeps it
// from being bound again. Kick reports whether there was a binding, and leaves it to the
// front end to close the device's connection.
func (e *Engine) Kick(id string) (wasBound bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch d := e.fleet.devices.get(id); {
	case e.stopped:
		return false, ErrStopped
	case d == nil:
		return false, fmt.Errorf("kick %q: %w", id, ErrUnknownDevice)
	case !d.countsAsBound():
		return false, nil
	default:
		e.endBindingsLocked(d)
		e.fleet.changed(d)
		e.evaluator.submitLocked(d, Unbind)
		return true, nil
	}
}

// endBindingsLocked takes a device from whatever binds it. It is the admin's doing, and so
// does not count towards flapping.
func (e *Engine) endBindingsLocked(d *device) {
	if !d.countsAsBound() {
		return
	}
	d.endDirect()
	d.setHolder(nil)
	e.leases.end(d)
	d.endGrace()
	d.loss = wire.Kicked
}
