package presence

import (
	"cmp"
	"unique"

	"example.com/rollcall/internal/wire"
)

// A route says where a device's binding comes from, and which rule applies to it. Devices with
// equal routes, such as those of one hub, share one copy.
type route struct {
	rule *Rule

	// via is the hub that holds the device, or last held it.
	via string
	// address is that of the link that last bound the device in this run, unless that is its direct link.
	address string
	// boundBy is the id of the peer that has the address. It is empty if that is the device itself.
	boundBy string

	// origin is nil unless the device is a remote's or a site's.
	origin *Origin
	// unseen, unless it is zero, is what the device reads while its origin cannot be seen.
	unseen wire.Reason
	mirror mirror
}

func (d *device) rule() *Rule         { return d.route.Value().rule }
func (d *device) via() string         { return d.route.Value().via }
func (d *device) origin() *Origin     { return d.route.Value().origin }
func (d *device) unseen() wire.Reason { return d.route.Value().unseen }
func (d *device) mirror() mirror      { return d.route.Value().mirror }

// chooseRule gives the device the rule for its id and labels.
func (d *device) chooseRule(cfg *Config, labels wire.Labels) {
	r := d.route.Value()
	r.rule, _ = cfg.ruleFor(d.id, labels)
	d.setRoute(r)
}

func (d *device) setVia(via string) {
	r := d.route.Value()
	r.via = via
	d.setRoute(r)
}

func (d *device) setUnseen(reason wire.Reason, m mirror) {
	r := d.route.Value()
	r.unseen, r.mirror = reason, m
	d.setRoute(r)
}

// setBoundThrough notes the link that has bound the device, and the hub that its record is to name.
func (d *device) setBoundThrough(l *Link, via string) {
	r := d.route.Value()
	r.via, r.address, r.boundBy = via, l.peer.Address, ""
	if peer := l.carrier().peer; peer.ID != d.id {
		r.boundBy = cmp.Or(peer.ID, peer.Address) // A tool may have no id.
	}
	if l == d.direct {
		r.address = "" // No other device shares this address, and the link has it.
	}
	d.route = l.routes.handle(r)
}

// address returns that of the link that last bound the device in this run.
func (d *device) address() string {
	r := d.route.Value()
	if r.address == "" && r.boundBy == "" && d.direct != nil {
		return d.direct.peer.Address
	}
	return r.address
}

// endDirect takes the device from its own link, and keeps the address.
func (d *device) endDirect() {
	r := d.route.Value()
	r.address, d.direct = d.address(), nil
	d.setRoute(r)
}

func (d *device) setRoute(r route) {
	if d.route.Value() != r {
		d.route = unique.Make(r)
	}
}

// A routeCache remembers the last route, since comparing with it is several times faster than [unique.Make].
type routeCache struct{ last unique.Handle[route] }

func (c *routeCache) handle(r route) unique.Handle[route] {
	if c.last == (unique.Handle[route]{}) || c.last.Value() != r {
		c.last = unique.Make(r)
	}
	return c.last
}
