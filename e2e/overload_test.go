package e2e

import (
	"fmt"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

type pool struct{ Workers, Running, Ready, Blocked int }

func (s *site) awaitPool(want pool) {
	s.T.Helper()
	var got pool
	defer func() {
		if got != want {
			s.T.Logf("the pool is %+v", got)
		}
	}()
	mqtttest.Eventually(s.T, fmt.Sprintf("the pool to be %+v", want), func() bool {
		p := s.gw.Stats().Pool
		got = pool{p.Workers, p.Running, p.Ready, p.Blocked}
		return got == want
	})
}

// smallPool turns off growth by age and retries, so that every step is exact.
func smallPool(cfg *gateway.Config) {
	cfg.Pool = gateway.PoolConfig{
		MinWorkers: 1, MaxWorkers: 3, MaxQueued: 2, MaxBlocked: 3, MaxBlockedPerDevice: 2,
		IdleTimeout: 50 * time.Millisecond,
	}
}

func withRetries(cfg *gateway.Config) { cfg.Pool.RetryRejectedAfter = 20 * time.Millisecond }

func overloaded(bound bool) mqtttest.State {
	return mqtttest.State{Bound: bound, Reason: wire.Overloaded}
}

// fillQueue takes a small pool to max_workers and max_queued, with pump-1 to
// pump-3 running and pump-4 and pump-5 ready.
func (s *site) fillQueue(tool *mqtttest.Client) {
	s.T.Helper()
	for i, want := range []pool{
		{Workers: 1, Running: 1},
		{Workers: 1, Running: 1, Ready: 1},
		{Workers: 1, Running: 1, Ready: 2},
		{Workers: 2, Running: 2, Ready: 2},
		{Workers: 3, Running: 3, Ready: 2},
	} {
		tool.Bind(fmt.Sprint("pump-", i+1), "")
		s.awaitPool(want)
	}
}

func TestPoolGrowsAndRejectsAtExactlyItsLimits(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide, smallPool)
	tool := s.Tool()

	s.fillQueue(tool)
	tool.Bind("pump-6", "") // past max_queued
	s.expect("pump-6", overloaded(true))

	tool.Bind("pump-1", mqtttest.Carrying(mqtttest.Numbered(1)))
	tool.Bind("pump-1", mqtttest.Carrying(mqtttest.Numbered(2)))
	s.awaitPool(pool{Workers: 3, Running: 3, Ready: 2, Blocked: 2})
	tool.Bind("pump-1", mqtttest.Carrying(mqtttest.Numbered(3))) // past max_blocked_per_device
	s.expect("pump-1", overloaded(true).With(mqtttest.Numbered(3)))

	tool.Unbind("pump-2")
	s.awaitPool(pool{Workers: 3, Running: 3, Ready: 2, Blocked: 3})
	tool.Unbind("pump-3") // past max_blocked
	s.expect("pump-3", overloaded(false))
	s.awaitPool(pool{Workers: 3, Running: 3, Ready: 2, Blocked: 3})

	// What was accepted runs, but does not overwrite a later rejection.
	v.release()
	s.live.Expect("pump-2", online(""))
	s.expect("pump-2", offline(wire.Unbound, ""))
	s.expect("pump-4", online(""))
	s.expect("pump-5", online(""))
	s.expectNothing("pump-1", "pump-3", "pump-6")
	s.awaitPool(pool{Workers: 1})

	// Without retries, it takes the device's next event.
	tool.Bind("pump-6", "")
	s.expect("pump-6", online(""))
}

func TestRejectionTakesDownAReportingDevice(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide, smallPool, withRetries)
	valve := s.Connect("valve") // always_on
	s.expect("valve", online(""))
	s.awaitIdle()

	s.fillQueue(s.Tool())
	valve.Bind("valve", mqtttest.Carrying(mqtttest.Numbered(1)))
	s.expect("valve", overloaded(true).With(mqtttest.Numbered(1)))

	v.release()
	s.expect("valve", online("").With(mqtttest.Numbered(1)))
}

func TestOverloadHealsByItself(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide, smallPool, withRetries)
	tool := s.Tool()
	s.fillQueue(tool)

	rejected := names("pump-rejected-", 20)
	for _, id := range rejected {
		tool.Bind(id, "")
		s.live.Expect(id, overloaded(true))
	}
	gone := s.Connect("pump-gone")
	s.expect("pump-gone", overloaded(true))
	gone.Reset()
	s.expect("pump-gone", overloaded(false))

	v.release()
	for _, id := range rejected {
		s.expect(id, online(""))
	}
	s.expect("pump-gone", offline(wire.ConnectionLost, ""))
	s.awaitPool(pool{Workers: 1})
}

func TestStartEvaluatesOverloadedDevices(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide, smallPool)
	tool := s.Tool()
	s.fillQueue(tool)
	tool.Bind("valve", longLease)
	s.expect("valve", overloaded(true))

	s.stop()
	s.start()
	s.live.Await("valve", online(""))
}

func TestSlowDevicesDoNotStallTheRest(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide, func(cfg *gateway.Config) {
		cfg.Pool.MinWorkers, cfg.Pool.IdleTimeout = 1, 50*time.Millisecond
	})
	tool := s.Tool()
	for _, id := range names("pump-", 8) {
		tool.Bind(id, "")
	}
	s.Connect("valve")
	s.expect("valve", online(""))
	s.awaitPool(pool{Workers: 8, Running: 8})

	v.release()
	s.awaitPool(pool{Workers: 1})
}

func TestLostHubDoesNotOverloadThePool(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) {
		cfg.Pool.MinWorkers, cfg.Pool.MaxWorkers, cfg.Pool.MaxQueued = 1, 1, 10
	})
	hub := s.Connect("hub")
	ids := names("pump-", 200)
	for _, id := range ids {
		s.awaitIdle()
		hub.Bind(id, "")
	}
	for _, id := range ids {
		s.live.Expect(id, online("hub"))
	}

	hub.Reset()
	for _, id := range ids {
		s.live.Expect(id, offline(wire.HubLost, "hub"))
	}
	s.live.Expect("hub", online(""))
	s.live.Expect("hub", offline(wire.ConnectionLost, ""))
}
