package presence

import (
	"fmt"

	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
)

// The settings that a [LimitError] can name.
const (
	SettingMaxDevices        = "max_devices"
	SettingMaxAttributeBytes = "max_attribute_bytes"
)

// A LimitError refuses a bind that the fleet has no room for.
type LimitError struct {
	Setting string
	Limit   int
}

func (e *LimitError) Error() string { return fmt.Sprintf("%s (%d) is reached", e.Setting, e.Limit) }

// A fleet is the set of devices, with their timers. The engine's lock guards it.
type fleet struct {
	cfg    *Config
	store  Store
	timers *timers.Queue[*device]

	devices *table
	// newRoutes caches the route of the device that was added last.
	newRoutes routeCache
	// attributeBytes is the sum over all devices.
	attributeBytes int
}

func (f *fleet) add(id string, slot Slot, labels wire.Labels) *device {
	rule, _ := f.cfg.ruleFor(id, labels)
	d := &device{id: id, slot: slot, route: f.newRoutes.handle(route{rule: rule}), loss: wire.Unbound}
	f.devices.add(d)
	return d
}

// addNeverSeen adds a device that has no record yet. It reads never_seen until it is bound.
func (f *fleet) addNeverSeen(id string) *device {
	id, slot := f.store.NewSlot(id)
	d := f.add(id, slot, "")
	d.loss = wire.NeverSeen
	return d
}

func (f *fleet) isBlocked(id string) bool {
	d := f.devices.get(id)
	return d != nil && d.blocked
}

// admit returns the device that is about to be bound with the given attributes,
// if it is not blocked, and there is room for it and for them.
func (f *fleet) admit(id string, attributes wire.Attributes) (d *device, isNew bool, err error) {
	d = f.devices.get(id)
	switch {
	case d != nil && d.blocked:
		return nil, false, ErrBlocked
	case d == nil && f.devices.len >= f.cfg.MaxDevices:
		return nil, false, &LimitError{SettingMaxDevices, f.cfg.MaxDevices}
	case !f.hasRoomFor(d, attributes):
		return nil, false, &LimitError{SettingMaxAttributeBytes, f.cfg.MaxAttributeBytes}
	case d == nil:
		return f.addNeverSeen(id), true, nil
	}
	return d, false, nil
}

// hasRoomFor reports whether a device, which is nil if it is new, may have other attributes.
func (f *fleet) hasRoomFor(d *device, attributes wire.Attributes) bool {
	growth := len(attributes)
	if d != nil {
		growth -= len(d.attributes())
	}
	return growth <= 0 || f.attributeBytes+growth <= f.cfg.MaxAttributeBytes
}

func (f *fleet) setAttributes(d *device, attributes wire.Attributes) {
	if attributes != d.attributes() {
		f.attributeBytes += len(attributes) - len(d.attributes())
		d.ensureExtras().attributes, d.newAttributes = attributes, true
	}
}

// changed brings a device's flags and timer up to date. It must be called after
// every change to the device, other than hearing it.
func (f *fleet) changed(d *device) {
	d.updateFlags()
	if first := d.deadlines().first(); first > 0 {
		f.timers.Set(&d.ensureTiming().timer, first)
	}
}

// record returns what was last saved of d, or the zero record.
func (f *fleet) record(d *device) Record {
	r, _ := d.slot.Load()
	return r
}

// save makes s the device's record.
func (f *fleet) save(d *device, s Status) {
	d.slot = f.store.Save(d.slot, d.result(s))
	if s.Attributes == d.attributes() {
		f.shareAttributes(d)
	}
}

// shareAttributes is called once the record holds the device's attributes, since one copy in memory is enough.
func (f *fleet) shareAttributes(d *device) {
	if d.attributes() != "" {
		d.extras.attributes = f.record(d).Attributes
	}
}

// remove forgets a device that is not bound.
func (f *fleet) remove(d *device) {
	// Counting a new event as applied keeps an evaluation that is under way from
	// bringing the record back.
	d.lastApplied = d.nextEvent()
	d.flags.Or(flagForgotten)
	d.updateFlags()
	f.setAttributes(d, "")
	if d.timing() != nil {
		f.timers.Stop(&d.timing().timer)
	}
	d.setOrigin(nil)
	f.devices.remove(d)
	f.store.Delete(d.slot)
}
