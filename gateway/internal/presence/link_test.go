package presence

import (
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

func TestFenceLeavesTheHeldDevicesToEnd(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		r.bind(hub, "valve")
		hub.Fence(wire.Unbound)
		r.expectError(hub.Bind("late", wire.Bind{}), ErrLinkEnded)
		r.expect("hub", online(""), offline(wire.Unbound, ""))
		r.expect("valve", online("hub"))

		hub.End(wire.Kicked)
		r.expect("hub")
		r.expect("valve", offline(wire.HubLost, "hub"))
	})
}

func TestLinkThatIsAttachedLateIsStillTheOlder(t *testing.T) {
	withRig(t, func(r *rig) {
		// Firmware that picks a new client id for each attempt has two links as one device.
		_, err := r.engine.Attach(Peer{ID: "plug", Order: 2})
		r.must(err)
		abandoned, err := r.engine.Attach(Peer{ID: "plug", Order: 1})
		r.must(err)
		abandoned.End(wire.ConnectionLost)
		r.expect("plug", online(""))
		r.expectDevices("plug")
	})
}

func TestEndOfAnOlderLinkNeverUndoesANewerOnesBindings(t *testing.T) {
	withRig(t, func(r *rig) {
		older := r.connect("hub")
		newer, err := r.engine.Attach(Peer{ID: "hub"})
		r.must(err)
		r.bind(older, "held")
		r.lease(older, "leased", time.Hour)
		r.bind(newer, "held")
		r.lease(newer, "leased", time.Hour)

		// The older link may speak for a while yet.
		r.bind(older, "hub")
		r.unbind(older, "hub", "held", "leased")
		older.End(wire.ConnectionLost)
		r.expectError(older.Bind("late", wire.Bind{}), ErrLinkEnded)
		r.expectError(older.Unbind("held"), ErrLinkEnded)
		r.expect("hub", online(""))
		r.expectEach([]string{"held", "leased"}, online("hub"))
		r.expectDevices("hub", "held", "leased")

		newer.End(wire.Disconnected)
		r.expect("hub", offline(wire.Disconnected, ""))
		r.expect("held", offline(wire.HubLost, "hub"))
	})
}

func TestDeviceUnbindsAndBindsItself(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.connect(pump)
		r.expect(pump, online(""))
		r.unbind(l, pump)
		r.expect(pump, offline(wire.Unbound, ""))
		r.bind(l, pump)
		r.expect(pump, online(""))

		// Its own bind is a direct binding, so it passes to the next link.
		r.connect(pump).End(wire.ConnectionLost)
		r.expect(pump, offline(wire.ConnectionLost, ""))
	})
}

func TestDeviceIsBoundWhileEitherBindingLasts(t *testing.T) {
	withRig(t, func(r *rig) {
		hub, direct := r.connect("hub"), r.connect(pump)
		r.bind(hub, pump)
		r.unbind(hub, pump)
		r.expect(pump, online(""), online("hub"), online(""))

		r.bind(hub, pump)
		direct.End(wire.Disconnected)
		r.expect(pump, online("hub"))
		r.unbind(hub, pump)
		r.expect(pump, offline(wire.Unbound, "hub"))
	})
}

func TestCleanDisconnectOfAHubIsHubLost(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		r.bind(hub, pump)
		hub.End(wire.Disconnected)
		r.expect(pump, online("hub"), offline(wire.HubLost, "hub"))
	})
}

func TestStaleUnbindIsIgnoredAndCounted(t *testing.T) {
	withRig(t, func(r *rig) {
		a, b := r.connect("hub-a"), r.connect("hub-b")
		r.bind(a, "moved")
		r.bind(b, "moved")
		r.lease(b, "leased", time.Hour)
		r.connect("direct")

		r.unbind(a, "moved", "leased", "direct")
		r.expect("moved", online("hub-a"), online("hub-b"))
		r.expect("leased", online("hub-b"))
		r.expect("direct", online(""))
		equal(r, "stale unbinds", r.engine.Stats().StaleUnbinds, 3)
	})
}

func TestUnbindOfAnUnknownDeviceCreatesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.unbind(r.connect("hub"), "ghost-1")
		r.unbind(r.tool(), "ghost-2")
		r.expectDevices("hub")
	})
}

func TestRepeatedBindsWriteNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		repeat := func() {
			r.bind(hub, "hub")
			r.bindWith(hub, "held", numbered(1))
			r.must(hub.Bind("leased", wire.Bind{TTL: time.Hour, Attributes: numbered(1), SetAttributes: true}))
			hub.Heard("leased")
			time.Sleep(time.Second)
		}
		repeat()
		r.expect("hub", online(""))
		r.expectEach([]string{"held", "leased"}, with(online("hub"), numbered(1)))
		writes, evaluations := r.store.writes, r.engine.Stats().Pool.Completed

		for range 50 {
			repeat()
		}
		r.expectEach([]string{"hub", "held", "leased"})
		equal(r, "writes", r.store.writes, writes)
		equal(r, "evaluations", r.engine.Stats().Pool.Completed, evaluations)
	})
}

func TestNewDevicePastMaxDevicesIsRefused(t *testing.T) {
	withRig(t, func(r *rig) {
		full := LimitError{SettingMaxDevices, 2}
		hub := r.connect("hub")
		r.bind(hub, pump)
		r.expectLimit(hub.Bind("extra", wire.Bind{}), full)
		_, err := r.engine.Attach(Peer{ID: "extra"})
		r.expectLimit(err, full)

		// A record counts whether or not it is bound, and known devices and tools go on.
		r.unbind(hub, pump)
		r.expect(pump, online("hub"), offline(wire.Unbound, "hub"))
		r.expectLimit(r.tool().Bind("extra", wire.Bind{}), full)
		r.connect(pump).End(wire.Disconnected)
		r.expect(pump, online(""), offline(wire.Disconnected, ""))
		r.expectDevices("hub", pump)

		r.must(r.engine.Forget(pump))
		r.bind(hub, "extra")
		r.expect("extra", online("hub"))
	}, func(cfg *Config) { cfg.MaxDevices = 2 })
}

func TestLostToolLeavesNoLease(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.bind(tool, pump)
		tool.End(wire.ConnectionLost)
		r.expect(pump, online(""), offline(wire.HubLost, ""))
		r.expectDevices(pump)
	})
}

func TestToolEndsExplicitBindingsButNotDirectOnes(t *testing.T) {
	withRig(t, func(r *rig) {
		hub, explicit := r.connect("hub"), []string{"held", "leased"}
		r.bind(hub, "held")
		r.lease(hub, "leased", time.Hour)
		r.unbind(r.tool(), "hub", "held", "leased")
		r.expectEach(explicit, online("hub"), offline(wire.Unbound, "hub"))
		r.expect("hub", online(""))

		// The hub no longer holds them, so its end is not theirs.
		hub.End(wire.ConnectionLost)
		r.expect("hub", offline(wire.ConnectionLost, ""))
		r.expectEach(explicit)
	})
}

func TestReconnectsMakeNoRecord(t *testing.T) {
	withRig(t, func(r *rig) {
		ids := names("pump-", 20)
		current := make([]*Link, len(ids))
		var wg sync.WaitGroup
		for i, id := range ids {
			current[i] = r.connect(id)
			wg.Go(func() {
				for range 100 {
					older := current[i]
					current[i], _ = r.engine.Attach(Peer{ID: id})
					// The takeover and the connection's own end race with each other.
					wg.Go(func() { older.End(wire.ConnectionLost) })
					older.End(wire.Kicked)
				}
			})
		}
		wg.Wait()
		r.expectEach(ids, online(""))
		for _, l := range current {
			l.End(wire.Disconnected)
		}
		r.expectEach(ids, offline(wire.Disconnected, ""))
	})
}

func TestRapidConnectsAndDropsEndOnline(t *testing.T) {
	withRig(t, func(r *rig) {
		const drops = 50
		ids := names("pump-", 10)
		for range drops {
			for _, id := range ids {
				r.connect(id).End(wire.ConnectionLost)
			}
		}
		for _, id := range ids {
			r.connect(id)
		}
		cycles := slices.Repeat([]Status{online(""), offline(wire.ConnectionLost, "")}, drops)
		r.expectEach(ids, append(cycles, online(""))...)
	})
}

func TestTakeoverEndsWhatTheOldLinkHeldForOthers(t *testing.T) {
	withRig(t, func(r *rig) {
		old := r.connect("hub")
		r.bind(old, "held")
		r.lease(old, "leased", time.Hour)

		hub := r.connect("hub")
		r.expect("held", online("hub"), offline(wire.HubLost, "hub"))
		r.expect("hub", online(""))
		r.expect("leased", online("hub"))

		r.bind(hub, "held")
		r.expect("held", online("hub"))
	})
}

func TestHubThatReconnectsAndRebindsKeepsItsDevices(t *testing.T) {
	withRig(t, func(r *rig) {
		ids := names("pump-", 50)
		for n := range 40 {
			hub := r.connect("hub")
			for _, id := range ids {
				r.bindWith(hub, id, numbered(n))
			}
		}
		r.expectEachNow(ids, with(online("hub"), numbered(39)))
	})
}

func TestChildrenGoWithTheirParent(t *testing.T) {
	withRig(t, func(r *rig) {
		hub, other := r.connect("hub"), r.connect("other")
		r.bind(hub, "a", "a/1", "b", "b/1")
		r.bind(other, "a/2")

		hub.DropChildren("a", "a/")
		r.expect("a/1", online("hub"), offline(wire.HubLost, "hub"))
		r.expect("a/2", online("other"))
		other.DropChildren("b", "b/")
		r.expectEach([]string{"a", "b", "b/1"}, online("hub"))

		r.tool().DropChildren("b", "b/")
		r.expect("b/1", offline(wire.HubLost, "hub"))
	})
}

func (r *rig) handles(ids ...string) (handles []Handle) {
	r.t.Helper()
	for _, id := range ids {
		details, known := r.engine.Inspect(id)
		equal(r, "known", known, true)
		handles = append(handles, details.Handle)
	}
	return handles
}

func TestResumeBringsBackOnlyWhatWentWithTheHub(t *testing.T) {
	withRig(t, func(r *rig) {
		time.Sleep(time.Second) // A device heard at time zero would count as never heard.
		hub, other := r.connect("hub"), r.connect("other")
		r.bind(hub, "lost", "quiet", "unbound", "forgotten")
		r.bind(other, "foreign")
		handles := r.handles("lost", "quiet", "unbound", "forgotten", "foreign")
		r.unbind(hub, "unbound")
		hub.End(wire.ConnectionLost)
		other.End(wire.ConnectionLost)
		r.must(r.engine.Forget("forgotten"))
		time.Sleep(time.Minute)

		r.connect("hub").Resume(handles)
		r.expectNow("lost", online("hub"))
		r.expectNow("quiet", boundBut(wire.Silent, "hub"))
		r.expectNow("unbound", offline(wire.Unbound, "hub"))
		r.expectNow("foreign", offline(wire.HubLost, "other"))
		r.expectDevices("hub", "other", "lost", "quiet", "unbound", "foreign")
	}, withRule(Rule{Devices: matching("quiet"), Strategy: Heartbeat, Timeout: time.Minute}))
}
