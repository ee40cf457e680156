package incidents

import (
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

func from(remote, site string) func(*wire.Record) {
	return func(r *wire.Record) { r.Via, r.Origin = remote, wire.Origin{Remote: remote, Site: site} }
}

func TestALostRemoteIsOneIncident(t *testing.T) {
	w := newWorld(t)
	plugs := w.add("plug", 50, from("pi", ""))
	w.down(wire.RemoteLost, plugs...)
	w.wait(minute)
	equal(t, w.expect("ops opened 1 remote pi 50")[0].Summary, "Contact with remote pi was lost. 50 devices have not been seen since.")

	w.up(plugs[2:]...)
	w.down(wire.Unbound, plugs[0])
	w.wait(time.Second)
	w.expect("ops opened 2 device plug-000 1") // Its remote is no hub.
	w.wait(minute)
	w.expect("ops resolved 1 remote pi 50", "ops opened 3 device plug-001 1")
}

func TestADeadSiteIsOneIncident(t *testing.T) {
	w := newWorld(t)
	north, south := w.add("north/pump", 50, from("centre", "north")), w.add("south/pump", 20, from("centre", "south"))
	w.down(wire.SiteLost, north...)
	w.wait(time.Second)
	w.down(wire.Restart, south...)
	w.wait(minute)
	w.expect("ops opened 1 site north 50", "ops opened 2 site south 20")
	w.up(south...)
	w.wait(minute)
	equal(t, w.expect("ops resolved 2 site south 20")[0].Summary, "Contact with site south is back.")

	w.down(wire.RemoteLost, north...)
	w.wait(10 * time.Second)
	w.down(wire.SiteLost, north...)
	w.wait(2 * minute)
	w.expect()
}

func TestABlipOfARemoteOpensNoIncidentOfItsOwn(t *testing.T) {
	w := newWorld(t)
	plugs := w.add("plug", 20, from("pi", ""))
	w.down(wire.Unbound, plugs[0])
	w.wait(minute - time.Second)
	w.down(wire.RemoteLost, plugs...)
	w.wait(5 * time.Second)
	w.up(plugs[1:]...)
	w.down(wire.Unbound, plugs[0])
	w.wait(time.Second)
	w.expect("ops opened 1 device plug-000 1")
}
