package presence

import (
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

func TestHearingRenewsALease(t *testing.T) {
	withRig(t, func(r *rig) {
		hub, own := r.connect("hub"), r.connect("own")
		r.lease(hub, "rebound", time.Minute)
		r.lease(hub, "relayed", time.Minute)
		r.lease(hub, "unheard", time.Minute)
		r.lease(own, "own", time.Minute)
		for range 5 {
			time.Sleep(time.Minute - 1)
			r.lease(hub, "rebound", time.Minute)
			hub.Heard("relayed")
			own.Active()
		}
		own.End(wire.Disconnected) // That leaves only the lease.

		time.Sleep(time.Minute - 1)
		r.expect("unheard", online("hub"), offline(wire.LeaseExpired, "hub"))
		r.expectEach([]string{"rebound", "relayed"}, online("hub"))
		r.expect("own", online(""))
		time.Sleep(time.Nanosecond)
		r.expectEach([]string{"rebound", "relayed"}, offline(wire.LeaseExpired, "hub"))
		r.expect("own", offline(wire.LeaseExpired, ""))
	})
}

func TestOthersDoNotRenewALease(t *testing.T) {
	withRig(t, func(r *rig) {
		hub, other := r.connect("hub"), r.connect("other")
		r.lease(hub, pump, time.Minute)
		time.Sleep(time.Minute - 1)
		other.Heard(pump)
		r.unbind(other, pump)
		hub.Heard("valve")
		hub.Active()
		time.Sleep(time.Nanosecond)
		r.expect(pump, online("hub"), offline(wire.LeaseExpired, "hub"))
	})
}

func TestLeaseIsEndedByThePeerThatBoundIt(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		r.lease(hub, pump, time.Hour)
		hub.End(wire.ConnectionLost)
		r.expect("hub", online(""), offline(wire.ConnectionLost, ""))
		r.expect(pump, online("hub"))

		r.unbind(r.connect("hub"), pump)
		r.expect(pump, offline(wire.Unbound, "hub"))
	})
}

func TestSleepingDeviceHoldsItsOwnLease(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.connect(pump)
		r.lease(l, pump, time.Hour)
		l.End(wire.Disconnected)
		r.expect(pump, online(""))

		r.unbind(r.connect(pump), pump)
		r.expect(pump, offline(wire.Unbound, ""))
	})
}

func TestLatestBindReplacesALease(t *testing.T) {
	withRig(t, func(r *rig) {
		r.lease(r.connect("hub-a"), pump, time.Hour)
		b := r.connect("hub-b")
		r.bind(b, pump)
		b.End(wire.ConnectionLost)
		r.expect(pump, online("hub-a"), online("hub-b"), offline(wire.HubLost, "hub-b"))
	})
}

func TestToolsBindBecomesALeaseOfDefaultTTL(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.lease(tool, "own-ttl", time.Hour)
		r.bind(tool, pump)
		time.Sleep(time.Minute)
		tool.End(wire.Disconnected)

		time.Sleep(r.cfg.DefaultTTL - 1)
		r.expect(pump, online(""))
		time.Sleep(time.Nanosecond)
		r.expect(pump, offline(wire.LeaseExpired, ""))
		r.expect("own-ttl", online(""))
	})
}

func TestLeaseKeepsItsRemainingTimeOverARestart(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		r.lease(hub, pump, 100*time.Second)
		time.Sleep(time.Second)
		hub.Heard(pump) // This gains too little to be saved before the stop.
		time.Sleep(60 * time.Second)
		r.expect(pump, online("hub"))

		r.restart()
		time.Sleep(40*time.Second - 1)
		r.expect(pump)
		time.Sleep(time.Nanosecond)
		r.expect(pump, offline(wire.LeaseExpired, "hub"))
	})
}

func TestLeaseKeepsItsRemainingTimeOverACrash(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		r.lease(hub, "early", 1000*time.Second)
		r.lease(hub, "renewed", 1000*time.Second)
		time.Sleep(700 * time.Second)
		hub.Heard("renewed")
		time.Sleep(time.Second)

		// A crash may move each end by a quarter of the ttl.
		r.crash()
		r.after(0, "hub", wire.Restart)
		r.after((299-250)*time.Second, "early", wire.Bound)
		r.after(500*time.Second, "early", wire.LeaseExpired)
		r.after(200*time.Second, "renewed", wire.Bound)
		r.after(500*time.Second, "renewed", wire.LeaseExpired)
	})
}

func TestLeaseEndsOnABoxThatKeepsCrashing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.lease(r.connect("hub"), pump, 100*time.Second)
		for range 15 {
			time.Sleep(10 * time.Second)
			r.crash()
		}
		r.after(0, pump, wire.LeaseExpired)
	})
}

func TestLeaseWithoutARecordGetsOneAfterACrash(t *testing.T) {
	withRig(t, func(r *rig) {
		r.lease(r.connect("hub"), pump, time.Hour)
		r.crash()
		r.expect(pump)
		r.answer(pump, Recheck, online("hub"), says(true))
		r.expect(pump, online("hub"))
	}, withService)
}

func TestRuleTTLFollowsASleeper(t *testing.T) {
	withRig(t, func(r *rig) {
		for range 3 {
			l := r.connect(pump)
			l.Heard(pump)
			l.End(wire.Disconnected)
			r.after(59*time.Minute, pump, wire.Bound)
		}
		r.after(time.Minute, pump, wire.LeaseExpired)

		// Staying connected is not enough, and speaking again is.
		l := r.connect(pump)
		r.after(time.Hour, pump, wire.LeaseExpired)
		l.Heard(pump)
		r.after(0, pump, wire.Bound)
		r.after(time.Hour, pump, wire.LeaseExpired)
		r.unbind(l, pump)
		l.Heard(pump)
		r.after(0, pump, wire.LeaseExpired)
	}, withRule(Rule{Devices: matching("*"), TTL: time.Hour}))
}

func TestHubRevivesAnExpiredLeaseAfterARestart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.bind(r.connect("hub"), pump)
		r.after(time.Hour, pump, wire.LeaseExpired)
		r.restart()
		r.connect("stranger").Heard(pump)
		r.after(0, pump, wire.LeaseExpired)
		r.connect("hub").Heard(pump)
		r.after(0, pump, wire.Bound)
	}, withRule(Rule{Devices: matching(pump), TTL: time.Hour}))
}
