package presence

import (
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

// withFlapping marks a device that loses its binding more than count times in a minute.
func withFlapping(count int) option { return func(cfg *Config) { cfg.FlapCount = count } }

func flapping(s Status) Status {
	s.Flapping = true
	return s
}

// drop has the pump connect and lose its link n times, each after a gap.
func (r *rig) drop(n int, gap time.Duration) {
	r.t.Helper()
	for range n {
		time.Sleep(gap)
		r.connect(pump).End(wire.ConnectionLost)
	}
}

func (r *rig) flapsAfter(wait time.Duration, want bool) {
	r.t.Helper()
	time.Sleep(wait)
	r.settle()
	if got, _ := r.store.record(pump); got.Flapping != want {
		r.t.Fatalf("%v later the record is %+v, want flapping %v", wait, got, want)
	}
}

func TestFlappingDeviceIsMarkedButNotBanned(t *testing.T) {
	withRig(t, func(r *rig) {
		lost := offline(wire.ConnectionLost, "")
		for _, want := range []Status{lost, lost, flapping(lost)} {
			r.drop(1, time.Second)
			r.expect(pump, online(""), want)
		}
		r.connect(pump)
		r.expect(pump, flapping(online("")))

		r.restart()
		r.expect(pump, flapping(offline(wire.Shutdown, "")))
	}, withFlapping(2))
}

func TestFlappingLastsFromTheSixthLossToAQuietWindow(t *testing.T) {
	withRig(t, func(r *rig) {
		for range 2 { // The second round shows that the count starts afresh.
			r.drop(5, time.Second)
			r.flapsAfter(0, false)
			r.drop(1, time.Second)
			r.flapsAfter(0, true)
			r.drop(3, time.Minute-1)
			r.flapsAfter(time.Minute-1, true)
			r.flapsAfter(1, false)
		}
	}, withFlapping(5))
}

func TestUnbindsCountTowardsFlapping(t *testing.T) {
	withRig(t, func(r *rig) {
		hub, unbound := r.connect("hub"), offline(wire.Unbound, "hub")
		for _, want := range []Status{unbound, flapping(unbound)} {
			r.bind(hub, pump)
			r.unbind(hub, pump)
			r.expect(pump, online("hub"), want)
		}
		time.Sleep(time.Minute + 1)
		r.expect(pump, unbound)
	}, withFlapping(1))
}

func TestFlapWindowSlides(t *testing.T) {
	withRig(t, func(r *rig) {
		for range 20 {
			r.drop(1, 12*time.Second)
			r.flapsAfter(0, false)
		}
		r.drop(1, 12*time.Second-1)
		r.flapsAfter(0, true)
	}, withFlapping(5))
}

func TestFlappingUnderGraceLeavesTheDeviceReporting(t *testing.T) {
	withRig(t, func(r *rig) {
		r.connect(pump)
		r.drop(6, time.Second)
		r.expect(pump, online(""), flapping(online("")))
		r.connect(pump)
		time.Sleep(time.Minute - 1)
		r.expect(pump)
		time.Sleep(time.Nanosecond)
		r.expect(pump, online(""))
	}, withFlapping(5), withGrace)
}

func TestTakeoversAreNotFlapping(t *testing.T) {
	withRig(t, func(r *rig) {
		for range 20 {
			r.connect(pump)
		}
		r.expect(pump, online(""))
	}, withFlapping(2))
}

func TestSleeperDoesNotFlap(t *testing.T) {
	withRig(t, func(r *rig) {
		r.drop(20, time.Second)
		r.expect(pump, online(""))
	}, withFlapping(5), withRule(Rule{Devices: matching("*"), TTL: time.Hour}))
}

func TestFlappingNeedsAQuietWindowAfterARestart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.drop(6, time.Second)
		r.flapsAfter(0, true)
		r.restart()
		r.drop(1, 50*time.Second)
		r.flapsAfter(time.Minute-1, true)
		r.flapsAfter(1, false)
	}, withFlapping(5))
}
