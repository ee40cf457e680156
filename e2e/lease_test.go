package e2e

import (
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// repeatUntilExpired calls step over and over until a device's lease expires.
func (s *site) repeatUntilExpired(id string, step func()) {
	s.T.Helper()
	mqtttest.Eventually(s.T, "the lease of "+id+" to expire", func() bool {
		step()
		history := s.live.History(id)
		return len(history) > 0 && history[len(history)-1].Reason == wire.LeaseExpired
	})
}

func TestHearingRenewsALease(t *testing.T) {
	t.Parallel()
	const lease = `{"ttl":3}`
	s := start(t)
	hub, own := s.Connect("hub"), s.Connect("own")
	hub.Bind("rebound", lease)
	hub.Bind("relayed", lease)
	own.Bind("own", lease)
	// Bound last and for longer, so the others would expire before it.
	hub.Bind("unheard", `{"ttl":4}`)

	s.repeatUntilExpired("unheard", func() {
		hub.Bind("rebound", lease)
		hub.MustPublish(mqtttest.Message{Topic: "devices/relayed/data/pressure", QoS: 1})
		own.MustPublish(mqtttest.Message{Topic: "any/topic", QoS: 1})
	})
	own.Disconnect() // leaves only the lease
	s.awaitConnections(1)

	s.live.Expect("rebound", online("hub"))
	s.live.Expect("relayed", online("hub"))
	s.live.Expect("own", online(""))
	s.expectNothing("rebound", "relayed", "own")
}

func TestPingsAndOthersDoNotRenewALease(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub, other := s.Connect("hub"), s.Connect("other")
	hub.Bind(pump, shortLease)

	s.repeatUntilExpired(pump, func() {
		other.MustPublish(mqtttest.Message{Topic: "devices/pump/command", QoS: 1})
		other.Unbind(pump)
		hub.MustPublish(mqtttest.Message{Topic: "devices/valve/data", QoS: 1})
		if err := hub.Ping(); err != nil {
			t.Fatal(err)
		}
	})
	s.live.Expect(pump, online("hub"))
	s.expect(pump, offline(wire.LeaseExpired, "hub"))
}

func TestLeaseIsEndedByTheClientIDThatBoundIt(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.Connect("hub")
	hub.Bind(pump, longLease)
	s.expect(pump, online("hub"))
	hub.Reset()
	s.live.Await("hub", offline(wire.ConnectionLost, ""))

	s.Connect("hub").Unbind(pump)
	s.expect(pump, offline(wire.Unbound, "hub"))
}

func TestSleepingDeviceHoldsItsOwnLease(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.Connect(pump)
	c.Bind(pump, longLease)
	c.Disconnect()
	s.awaitConnections(0)
	s.expect(pump, online(""))
	s.expectNothing(pump)

	s.Connect(pump).Unbind(pump)
	s.expect(pump, offline(wire.Unbound, ""))
}

func TestLatestBindReplacesALease(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.Connect("hub-a").Bind(pump, longLease)
	s.expect(pump, online("hub-a"))
	b := s.Connect("hub-b")
	b.Bind(pump, "")
	s.expect(pump, online("hub-b"))
	b.Reset()
	s.expect(pump, offline(wire.HubLost, "hub-b"))
}

func TestLeaseRunsOnlyWhileTheGatewayDoes(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	s := start(t)
	s.Connect("hub").Bind(pump, `{"ttl":3}`)
	before := s.live.Expect(pump, online("hub"))

	s.stop()
	time.Sleep(ttl) // the downtime under test
	s.start()

	mqtttest.Equal(t, "record after the start", s.live.Expect(pump, online("hub")).String(), before.String())
	s.expect(pump, offline(wire.LeaseExpired, "hub"))
}

func TestLeaseKeepsItsRemainingTimeOverARestart(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.Tool()
	tool.Bind(pump, `{"ttl":5}`)
	tool.Bind("clock", `{"ttl":3}`)
	s.live.Await("clock", offline(wire.LeaseExpired, ""))

	// At most 2 s remain, so the pump expires before a new lease of 3 s. With
	// its full 5 s again it would not.
	s.stop()
	s.start()
	s.Tool().Bind("clock", `{"ttl":3}`)
	s.live.Await("clock", online(""))
	clock := s.live.Expect("clock", offline(wire.LeaseExpired, ""))
	if r := s.live.Await(pump, offline(wire.LeaseExpired, "")); r.Seq > clock.Seq {
		t.Errorf("the pump expired after the clock:\n\t%s\n\t%s", r, clock)
	}
}

func TestToolsBindBecomesALeaseOfDefaultTTL(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Presence.DefaultTTL = time.Second })
	tool := s.Tool()
	tool.Bind("own-ttl", longLease)
	tool.Bind(pump, "")
	s.expect("own-ttl", online(""))
	s.expect(pump, online(""))

	tool.Disconnect()
	s.expect(pump, offline(wire.LeaseExpired, ""))
	s.expectNothing("own-ttl")
}
