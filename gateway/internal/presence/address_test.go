package presence

import (
	"testing"

	"example.com/rollcall/internal/wire"
)

func TestAddressIsThatOfTheLastLinkToBind(t *testing.T) {
	withRig(t, func(r *rig) {
		expect := func(want string) {
			details, _ := r.engine.Inspect("pump-1")
			equal(r, "address", details.Address, want)
		}
		own := r.attach(Peer{ID: "pump-1", Address: "192.0.2.1:1"})
		expect("192.0.2.1:1")
		own.End(wire.ConnectionLost)
		expect("192.0.2.1:1")

		own = r.attach(Peer{ID: "pump-1", Address: "192.0.2.1:2"})
		expect("192.0.2.1:2")
		r.bind(r.attach(Peer{ID: "hub", Address: "192.0.2.2:1"}), "pump-1")
		expect("192.0.2.2:1")
		own.End(wire.ConnectionLost)
		expect("192.0.2.2:1")
	})
}
