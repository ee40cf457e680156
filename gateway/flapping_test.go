package gateway

import (
	"testing"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/wire"
)

// drop has device d connect and lose its connection n times, each after a gap.
func (r *rig) drop(n int, gap time.Duration) {
	for range n {
		time.Sleep(gap)
		r.connect("d").Detach(broker.Lost)
	}
}

func (r *rig) flapsAfter(wait time.Duration, want bool) {
	r.t.Helper()
	time.Sleep(wait)
	if got, _ := r.record("d"); got.Flapping != want {
		r.t.Fatalf("%v later the record is %s, want flapping %v", wait, got.AppendJSON(nil), want)
	}
}

func TestFlappingLastsFromTheSixthLossToAQuietWindow(t *testing.T) {
	inBubble(t, func(r *rig) {
		for range 2 { // the count starts afresh
			r.drop(5, time.Second)
			r.flapsAfter(0, false)
			r.drop(1, time.Second)
			r.flapsAfter(0, true)
			r.drop(3, time.Minute-1)
			r.flapsAfter(time.Minute-1, true)
			r.flapsAfter(1, false)
		}
	})
}

func TestFlapWindowSlides(t *testing.T) {
	inBubble(t, func(r *rig) {
		for range 20 {
			r.drop(1, 12*time.Second)
			r.flapsAfter(0, false)
		}
		r.drop(1, 12*time.Second-1)
		r.flapsAfter(0, true)
	})
}

func TestFlappingUnderGraceLeavesTheDeviceReporting(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.connect("d")
		first := r.after(0, "d", wire.Bound)
		r.drop(6, time.Second)
		r.flapsAfter(0, true)
		r.connect("d")
		r.flapsAfter(time.Minute-1, true)
		if got := r.after(1, "d", wire.Bound); got.Flapping || !got.Since.Equal(first.Since) {
			r.t.Fatalf("the record went from %+v to %+v", first, got)
		}
	}, Rule{Match: "*", OfflineGrace: 10 * time.Second})
}

func TestSleeperDoesNotFlap(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.drop(20, time.Second)
		r.flapsAfter(0, false)
	}, Rule{Match: "*", TTL: time.Hour})
}

func TestFlappingNeedsAQuietWindowAfterARestart(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.drop(6, time.Second)
		r.flapsAfter(0, true)
		r.restart(time.Hour)
		r.drop(1, 50*time.Second)
		r.flapsAfter(time.Minute-1, true)
		r.flapsAfter(1, false)
	})
}

func TestDuplicateIDIsThreeTakeoversInAWindow(t *testing.T) {
	inBubble(t, func(r *rig) {
		takeOver := func(n int, gap time.Duration, want uint64) {
			r.t.Helper()
			for range n {
				time.Sleep(gap)
				r.connect("d")
			}
			r.fleet.mu.Lock()
			defer r.fleet.mu.Unlock()
			if got := r.fleet.duplicateIDs; got != want {
				r.t.Fatalf("%d duplicate ids reported, want %d", got, want)
			}
		}
		takeOver(10, 30*time.Second, 0)
		takeOver(1, 30*time.Second-1, 1)
		takeOver(100, 25*time.Second, 1)
		r.flapsAfter(0, false)
		time.Sleep(time.Minute)
		takeOver(2, time.Second, 1)
		takeOver(1, time.Second, 2)
	})
}
