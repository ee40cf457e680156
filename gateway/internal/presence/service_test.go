package presence

import (
	"errors"
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

var errService = errors.New("the service is out of order")

func TestOneDevicesEventsAreEvaluatedOneAtATimeAndInOrder(t *testing.T) {
	withRig(t, func(r *rig) {
		const events = 20
		tool := r.tool()
		for n := range events {
			r.bindWith(tool, pump, numbered(n))
		}
		r.expectPool(pool{Workers: r.cfg.Pool.MinWorkers, Running: 1, Blocked: events - 1})

		for n := range events {
			r.answer(pump, Bind, with(online(""), numbered(n)), says(true))
			r.expect(pump, with(online(""), numbered(n)))
		}
	}, withService)
}

func TestServiceIsToldOfEachEvent(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		bound, unbound := with(online("hub"), numbered(1)), with(offline(wire.Unbound, "hub"), numbered(1))
		r.bindWith(hub, "pump/1", numbered(1))

		// The device has no record until the answer, and others do not wait for it.
		r.connect("bystander")
		r.expect("bystander", online(""))
		r.expect("pump/1")
		r.answer("pump/1", Bind, bound, says(true))
		r.expect("pump/1", bound)

		r.unbind(hub, "pump/1")
		r.answer("pump/1", Unbind, unbound, says(false))
		r.expect("pump/1", unbound)

		direct := r.connect("pump-2")
		r.answer("pump-2", Bind, online(""), says(true))
		r.expect("pump-2", online(""))
		direct.End(wire.ConnectionLost)
		r.answer("pump-2", Unbind, offline(wire.ConnectionLost, ""), says(false))
		r.expect("pump-2", offline(wire.ConnectionLost, ""))
	}, withService)
}

func TestServiceOverrulesTheBinding(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.bind(tool, pump)
		r.answer(pump, Bind, online(""), says(false))
		r.expect(pump, boundBut(wire.Strategy, ""))

		// A repeated bind is evaluated, since the device is not reporting.
		r.bind(tool, pump)
		r.answer(pump, Bind, online(""), says(true))
		r.expect(pump, online(""))

		r.unbind(tool, pump)
		r.answer(pump, Unbind, offline(wire.Unbound, ""), says(true))
		r.expect(pump, Status{Reporting: true, Reason: wire.Strategy})
	}, withService)
}

func TestFailedServiceIsAskedAgainAfterLongerAndLongerWaits(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.connect(pump)
		kind := Bind
		for _, seconds := range []int{1, 2, 4, 8, 16, 32, 60, 60} {
			r.answer(pump, kind, online(""), fails(errService))
			r.expectNow(pump, boundBut(wire.StrategyError, ""))
			time.Sleep(time.Duration(seconds)*time.Second - 1)
			equal(r, "queries before the wait is over", r.service.waiting(), 0)
			time.Sleep(time.Nanosecond)
			kind = Recheck
		}
		r.answer(pump, Recheck, online(""), says(true))
		r.expect(pump, online(""))

		// After an answer the waits begin afresh.
		r.unbind(l, pump)
		r.answer(pump, Unbind, offline(wire.Unbound, ""), fails(errService))
		time.Sleep(time.Second)
		r.answer(pump, Recheck, offline(wire.Unbound, ""), says(false))
		r.expect(pump, offline(wire.StrategyError, ""), offline(wire.Unbound, ""))
	}, withService)
}

func TestPanicOfTheServiceIsAStrategyErrorAndHoldsUpNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.bindWith(tool, pump, sized(1, 600))
		r.answer(pump, Bind, with(online(""), sized(1, 600)), func() (bool, error) { panic("a bug") })
		r.expect(pump, with(boundBut(wire.StrategyError, ""), sized(1, 600)))

		// The first attributes must no longer count as waiting in the pool.
		r.service.release()
		r.bindWith(tool, pump, sized(2, 600))
		r.expect(pump, with(online(""), sized(2, 600)))
	}, withService, withAttributeBytes(1000))
}

func TestFirstMatchingRuleApplies(t *testing.T) {
	withRig(t, func(r *rig) {
		// The service holds its answers, so a record shows that it was not asked.
		r.connect("pump/a-local")
		r.expect("pump/a-local", online(""))
		r.connect("pump/a")
		r.answer("pump/a", Bind, online(""), says(true))
	}, withRule(Rule{Devices: matching("pump*-local"), Strategy: AlwaysOn}), withService)
}

func TestCloseCancelsEvaluations(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.connect(pump)
		r.answer(pump, Bind, online(""), says(true))
		r.bindWith(l, pump, numbered(1))
		equal(r, "queries", r.service.waiting(), 1)

		r.stop()
		r.expect(pump, online(""), with(offline(wire.Shutdown, ""), numbered(1)))
	}, withService)
}

func TestStartEvaluatesLeasesAfresh(t *testing.T) {
	withRig(t, func(r *rig) {
		r.lease(r.tool(), pump, time.Hour)
		r.answer(pump, Bind, online(""), says(true))

		r.restart()
		r.expect(pump, online(""))
		r.answer(pump, Recheck, online(""), says(false))
		r.expect(pump, boundBut(wire.Strategy, ""))
	}, withService)
}

func TestStartRetriesStrategyErrors(t *testing.T) {
	withRig(t, func(r *rig) {
		gone := offline(wire.Disconnected, "")
		r.connect(pump).End(wire.Disconnected)
		r.answer(pump, Bind, online(""), says(true))
		r.answer(pump, Unbind, gone, fails(errService))
		r.expect(pump, online(""), offline(wire.StrategyError, ""))

		r.restart()
		r.answer(pump, Recheck, gone, says(false))
		r.expect(pump, gone)
	}, withService)
}
