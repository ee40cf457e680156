package presence

import (
	"maps"
	"slices"
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

// takesLock reports whether a call takes the engine's lock.
func (r *rig) takesLock(call func()) bool {
	unlocked := false
	r.atNextUnlock(func() { unlocked = true })
	call()
	return unlocked
}

func TestPlainSignOfLifeDoesNotTakeTheLock(t *testing.T) {
	withRig(t, func(r *rig) {
		expect := func(l *Link, want bool) {
			r.t.Helper()
			equal(r, "Active of "+l.PeerID()+" takes the lock", r.takesLock(l.Active), want)
			equal(r, "Heard of "+l.PeerID()+" takes the lock", r.takesLock(func() { l.Heard(l.PeerID()) }), want)
		}
		l := r.connect(pump)
		time.Sleep(time.Second)
		expect(l, false)
		details, _ := r.engine.Inspect(pump)
		equal(r, "time heard", details.Heard, time.Second)

		r.lease(l, pump, time.Minute)
		expect(l, true)
		time.Sleep(time.Minute)
		expect(l, false)
		r.unbind(l, pump)
		expect(l, false)

		expect(r.connect("beating"), true)
		equal(r, "Active of a tool takes the lock", r.takesLock(r.tool().Active), false)
	}, withRule(Rule{Devices: matching("beating"), Strategy: Heartbeat, Timeout: time.Minute}))
}

func TestNothingIsLoggedUnderTheLock(t *testing.T) {
	withRig(t, func(r *rig) {
		// With one worker and one step at a time, only the writer can hold the lock.
		underLock := map[string]bool{}
		r.log.onMessage = func(message string) {
			free := r.engine.mu.mu.TryLock()
			if free {
				r.engine.mu.mu.Unlock()
			}
			underLock[message] = underLock[message] || !free
		}
		r.bind(r.tool(), names("pump-", 12)...)
		r.answer("pump-0", Bind, online(""), fails(errService))
		r.answer("pump-1", Bind, online(""), func() (bool, error) { panic("a bug") })
		r.service.release()
		r.settle()

		want := map[string]bool{
			"pool started rejecting; devices read as overloaded until there is room": false,
			"pool has room again":    false,
			"http strategy failed":   false,
			"an evaluation panicked": false,
		}
		if !maps.Equal(underLock, want) {
			r.t.Fatalf("whether each message was logged under the lock: got %v, want %v", underLock, want)
		}
	}, withService, withOneWorker)
}

// bindCrowd has a link bind more devices than fit in two batches.
func (r *rig) bindCrowd(l *Link) []string {
	r.t.Helper()
	ids := names("pump-", 2*batchSize+100)
	r.bind(l, ids...)
	r.settle()
	for _, id := range ids {
		equal(r, "records of "+id, len(r.store.takeUnread(id)), 1)
	}
	return ids
}

// betweenBatches runs work, and calls interrupt after the first batch of it. It tells
// interrupt which devices have been handled by then and which are left.
func (r *rig) betweenBatches(work func(), handled func(*device) bool, ids []string, interrupt func(done, left []string)) {
	r.t.Helper()
	r.atNextUnlock(func() {
		// If a check ends the test from here, the work's deferred Unlock needs the lock held.
		returned := false
		defer func() {
			if !returned {
				r.engine.mu.Lock()
			}
		}()
		var done, left []string
		r.engine.mu.Lock()
		for _, id := range ids {
			if handled(r.engine.fleet.devices.get(id)) {
				done = append(done, id)
			} else {
				left = append(left, id)
			}
		}
		r.engine.mu.Unlock()
		if len(done) == 0 || len(done) > batchSize {
			r.t.Fatalf("%d devices were handled before the lock was released", len(done))
		}
		interrupt(done, left)
		returned = true
	})
	work()
}

func isDropped(d *device) bool { return d.holder == nil }

// without returns ids less those of gone.
func without(ids []string, gone ...string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(gone, id) })
}

func TestHubEndsRightWithCallsBetweenItsBatches(t *testing.T) {
	withRig(t, func(r *rig) {
		hub, other, tool := r.connect("hub"), r.connect("other"), r.tool()
		ids := r.bindCrowd(hub)
		var rebound, forgotten, moved, unbound, leased string
		r.betweenBatches(func() { hub.End(wire.ConnectionLost) }, isDropped, ids, func(done, left []string) {
			rebound, forgotten, moved, unbound, leased = done[0], done[1], left[0], left[1], left[2]
			r.bind(other, rebound, moved)
			r.must(r.engine.Forget(forgotten))
			r.unbind(tool, unbound)
			r.lease(other, leased, time.Hour)
			r.expectError(hub.Bind("late", wire.Bind{}), ErrLinkEnded)
		})

		r.expectEach(without(ids, rebound, forgotten, moved, unbound, leased), offline(wire.HubLost, "hub"))
		r.expectNow(rebound, online("other"))
		r.expectEach([]string{moved, leased}, online("other"))
		r.expect(unbound, offline(wire.Unbound, "hub"))
		r.expectDevices(append(without(ids, forgotten), "hub", "other")...)
	})
}

func TestHubThatReturnsBetweenTheBatchesOfItsEndFindsItOver(t *testing.T) {
	withRig(t, func(r *rig) {
		old := r.connect("hub")
		ids := r.bindCrowd(old)
		var unbound, rebound string
		r.betweenBatches(func() { old.End(wire.ConnectionLost) }, isDropped, ids, func(_, left []string) {
			unbound, rebound = left[0], left[1]
			hub := r.connect("hub") // This ends the old link a second time.
			standing, _ := old.Standing(left[2])
			equal(r, "superseded", standing.Superseded, false)
			r.unbind(hub, unbound)
			r.bind(hub, rebound)
		})

		r.expect(unbound, offline(wire.Unbound, "hub"))
		time.Sleep(10 * time.Second)
		r.expect(rebound)
		r.expectEach(without(ids, unbound, rebound), offline(wire.HubLost, "hub"))
	}, withGrace)
}

func TestTakeoverBetweenBatchesLeavesAToolsLeases(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		ids := r.bindCrowd(tool)
		r.betweenBatches(func() { tool.End(wire.Disconnected) }, isDropped, ids, func(_, _ []string) { tool.End(wire.Kicked) })
		r.expectEach(ids)
		time.Sleep(r.cfg.DefaultTTL)
		r.expectEach(ids, offline(wire.LeaseExpired, ""))
	})
}

func TestCloseBetweenTheBatchesOfAHubsEndLeavesNothingBound(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		ids := r.bindCrowd(hub)
		var dropped, held []string
		r.betweenBatches(func() { hub.End(wire.ConnectionLost) }, isDropped, ids, func(done, left []string) {
			dropped, held = done, left
			r.stop()
		})
		r.expectEach(dropped, offline(wire.HubLost, "hub"))
		r.expectEach(held, offline(wire.Shutdown, "hub"))
	})
}

func withHeartbeat(timeout time.Duration) option {
	return func(cfg *Config) {
		cfg.Rules = []Rule{{Devices: matching("pump*"), Strategy: Heartbeat, Timeout: timeout}}
	}
}

func hasHeartbeat(d *device) bool { return d.rule().Strategy == Heartbeat }

func TestReloadIsRightWithCallsBetweenItsBatches(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		ids := r.bindCrowd(hub)
		time.Sleep(time.Minute)
		var heardAfter, heardBefore, forgotten string
		r.betweenBatches(func() { r.reload(withHeartbeat(time.Minute)) }, hasHeartbeat, ids, func(done, left []string) {
			heardAfter, heardBefore, forgotten = done[0], left[0], left[1]
			hub.Heard(heardAfter)
			hub.Heard(heardBefore)
			r.unbind(hub, forgotten)
			r.must(r.engine.Forget(forgotten))
			r.bind(hub, "pump-new")
		})

		heard, silent := []string{heardAfter, heardBefore, "pump-new"}, boundBut(wire.Silent, "hub")
		r.expectEach(without(ids, heardAfter, heardBefore, forgotten), silent)
		r.expectEachNow(heard, online("hub"))
		time.Sleep(time.Minute)
		r.expectEach(heard, silent)
		r.expectDevices(append(without(ids, forgotten), "hub", "pump-new")...)
	})
}

func TestReloadBetweenTheBatchesOfAnotherHasTheLastWord(t *testing.T) {
	withRig(t, func(r *rig) {
		ids := r.bindCrowd(r.connect("hub"))
		r.betweenBatches(func() { r.reload(withHeartbeat(time.Minute)) }, hasHeartbeat, ids, func(_, _ []string) {
			r.reload(withHeartbeat(time.Hour))
		})
		time.Sleep(time.Hour - 1)
		r.expectEach(ids)
		time.Sleep(time.Nanosecond)
		r.expectEach(ids, boundBut(wire.Silent, "hub"))
	})
}

func TestCloseBetweenTheBatchesOfAReloadHasTheLastWord(t *testing.T) {
	withRig(t, func(r *rig) {
		ids := r.bindCrowd(r.connect("hub"))
		time.Sleep(time.Minute)
		r.betweenBatches(func() { r.reload(withHeartbeat(time.Hour)) }, hasHeartbeat, ids, func(_, _ []string) { r.stop() })
		r.expectEach(ids, offline(wire.Shutdown, "hub"))
		for _, h := range r.handles(ids...) {
			equal(r, h.ID()+" is present", h.Present(), false)
		}
	})
}

func TestCloseRefusesTheCallsBetweenItsBatches(t *testing.T) {
	withRig(t, func(r *rig) {
		hub := r.connect("hub")
		ids := r.bindCrowd(hub)
		isSaved := func(d *device) bool { return d.loss == wire.Shutdown }
		r.betweenBatches(r.stop, isSaved, ids, func(done, left []string) {
			_, err := r.engine.Attach(Peer{ID: "late"})
			r.expectError(err, ErrStopped)
			r.expectError(hub.Bind(done[0], wire.Bind{}), ErrLinkEnded)
			r.expectError(hub.Unbind(left[0]), ErrLinkEnded)
			r.expectError(r.engine.Forget(done[0]), ErrStopped)
			r.expectError(r.engine.ApplyConfig(r.cfg), ErrStopped)
			hub.DropIf(func(string) bool { return true })
			hub.End(wire.ConnectionLost)
		})
		r.expectEach(ids, offline(wire.Shutdown, "hub"))
		r.expectNow("hub", offline(wire.Shutdown, ""))
	})
}
