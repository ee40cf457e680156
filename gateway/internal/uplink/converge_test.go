package uplink_test

import (
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"example.com/rollcall/internal/mqtttest"
)

// grace is how long caughtUp may stay true after a change that the centre has lost.
const grace = 4 * time.Second

func TestConvergesOnACentreThatStoresAThousandASecond(t *testing.T) {
	fleet := mqtttest.ShortOr(2200, 5000) // Even half of it is more than a second's writes.
	withRig(t, quirks{storesPerSecond: 1000}, func(t *testing.T, r *rig) {
		hub := r.Connect("hub")
		r.change(hub, "d", fleet, 0)
		r.connect()
		r.expectConvergence(0, 30*time.Second)

		time.Sleep(time.Hour)
		r.change(hub, "d", fleet, 1)
		r.expectConvergence(grace, 30*time.Second)
		r.forget(hub, "d", fleet/2)
		r.expectConvergence(grace, 30*time.Second)
		r.centre.whenIdle(func() {
			if needed := 3 * fleet; r.centre.writes > 2*needed {
				t.Errorf("%d changes took %d writes", needed, r.centre.writes)
			}
			mqtttest.Equal(t, "connections", r.centre.connections, 1)
		})
	})
}

func TestAStopClaimsOnlyWhatTheCentreHasStored(t *testing.T) {
	withRig(t, quirks{storesPerSecond: 100}, func(t *testing.T, r *rig) {
		hub := r.Connect("hub")
		r.connect()
		r.expectConvergence(0, time.Minute)
		r.change(hub, "d", 1000, 0)
		r.close()
		mqtttest.Equal(t, "last status", r.status(), siteStatus{Reason: "shutdown"})

		r.connect()
		r.expectConvergence(0, 2*time.Minute)
		r.change(hub, "d", 50, 1)
		r.close()
		mqtttest.Equal(t, "last status", r.status(), siteStatus{Reason: "shutdown", CaughtUp: true})
		mqtttest.Equal(t, "differences", r.differences(), 0)
	})
}

func TestWhatIsAcknowledgedAndDiscardedIsSentAgain(t *testing.T) {
	for _, discarded := range []string{"presence/d7", "status", "checkpoint"} {
		t.Run(discarded, func(t *testing.T) {
			withRig(t, quirks{discards: atCentre + discarded}, func(t *testing.T, r *rig) {
				r.change(r.Connect("hub"), "d", 10, 0)
				r.connect()
				if discarded == "presence/d7" {
					r.expectNoClaim(time.Minute)
					mqtttest.Equal(t, "differences", r.differences(), 1)
				}
				time.Sleep(time.Hour)
				r.expectLog("acknowledged")
				r.centre.whenIdle(func() {
					r.centre.discards = ""
					if r.centre.writes > 100 {
						t.Errorf("one discarded message took %d writes", r.centre.writes)
					}
				})
				time.Sleep(11 * time.Minute)
				r.expectConvergence(0, time.Second)
				mqtttest.Equal(t, "topics that start with "+discarded, len(r.centre.holds(atCentre+discarded)), 1)
			})
		})
	}
}

func TestClaimsNothingOfACentreThatShowsNothing(t *testing.T) {
	withRig(t, quirks{hidesAll: true}, func(t *testing.T, r *rig) {
		r.change(r.Connect("hub"), "d", 300, 0)
		r.connect()
		r.expectNoClaim(time.Minute)
		mqtttest.Equal(t, "differences", r.differences(), 0)
		r.close()
		mqtttest.Equal(t, "last status", r.status(), siteStatus{Reason: "shutdown"})
	})
}

func TestConvergesOnACentreThatLimitsSubscriptions(t *testing.T) {
	for name, q := range map[string]quirks{"in all": {maxSubscriptions: 20}, "in a packet": {maxFilters: 8}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, q, func(t *testing.T, r *rig) {
				r.change(r.Connect("hub"), "d", 600, 0)
				r.connect()
				r.expectConvergence(0, time.Minute)
			})
		})
	}
}

func TestFindsAStrayBehindAReplayThatIsCutShort(t *testing.T) {
	withRig(t, quirks{replays: 100}, func(t *testing.T, r *rig) {
		r.replaceStore(450)
		r.expectConvergence(0, time.Minute)
	})
}

func TestClaimsNothingWhileNoReplayIsWhole(t *testing.T) {
	withRig(t, quirks{replays: 100, keepsNoSessions: true}, func(t *testing.T, r *rig) {
		r.replaceStore(150)
		r.expectNoClaim(5 * time.Minute)
		mqtttest.Equal(t, "differences", r.differences(), 1)
		r.expectLog("max_queued_messages")
		r.centre.whenIdle(func() { r.centre.replays = 0 })
		r.expectConvergence(0, 10*time.Minute)
	})
}

func TestABreakDoesNotLoseTheAuditOfAnEmptyCentre(t *testing.T) {
	// The first audit runs during the connection's third second, and the records follow.
	for _, at := range []time.Duration{2500 * time.Millisecond, 3500 * time.Millisecond} {
		t.Run(at.String(), func(t *testing.T) {
			withRig(t, quirks{replays: 100, keepsNoSessions: true, storesPerSecond: 200}, func(t *testing.T, r *rig) {
				r.change(r.Connect("hub"), "d", 450, 0)
				r.connect()
				time.Sleep(at)
				r.centre.whenIdle(func() { r.must(r.centre.sessions["plant"].conn.Close()) })
				r.expectConvergence(0, time.Minute)
			})
		})
	}
}

func TestNoWaitForTheCentreIsEndless(t *testing.T) {
	for name, ignored := range map[string]byte{
		"SUBACK": packets.SUBSCRIBE, "UNSUBACK": packets.UNSUBSCRIBE, "PUBACK": packets.PUBLISH, "PINGRESP": packets.PINGREQ,
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, quirks{ignores: ignored}, func(t *testing.T, r *rig) {
				r.Connect("pump")
				r.connect()
				time.Sleep(100 * time.Second)
				r.expectLog("uplink is down")
				r.centre.whenIdle(func() { r.centre.ignores = 0 })
				r.expectConvergence(0, 2*time.Minute)
			})
		})
	}
}

// A reading that misses a message takes a second, so what a stop has to wait for depends on its moment.
func TestAStopAtAnyMomentDoesNotSetOffTheWill(t *testing.T) {
	for name, q := range map[string]quirks{"shows nothing": {hidesAll: true}, "stores little": {storesPerSecond: 20}} {
		for at := 5 * time.Second; at < 9*time.Second; at += time.Second {
			t.Run(name+"/"+at.String(), func(t *testing.T) {
				withRig(t, q, func(t *testing.T, r *rig) {
					r.change(r.Connect("hub"), "d", 300, 0)
					r.connect()
					time.Sleep(at)
					r.close()
					mqtttest.Equal(t, "last status", r.status(), siteStatus{Reason: "shutdown"})
				})
			})
		}
	}
}
