package presence

import (
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

var withGrace = withRule(Rule{Devices: matching("*"), OfflineGrace: 10 * time.Second})

func TestDeadlinesCountOnlyTheTimeOnTheRunClock(t *testing.T) {
	withRig(t, func(r *rig) {
		r.lease(r.connect("hub"), pump, 10*time.Second)
		r.expect("hub", online(""))
		r.expect(pump, online("hub"))

		// Neither the time while stopped counts, nor the time until the clock is started.
		r.stop()
		r.store.flush()
		time.Sleep(time.Hour)
		r.open()
		time.Sleep(time.Minute + time.Second)
		r.clock().Start()

		time.Sleep(10*time.Second - 1)
		r.expectEach([]string{"hub", pump})
		time.Sleep(time.Nanosecond)
		r.expect("hub", offline(wire.Shutdown, ""))
		r.expect(pump, offline(wire.LeaseExpired, "hub"))
	}, withGrace)
}

func TestHeartbeat(t *testing.T) {
	withRig(t, func(r *rig) {
		hub, stranger := r.connect("hub"), r.connect("stranger")
		r.bind(hub, pump)
		r.after(59*time.Second, pump, wire.Bound)
		hub.Heard(pump)
		r.after(59*time.Second, pump, wire.Bound)

		// Neither its hub's own traffic nor a command to it is a sign of life.
		hub.Heard("hub")
		stranger.Heard(pump)
		time.Sleep(time.Second)
		r.expect(pump, online("hub"), boundBut(wire.Silent, "hub"))
		hub.Heard(pump)
		r.after(0, pump, wire.Bound)
		r.after(time.Minute, pump, wire.Silent)
	}, withRule(Rule{Devices: matching(pump), Strategy: Heartbeat, Timeout: time.Minute}))
}

func TestNewHeartbeatCountsFromTheLastSignOfLife(t *testing.T) {
	withRig(t, func(r *rig) {
		r.connect("quiet")
		l := r.connect(pump)
		time.Sleep(time.Hour)
		l.Active()
		time.Sleep(10 * time.Second)

		r.reload(withRule(Rule{Devices: matching("*"), Strategy: Heartbeat, Timeout: time.Minute}))
		r.after(0, "quiet", wire.Silent)
		r.after(50*time.Second-1, pump, wire.Bound)
		r.after(1, pump, wire.Silent)
		l.Active()
		r.after(0, pump, wire.Bound)
	})
}

func TestGraceHidesAShortDropAndKeepsTheReasonOfALongOne(t *testing.T) {
	withRig(t, func(r *rig) {
		r.connect(pump).End(wire.ConnectionLost)
		time.Sleep(time.Second)
		l := r.connect(pump)
		time.Sleep(time.Minute)
		r.expect(pump, online(""))

		l.End(wire.KeepaliveTimeout)
		r.after(10*time.Second-1, pump, wire.Bound)
		r.after(1, pump, wire.KeepaliveTimeout)
	}, withGrace)
}

func TestGraceHidesNoUnbindAndNoSilence(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		r.bind(hub, "a", "b")
		hub.End(wire.ConnectionLost)
		r.unbind(r.connect("hub"), "a")
		r.after(0, "a", wire.Unbound)
		r.after(time.Minute, "b", wire.Silent)
		r.after(time.Hour, "b", wire.HubLost)
	}, withRule(Rule{Devices: matching("?"), Strategy: Heartbeat, Timeout: time.Minute, OfflineGrace: time.Hour}))
}

func TestGraceRunsAgainFromAStart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.connect("connected")
		r.connect("dropped").End(wire.ConnectionLost)
		time.Sleep(9 * time.Second)
		r.restart()
		r.after(9*time.Second, "dropped", wire.Bound)
		r.after(0, "connected", wire.Bound)
		r.after(time.Second, "dropped", wire.ConnectionLost)
		r.after(0, "connected", wire.Shutdown)

		r.connect("connected")
		r.crash()
		r.after(9*time.Second, "connected", wire.Bound)
		r.after(time.Second, "connected", wire.Restart)
	}, withGrace)
}
