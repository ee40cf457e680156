package presence

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/internal/wire"
	"example.com/rollcall/ordering"
)

const idleTimeout = 10 * time.Second

// withSmallPool turns off growth by age and retries, so that every step is exact.
func withSmallPool(cfg *Config) {
	cfg.Pool = ordering.Config{MinWorkers: 1, MaxWorkers: 3, MaxQueued: 2, MaxBlocked: 3, MaxBlockedPerKey: 2, IdleTimeout: idleTimeout}
	cfg.RetryRejectedAfter = 0
}

func withRetries(cfg *Config) { cfg.RetryRejectedAfter = time.Second }

func withOneWorker(cfg *Config) {
	cfg.Pool.MinWorkers, cfg.Pool.MaxWorkers, cfg.Pool.MaxQueued = 1, 1, 10
}

func withAttributeBytes(limit int) option {
	return func(cfg *Config) { cfg.MaxAttributeBytes = limit }
}

// overloaded is the status of a bound device whose event was rejected.
var overloaded = boundBut(wire.Overloaded, "")

type pool struct{ Workers, Running, Ready, Blocked int }

func (r *rig) expectPool(want pool) {
	r.t.Helper()
	r.settle()
	p := r.engine.Stats().Pool
	equal(r, "pool", pool{p.Workers, p.Running, p.Ready, p.Blocked}, want)
}

// fillQueue takes a small pool to MaxWorkers and MaxQueued, with pump-1 to pump-3
// running and pump-4 and pump-5 ready.
func (r *rig) fillQueue(tool *Link) {
	r.t.Helper()
	for i, want := range []pool{
		{Workers: 1, Running: 1},
		{Workers: 1, Running: 1, Ready: 1},
		{Workers: 1, Running: 1, Ready: 2},
		{Workers: 2, Running: 2, Ready: 2},
		{Workers: 3, Running: 3, Ready: 2},
	} {
		r.bind(tool, fmt.Sprint("pump-", i+1))
		r.expectPool(want)
	}
}

func TestPoolGrowsAndRejectsAtExactlyItsLimits(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.fillQueue(tool)
		r.bind(tool, "pump-6") // This is past MaxQueued.
		r.expect("pump-6", overloaded)

		r.bindWith(tool, "pump-1", numbered(1))
		r.bindWith(tool, "pump-1", numbered(2))
		r.expectPool(pool{Workers: 3, Running: 3, Ready: 2, Blocked: 2})
		r.bindWith(tool, "pump-1", numbered(3)) // This is past MaxBlockedPerKey.
		r.expect("pump-1", with(overloaded, numbered(3)))

		r.unbind(tool, "pump-2")
		r.expectPool(pool{Workers: 3, Running: 3, Ready: 2, Blocked: 3})
		r.unbind(tool, "pump-3") // This is past MaxBlocked.
		r.expect("pump-3", offline(wire.Overloaded, ""))
		r.expectPool(pool{Workers: 3, Running: 3, Ready: 2, Blocked: 3})
		equal(r, "rejecting", r.engine.Stats().Rejecting, true)

		// What was accepted runs, but does not overwrite a later rejection.
		r.service.release()
		time.Sleep(time.Hour)
		r.expect("pump-2", online(""), offline(wire.Unbound, ""))
		r.expectEach([]string{"pump-4", "pump-5"}, online(""))
		r.expectEach([]string{"pump-1", "pump-3", "pump-6"})
		r.expectPool(pool{Workers: 1})
		equal(r, "rejecting", r.engine.Stats().Rejecting, false)

		// Without retries, it takes the device's next event.
		r.bind(tool, "pump-6")
		r.expect("pump-6", online(""))
	}, withService, withSmallPool)
}

func TestOnlyAnEmptyPoolIsSkipped(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		skips := func(id string) bool {
			before := r.engine.evaluator.pool.Stats().Completed
			r.bind(tool, id)
			r.expect(id, online(""))
			return r.engine.evaluator.pool.Stats().Completed == before
		}
		equal(r, "the first bind skips the pool", skips("valve-1"), true)
		equal(r, "completed", r.engine.Stats().Pool.Completed, 1)

		r.fillQueue(tool)
		r.bind(tool, "valve-2")
		r.expect("valve-2", overloaded)

		r.service.release()
		r.settle()
		equal(r, "a bind skips the pool once that is empty again", skips("valve-3"), true)
	}, withService, withSmallPool)
}

func TestEarlierResultNeverReplacesALaterOne(t *testing.T) {
	withRig(t, func(r *rig) {
		l := r.connect(pump)
		r.bindWith(l, pump, numbered(1))
		r.bindWith(l, pump, numbered(2))
		l.End(wire.ConnectionLost) // Being rejected, this has its result first.
		r.service.release()
		r.expect(pump, with(offline(wire.Overloaded, ""), numbered(2)))
		equal(r, "evaluations", r.engine.Stats().Pool.Completed, 3)
	}, withService, withSmallPool)
}

// The service never answers here, so a call that waited would deadlock the bubble.
func TestNoCallWaitsForAnEvaluation(t *testing.T) {
	withRig(t, func(r *rig) {
		began, tool := time.Now(), r.tool()
		r.fillQueue(tool)
		hub := r.connect("hub")
		r.expect("hub", overloaded)
		r.bind(hub, "pump-1")
		hub.Heard("pump-1")
		r.unbind(tool, "pump-2")
		r.must(r.engine.Forget("pump-2"))
		hub.End(wire.ConnectionLost)
		r.expect("hub", offline(wire.Overloaded, ""))
		r.reload(withRetries)
		equal(r, "queries", r.service.waiting(), 3)
		r.stop()
		equal(r, "time taken", time.Since(began), 0)
	}, withService, withSmallPool)
}

func TestRejectionTakesDownAReportingDevice(t *testing.T) {
	withRig(t, func(r *rig) {
		valve := r.connect("valve")
		r.expect("valve", online(""))

		r.fillQueue(r.tool())
		r.bindWith(valve, "valve", numbered(1))
		r.expect("valve", with(overloaded, numbered(1)))

		r.service.release()
		time.Sleep(time.Second)
		r.expect("valve", with(online(""), numbered(1)))
	}, withService, withSmallPool, withRetries)
}

func TestEveryOverloadEndsOnceThePoolHasRoom(t *testing.T) {
	withRig(t, func(r *rig) {
		tool, rejected := r.tool(), names("pump-rejected-", 20)
		r.fillQueue(tool)
		r.bind(tool, rejected...)
		r.connect("pump-gone").End(wire.ConnectionLost)
		time.Sleep(time.Minute)
		r.expectEach(rejected, overloaded)
		r.expect("pump-gone", overloaded, offline(wire.Overloaded, ""))

		r.service.release()
		r.expectEach(rejected, online(""))
		r.expect("pump-gone", offline(wire.ConnectionLost, ""))
		time.Sleep(idleTimeout)
		r.expectPool(pool{Workers: 1})
	}, withService, withSmallPool, withRetries)
}

func TestOverloadEndsForAttributesPastALoweredLimit(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.bindWith(tool, "valve", sized(1, 3000))
		r.expect("valve", with(online(""), sized(1, 3000)))

		r.reload(withAttributeBytes(1000))
		r.bindWith(tool, "valve", sized(2, 3000))
		time.Sleep(time.Minute)
		r.expect("valve", with(online(""), sized(2, 3000)))
	})
}

func TestOverloadEndsForADeviceThatWasForgottenWhileItsLaneWasFull(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.bind(tool, pump)
		r.bindWith(tool, pump, numbered(1))
		r.unbind(tool, pump)
		r.must(r.engine.Forget(pump))
		r.bind(tool, pump)
		time.Sleep(time.Minute) // The retry finds the lane still full.
		r.expect(pump, overloaded)

		r.service.release()
		r.expect(pump, online(""))
	}, withService, withSmallPool, withRetries, func(cfg *Config) { cfg.Pool.MaxBlocked = 100 })
}

func TestOverloadEndsWhenRetriesAreTurnedOn(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fillQueue(r.tool())
		r.connect("valve")
		r.service.release()
		r.after(time.Hour, "valve", wire.Overloaded)
		r.reload(withRetries)
		r.after(0, "valve", wire.Bound)
	}, withService, withSmallPool)
}

func TestStartEvaluatesOverloadedDevices(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		r.fillQueue(tool)
		r.lease(tool, "valve", time.Hour)
		r.expect("valve", overloaded)

		r.restart()
		r.expect("valve", online(""))
	}, withService, withSmallPool)
}

func TestSlowDevicesDoNotStallTheRest(t *testing.T) {
	withRig(t, func(r *rig) {
		r.bind(r.tool(), names("pump-", 8)...)
		r.connect("valve")
		r.after(time.Second, "valve", wire.Bound)
		time.Sleep(idleTimeout)
		r.expectPool(pool{Workers: 8, Running: 8})

		r.service.release()
		time.Sleep(idleTimeout)
		r.expectPool(pool{Workers: 1})
	}, withService, func(cfg *Config) { cfg.Pool.MinWorkers, cfg.Pool.IdleTimeout = 1, idleTimeout })
}

func TestAttributesThatWaitInThePoolAreCapped(t *testing.T) {
	withRig(t, func(r *rig) {
		tool := r.tool()
		for n := range 9 {
			r.bindWith(tool, "pump-1", sized(n, 100))
		}
		r.bindWith(tool, "pump-2", sized(9, 100))
		r.expectEach([]string{"pump-1", "pump-2"})

		r.bindWith(tool, "pump-2", sized(10, 100))
		r.expect("pump-2", with(overloaded, sized(10, 100)))
		r.expect("pump-1")
		equal(r, "events rejected for their attributes", r.engine.Stats().RejectedAttributeBytes, 1)

		// An event that brings no attributes is let in.
		r.connect("valve")
		r.expect("valve", online(""))
	}, withService, withAttributeBytes(1000))
}

func TestBulkWorkDoesNotOverloadThePool(t *testing.T) {
	const size = 100
	ids := names("pump-", 200)
	for name, c := range map[string]struct {
		ttl  time.Duration
		work func(r *rig, hub *Link)
		want []Status
	}{
		"lost hub": {
			work: func(_ *rig, hub *Link) { hub.End(wire.ConnectionLost) },
			want: []Status{with(offline(wire.HubLost, "hub"), sized(1, size))},
		},
		"leases that end together": {
			ttl:  time.Minute,
			work: func(*rig, *Link) { time.Sleep(time.Minute) },
			want: []Status{with(offline(wire.LeaseExpired, "hub"), sized(1, size))},
		},
		"reload": {
			work: func(r *rig, _ *Link) { r.reload(func(cfg *Config) { cfg.Rules[0].URL = "another" }) },
		},
		"start": {
			ttl:  time.Minute,
			work: func(r *rig, _ *Link) { r.restart() },
		},
		"start with a lower limit on attributes": {
			ttl: time.Minute,
			work: func(r *rig, _ *Link) {
				r.cfg.MaxAttributeBytes = size
				r.restart()
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.service.release()
				hub := r.connect("hub")
				for _, id := range ids {
					r.must(hub.Bind(id, wire.Bind{TTL: c.ttl, Attributes: sized(1, size), SetAttributes: true}))
					synctest.Wait()
				}
				r.expectEach(ids, with(online("hub"), sized(1, size)))

				r.service.stall()
				c.work(r, hub)
				equal(r, "queries", r.service.waiting(), 1)
				r.connect("valve") // Half of the queue is left for such events.
				r.service.release()
				r.expectEach(ids, c.want...)
				r.expect("valve", online(""))
			}, withService, withOneWorker)
		})
	}
}
