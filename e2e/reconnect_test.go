package e2e

import (
	"sync"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// attempt returns the n-th of a cycle of ways to connect: every version, with
// and without a will on the unbind topic, in a clean or a resumed session.
func attempt(id string, n int) mqtttest.Options {
	o := mqtttest.Options{ID: id, Version: versions[n%3]}
	if n%2 == 0 {
		o.Will = &mqtttest.Will{Topic: mqtttest.UnbindMessage(id).Topic, QoS: 1}
	}
	if n%5 < 2 {
		o.Resume, o.SessionExpiry = true, 60
	}
	return o
}

// expectUndisturbed checks that each device was published as online once and
// no more, and that its one remaining connection is what holds it.
func (s *site) expectUndisturbed(ids []string, survivors []*mqtttest.Client) {
	s.T.Helper()
	s.awaitConnections(len(ids))
	for _, id := range ids {
		s.live.Expect(id, online(""))
	}
	s.expectNothing(ids...)
	for i, id := range ids {
		survivors[i].Disconnect()
		s.expect(id, offline(wire.Disconnected, ""))
	}
}

func TestReconnectsPublishNothing(t *testing.T) {
	const reconnects = 100
	s := start(t)
	ids := names("pump-", 20)
	current := make([]*mqtttest.Client, len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() {
			for n := range reconnects {
				c, err := mqtttest.Dial(t, s.Addr, attempt(id, n))
				if err != nil {
					t.Errorf("connection %d of %s: %v", n, id, err)
					return
				}
				if old := current[i]; old != nil {
					old.Reset() // races with the gateway's own closing of it
				}
				current[i] = c
			}
		})
	}
	if wg.Wait(); t.Failed() {
		return
	}
	s.expectUndisturbed(ids, current)
}

func TestSimultaneousConnectsLeaveOneConnection(t *testing.T) {
	const rounds, rivals = 25, 8
	s := start(t)
	ids := names("pump-", 10)
	survivors := make([]*mqtttest.Client, len(ids))
	for round := range rounds {
		for i, id := range ids {
			clients := make([]*mqtttest.Client, rivals)
			var wg sync.WaitGroup
			for n := range clients {
				// A connection may be taken over before its CONNACK, and then is nil.
				wg.Go(func() { clients[n], _ = mqtttest.Dial(t, s.Addr, attempt(id, round+n)) })
			}
			wg.Wait()
			survivors[i] = soleSurvivor(t, append(clients, survivors[i]))
		}
	}
	s.expectUndisturbed(ids, survivors)
}

func soleSurvivor(t *testing.T, clients []*mqtttest.Client) *mqtttest.Client {
	t.Helper()
	var alive []*mqtttest.Client
	for _, c := range clients {
		switch {
		case c == nil:
		case c.Ping() == nil:
			alive = append(alive, c)
		default:
			c.Close()
		}
	}
	if len(alive) != 1 {
		t.Fatalf("%d connections with one id answer a ping, want 1", len(alive))
	}
	return alive[0]
}

func TestRapidConnectsAndDropsEndOnline(t *testing.T) {
	s := start(t)
	ids := names("pump-", 10)
	for n := range 50 {
		for _, id := range ids {
			s.ConnectWith(attempt(id, n)).Reset()
		}
	}
	for _, id := range ids {
		s.Connect(id)
	}
	s.awaitConnections(len(ids))
	s.awaitRecords()

	for _, id := range ids {
		history := s.live.History(id)
		for i, r := range history {
			want := online("")
			if i%2 == 1 {
				want = offline(wire.ConnectionLost, "")
			}
			if r.State() != want {
				t.Fatalf("record %d: got %s, want %+v", i, r, want)
			}
		}
		mqtttest.Equal(t, "last record of "+id, history[len(history)-1].State(), online(""))
	}
}

func TestTakeoverEndsWhatTheOldConnectionHeldForOthers(t *testing.T) {
	t.Parallel()
	s := start(t)
	old := s.Connect("hub")
	old.Bind("held", "")
	old.Bind("leased", longLease)
	s.expect("hub", online(""))
	s.expect("held", online("hub"))
	s.expect("leased", online("hub"))

	hub := s.Connect("hub")
	old.WaitClosed()
	s.expect("held", offline(wire.HubLost, "hub"))
	s.expectNothing("hub", "leased")

	hub.Bind("held", "")
	s.expect("held", online("hub"))
}

func TestHubThatReconnectsAndRebindsKeepsItsDevices(t *testing.T) {
	s := start(t)
	ids := names("pump-", 50)
	for n := range 40 {
		hub := s.ConnectWith(mqtttest.Options{ID: "hub", Will: &mqtttest.Will{Topic: mqtttest.UnbindMessage(ids[0]).Topic}})
		payload := mqtttest.Carrying(mqtttest.Numbered(n))
		if err := hub.Pipeline(len(ids), func(i int) mqtttest.Message { return mqtttest.BindMessage(ids[i], payload) }); err != nil {
			t.Fatal(err)
		}
	}
	for _, id := range ids {
		s.live.Await(id, online("hub").With(mqtttest.Numbered(39)))
	}
	s.awaitConnections(1)
	s.expectNothing(ids...)
}
