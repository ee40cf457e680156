package embedded_test

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func pumpIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint("pump-", i)
	}
	return ids
}

// attempt returns the n-th of a cycle of ways to connect: every version, with
// and without a will on the unbind topic, in a clean or a resumed session.
func attempt(s *sitetest.Site, id string, n int) mqtttest.Options {
	versions := []mqtttest.Version{mqtttest.V31, mqtttest.V311, mqtttest.V5}
	o := mqtttest.Options{ID: id, Version: versions[n%3], Dial: s.Dial}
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
func expectUndisturbed(s *sitetest.Site, ids []string, survivors []*mqtttest.Client) {
	s.T.Helper()
	expectConnections(s, len(ids))
	for _, id := range ids {
		s.Live.Expect(id, online(""))
	}
	s.ExpectNothing(ids...)
	for i, id := range ids {
		survivors[i].Disconnect()
		s.Expect(id, offline(wire.Disconnected, ""))
	}
}

// expectConnections checks how many connections there are besides the site's own.
func expectConnections(s *sitetest.Site, want int) {
	s.T.Helper()
	synctest.Wait()
	mqtttest.Equal(s.T, "connections", s.Server.Broker().Stats().Connections-1, want)
}

func TestReconnectsPublishNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reconnects := mqtttest.ShortOr(20, 100)
		s := sitetest.Start(t)
		ids := pumpIDs(20)
		current := make([]*mqtttest.Client, len(ids))
		var wg sync.WaitGroup
		for i, id := range ids {
			wg.Go(func() {
				for n := range reconnects {
					c, err := mqtttest.Dial(t, "", attempt(s, id, n))
					if err != nil {
						t.Errorf("connection %d of %s: %v", n, id, err)
						return
					}
					if old := current[i]; old != nil {
						old.Reset() // This races with the gateway's own closing of it.
					}
					current[i] = c
				}
			})
		}
		wg.Wait()
		if t.Failed() {
			return
		}
		expectUndisturbed(s, ids, current)
	})
}

func TestSimultaneousConnectsLeaveOneConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rounds, rivals := mqtttest.ShortOr(5, 25), 8
		s := sitetest.Start(t)
		ids := pumpIDs(10)
		survivors := make([]*mqtttest.Client, len(ids))
		for round := range rounds {
			for i, id := range ids {
				clients := make([]*mqtttest.Client, rivals)
				var wg sync.WaitGroup
				for n := range clients {
					// A connection may be taken over before its CONNACK, and then is nil.
					wg.Go(func() { clients[n], _ = mqtttest.Dial(t, "", attempt(s, id, round+n)) })
				}
				wg.Wait()
				survivors[i] = soleSurvivor(t, append(clients, survivors[i]))
			}
		}
		expectUndisturbed(s, ids, survivors)
	})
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
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		ids := pumpIDs(10)
		for n := range 50 {
			for _, id := range ids {
				s.ConnectWith(attempt(s, id, n)).Reset()
			}
		}
		for _, id := range ids {
			s.Connect(id)
		}
		expectConnections(s, len(ids))

		for _, id := range ids {
			history := s.Live.History(id)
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
	})
}

func TestHubThatReconnectsAndRebindsKeepsItsDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		ids, rounds := pumpIDs(50), mqtttest.ShortOr(10, 40)
		for n := range rounds {
			hub := s.ConnectWith(mqtttest.Options{ID: "hub", Will: &mqtttest.Will{Topic: mqtttest.UnbindMessage(ids[0]).Topic}})
			payload := mqtttest.Carrying(mqtttest.Numbered(n))
			if err := hub.Pipeline(len(ids), func(i int) mqtttest.Message { return mqtttest.BindMessage(ids[i], payload) }); err != nil {
				t.Fatal(err)
			}
		}
		for _, id := range ids {
			s.Live.Await(id, online("hub").With(mqtttest.Numbered(rounds-1)))
		}
		expectConnections(s, 1)
		s.ExpectNothing(ids...)
	})
}

func TestDuplicateIDIsLoggedWithBothAddresses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const warning = "duplicate client id"
		s := sitetest.Start(t)
		var addresses []string
		o := mqtttest.Options{ID: "pump", Dial: func(address string) (net.Conn, error) {
			c, err := s.Dial(address)
			if err == nil {
				addresses = append(addresses, c.LocalAddr().String())
			}
			return c, err
		}}
		for range 3 {
			s.ConnectWith(o)
		}
		mqtttest.Equal(t, "warnings after two takeovers", strings.Count(s.Log.String(), warning), 0)
		for range 5 {
			s.ConnectWith(o)
		}
		s.Log.ExpectText(t, "client=pump address="+addresses[3]+" other="+addresses[2])
		mqtttest.Equal(t, "warnings", strings.Count(s.Log.String(), warning), 1)
		s.Expect("pump", online(""))
		s.ExpectNothing("pump")
	})
}
