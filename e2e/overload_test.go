package e2e

import (
	"fmt"
	"strings"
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

func TestPoolKeepsToItsSettings(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide, func(cfg *gateway.Config) {
		cfg.Pool = gateway.PoolConfig{
			MinWorkers: 1, MaxWorkers: 2, MaxQueued: 1, MaxBlocked: 3, MaxBlockedPerDevice: 2,
			IdleTimeout: 50 * time.Millisecond, RetryRejectedAfter: 20 * time.Millisecond,
		}
	})
	tool, overloaded := s.Tool(), mqtttest.State{Bound: true, Reason: wire.Overloaded}

	// Each device's last event is rejected: pump-1's past max_blocked_per_device,
	// pump-2's and pump-3's past max_blocked, and pump-4's past max_queued.
	events := []int{4, 3, 2, 1}
	for i, n := range events {
		id := fmt.Sprint("pump-", i+1)
		for event := range n {
			tool.Bind(id, mqtttest.Carrying(mqtttest.Numbered(event)))
		}
		s.expect(id, overloaded.With(mqtttest.Numbered(n-1)))
	}
	s.awaitPool(pool{Workers: 2, Running: 2, Ready: 1, Blocked: 3})
	status := s.api().expect(200, "GET /api/v1/status")
	if !strings.Contains(status, `"limit":"pool.max_queued","device":"pump-4"`) || !strings.Contains(status, "uses the http strategy") {
		t.Errorf("the status does not explain the last rejection: %s", status)
	}

	v.release()
	for i, n := range events {
		s.expect(fmt.Sprint("pump-", i+1), online("").With(mqtttest.Numbered(n-1)))
	}
	s.awaitPool(pool{Workers: 1})
}
