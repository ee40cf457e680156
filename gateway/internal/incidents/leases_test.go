package incidents

import (
	"fmt"
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

// renewInTurn has a hub renew the lease of each device once, with a pause after each.
func (w *world) renewInTurn(ids []string, pause time.Duration) {
	for _, id := range ids {
		w.up(id)
		w.step(pause)
	}
}

func TestLeasesThatRunOutFarApartAreOneNotification(t *testing.T) {
	const pause = 3 * minute
	w := newWorld(t)
	w.up("hub")
	ids := w.add("meter", 100, via("hub"))
	w.renewInTurn(ids, pause)
	w.step(50 * pause) // The leases last one and a half times as long as a round of renewals.
	for _, id := range ids {
		w.down(wire.LeaseExpired, id)
		w.step(minute)
		w.step(pause - minute)
	}
	equal(t, w.expect("ops opened 1 hub hub 1")[0].Summary, "Hub hub has stopped renewing its leases. 100 devices are behind it.")
	w.renewInTurn(ids, pause)
	w.expect("ops resolved 1 hub hub 100")
}

func TestLeaseThatItsHubPassedOverIsNotBlamedOnTheHub(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Second, minute} {
		for _, lease := range []time.Duration{70 * minute, 110 * minute} {
			t.Run(fmt.Sprint(pause, " ", lease), func(t *testing.T) {
				w := newWorld(t)
				w.up("hub")
				ids := w.add("meter", 30, via("hub"))
				w.renewInTurn(ids, pause)
				w.step(time.Hour - 29*pause)
				w.renewInTurn(ids[1:], pause)
				w.step(max(lease-time.Hour-30*pause, 0))
				w.down(wire.LeaseExpired, ids[0])
				w.step(minute)
				w.expect("ops opened 1 device meter-000 1")
			})
		}
	}
}

func TestSlowReturnIsOneNotification(t *testing.T) {
	w := newWorld(t)
	ids := w.add("meter", 50, via("hub"))
	w.down(wire.ConnectionLost, "hub")
	w.down(wire.HubLost, ids...)
	w.step(minute)
	w.expect("ops opened 1 hub hub 51")
	w.up("hub")
	w.renewInTurn(ids[1:], minute)
	w.expect()
	w.wait(10 * minute)
	w.expect("ops resolved 1 hub hub 51", "ops opened 2 device meter-000 1")
}
