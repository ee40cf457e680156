package presence

import (
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

func TestStopAndStart(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		r.bindWith(hub, "held", numbered(1))
		r.lease(hub, "leased", time.Hour)
		r.connect("gone").End(wire.Disconnected)
		r.settle()

		r.stop()
		r.expect("hub", online(""), offline(wire.Shutdown, ""))
		r.expect("held", with(online("hub"), numbered(1)), with(offline(wire.Shutdown, "hub"), numbered(1)))
		r.expect("leased", online("hub"))
		r.expect("gone", online(""), offline(wire.Disconnected, ""))
		r.restart()
		r.expectEach([]string{"hub", "held", "leased", "gone"})

		// The attributes and the lease's owner have lasted.
		hub = r.connect("hub")
		r.bind(hub, "held")
		r.expect("held", with(online("hub"), numbered(1)))
		r.unbind(r.connect("other"), "leased")
		r.expect("leased")
		r.unbind(hub, "leased")
		r.expect("leased", offline(wire.Unbound, "hub"))
	})
}

func TestCloseSavesTheEventsThatStillWait(t *testing.T) {
	withRig(t, func(r *rig) {
		r.connect(pump) // Its evaluation holds up the only worker.
		hub := r.connect("hub")
		r.bind(hub, "held", "unbound")
		r.unbind(hub, "unbound")
		r.lease(hub, "leased", time.Hour)

		r.stop()
		r.expectEach([]string{pump, "hub"}, offline(wire.Shutdown, ""))
		r.expect("held", offline(wire.Shutdown, "hub"))
		r.expect("unbound", offline(wire.Unbound, "hub"))
		r.expect("leased", online("hub"))
	}, withService, withOneWorker)
}

func TestReloadWithABadPoolChangesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		bad := r.cfg
		bad.Pool.MinWorkers, bad.MaxDevices = 0, 0
		if r.engine.ApplyConfig(bad) == nil {
			r.t.Fatalf("a pool without workers was accepted")
		}
		r.connect(pump)
		r.expect(pump, online(""))
	})
}

func TestForgetIsRefusedWhileBoundOrUnknown(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		r.bind(hub, "held")
		r.lease(hub, "leased", time.Hour)
		r.connect("in-grace").End(wire.ConnectionLost)
		bound := []string{"hub", "held", "leased", "in-grace"}
		for _, id := range bound {
			r.expectError(r.engine.Forget(id), ErrBound)
		}
		r.expectError(r.engine.Forget("ghost"), ErrUnknownDevice)
		r.expectDevices(bound...)
	}, withGrace)
}

func TestForgottenDeviceIsGoneForGood(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.bindWith(tool, pump, numbered(1))
		r.unbind(tool, pump)
		r.expectNow(pump, with(offline(wire.Unbound, ""), numbered(1)))

		r.must(r.engine.Forget(pump))
		r.expectError(r.engine.Forget(pump), ErrUnknownDevice)
		r.expectDevices()
		r.restart()
		r.expectDevices()
		r.connect(pump)
		r.expect(pump, online(""))
	})
}

func TestForgetIsNotUndoneByAnEarlierEvaluation(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.bind(tool, pump)
		r.answer(pump, Bind, online(""), says(true))
		r.unbind(tool, pump)

		r.must(r.engine.Forget(pump))
		r.answer(pump, Unbind, offline(wire.Unbound, ""), says(false))
		r.expect(pump, online(""))
		r.expectDevices()
	}, withService)
}

func TestLinkFollowsItsDeviceThroughAForget(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.connect(pump)
		r.unbind(l, pump)
		r.must(r.engine.Forget(pump))
		l.Active()
		r.expectDevices()

		r.bind(r.tool(), pump)
		r.after(time.Minute, pump, wire.Silent)
		l.Active()
		r.after(0, pump, wire.Bound)
	}, withRule(Rule{Devices: matching(pump), Strategy: Heartbeat, Timeout: time.Minute}))
}

func TestForgetIfUnchangedSinceSparesWhatHasChanged(t *testing.T) {
	withRig(t, func(r *rig) {
		r.service.release()
		tool := r.tool()
		r.bind(tool, "gone", "bound", "recent", pump)
		r.unbind(tool, "gone", pump)
		time.Sleep(time.Minute)
		since := r.clock().Now()
		time.Sleep(time.Minute)
		r.unbind(tool, "recent")

		// The pump's record is old, but its latest events wait for the service.
		r.service.stall()
		r.bind(tool, pump)
		r.unbind(tool, pump)
		r.settle()
		for _, id := range []string{"gone", "bound", "recent", pump, "ghost"} {
			equal(r, "forgot "+id, r.engine.ForgetIfUnchangedSince(id, since), id == "gone")
		}
		r.expectDevices("bound", "recent", pump)
	}, withService)
}
