package e2e

import (
	"fmt"
	"slices"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// markerOnly lets a watcher with a narrow filter take part in [site.settle].
var markerOnly = mqtttest.Subscription{Filter: wire.PresenceTopic(marker), QoS: 1}

// change gives a device new attributes and waits until they are published.
func (s *site) change(id string, n int) mqtttest.State {
	s.t.Helper()
	s.marking.bind(id, carrying(numbered(n)))
	return s.live.Await(id, online("").With(numbered(n))).State()
}

func TestRetainIsSetOnlyOnTheFirstPass(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		for qos := range byte(3) {
			id := fmt.Sprint("pump-", qos)
			old := s.change(id, 1)
			w := mqtttest.Listen(t, s.addr, mqtttest.Options{ID: "mosq-" + id, Version: v})
			if granted := w.Subscribe(mqtttest.Subscription{Filter: "presence/#", QoS: qos})[0]; granted < min(qos, 1) || granted > qos {
				t.Fatalf("asked for QoS %d and was granted %#02x", qos, granted)
			}
			first := w.Expect(id, old).Message
			next := w.Expect(id, s.change(id, 2)).Message
			equal(t, "RETAIN on the first pass", first.Retain, true)
			equal(t, "RETAIN on a change", next.Retain, false)
			equal(t, "QoS on the first pass", first.QoS, min(qos, 1))
			equal(t, "QoS of a change", next.QoS, min(qos, 1))
		}
	})
}

func TestFilters(t *testing.T) {
	t.Parallel()
	all := []string{"a", "a/b", "b"}
	for filter, want := range map[string][]string{
		"#":              all,
		"+/#":            all,
		"+/+":            all,
		"presence/#":     all,
		"presence/+":     all,
		"presence/+/#":   all,
		"presence/a":     {"a"},
		"presence/a/#":   {"a"},
		"+/a":            {"a"},
		"presence/a%2Fb": {"a/b"},
		"presence/a/b":   nil,
		"presence/A":     nil,
		"presence/+/+":   nil,
		"presence":       nil,
		"+":              nil,
		"Presence/#":     nil,
	} {
		run(t, filter, func(t *testing.T) {
			s := start(t)
			for _, id := range all {
				s.change(id, 1)
			}
			w := s.watch(mqtttest.Subscription{Filter: filter, QoS: 1}, markerOnly)
			for _, id := range want {
				w.Expect(id, online("").With(numbered(1)))
			}
			for _, id := range all {
				if state := s.change(id, 2); slices.Contains(want, id) {
					w.Expect(id, state)
				}
			}
			s.expectDevices(w, slices.Clone(want)...)
		})
	}
}

func TestWildcardGetsOrdinaryMessagesToo(t *testing.T) {
	t.Parallel()
	s := start(t)
	state := s.change(pump, 1)
	s.marking.publish(mqtttest.Message{Topic: "plant/mode", Payload: "auto", QoS: 1, Retain: true})

	w := s.watch(mqtttest.Subscription{Filter: "#", QoS: 1})
	w.Expect(pump, state)
	equal(t, "ordinary retained message", w.Next().Payload, "auto")
}

func TestRetainHandling(t *testing.T) {
	t.Parallel()
	for handling, want := range []struct{ first, again int }{{1, 1}, {1, 0}, {0, 0}} {
		run(t, fmt.Sprint(handling), func(t *testing.T) {
			s := start(t)
			s.change(pump, 1)
			sub := mqtttest.Subscription{Filter: "presence/+", QoS: 1, RetainHandling: byte(handling)}
			w := s.watch(sub)
			s.settle(w)
			equal(t, "records for a new subscription", len(w.History(pump)), want.first)

			w.Subscribe(sub)
			s.settle(w)
			equal(t, "records for a repeated subscription", len(w.History(pump))-want.first, want.again)

			w.Await(pump, s.change(pump, 2))
		})
	}
}

func TestRetainAsPublishedAndNoLocal(t *testing.T) {
	t.Parallel()
	s := start(t)
	w := s.watch(mqtttest.Subscription{Filter: "presence/#", QoS: 1, RetainAsPublished: true, NoLocal: true})
	s.settle(w)

	// The record is the gateway's message, even if this client caused it.
	w.Publish(bindMessage(pump, ""))
	equal(t, "RETAIN on a change", w.Expect(pump, online("")).Message.Retain, true)
}

func TestSubscriptionIdentifiers(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.change(pump, 1)
	w := s.watch(mqtttest.Subscription{Filter: "presence/#", QoS: 1, ID: 7})
	s.settle(w)
	equal(t, "identifiers on the first pass", identifiers(w.History(pump)), "[7]")

	w.Subscribe(mqtttest.Subscription{Filter: "+/pump", ID: 300, RetainHandling: 2})
	s.change(pump, 2)
	s.settle(w)
	equal(t, "identifiers on a change", identifiers(w.History(pump)[1:]), "[7 300]")
}

// identifiers lists the subscription identifiers on records, since a server may
// send one copy for all matching subscriptions or one for each.
func identifiers(records []mqtttest.Record) string {
	var ids []uint32
	for _, r := range records {
		ids = append(ids, r.Message.Properties.Numbers(mqtttest.PropSubscriptionID)...)
	}
	slices.Sort(ids)
	return fmt.Sprint(ids)
}

func TestReceiveMaximumPacesDelivery(t *testing.T) {
	t.Parallel()
	const window = 3
	s := start(t)
	ids := names("pump-", 4*window)
	for _, id := range ids {
		s.change(id, 1)
	}

	// The client fails the test if more than the window is ever in flight.
	c := s.connectWith(mqtttest.Options{ReceiveMaximum: window, ManualAcks: true})
	c.Subscribe(mqtttest.Subscription{Filter: "presence/+", QoS: 1})
	topics := map[string]bool{}
	for range len(ids) / window {
		var inFlight []mqtttest.Message
		for range window {
			inFlight = append(inFlight, c.Next())
		}
		if err := c.Ping(); err != nil {
			t.Fatal(err)
		}
		for _, m := range inFlight {
			topics[m.Topic] = true
			c.Ack(m)
		}
	}
	equal(t, "devices delivered", len(topics), len(ids))
}

func TestRecordPastMaximumPacketSizeIsSkipped(t *testing.T) {
	t.Parallel()
	s := start(t)
	large := attributesOf(1000)
	s.marking.bind("large", carrying(large))
	s.live.Expect("large", online("").With(large))
	s.change("small", 1)

	w := mqtttest.Watch(t, s.addr, mqtttest.Options{MaxPacketSize: 500, ReceiveMaximum: 1})
	s.expectDevices(w, "small")
	w.Expect("large", s.change("large", 1))
}

func TestUnsubscribeEndsOnlyThatFilter(t *testing.T) {
	t.Parallel()
	s := start(t)
	w := s.watch(mqtttest.Subscription{Filter: "presence/#", QoS: 1}, mqtttest.Subscription{Filter: "presence/kept", QoS: 1}, markerOnly)
	w.Unsubscribe("presence/#")
	s.change("dropped", 1)
	s.change("kept", 1)
	s.expectDevices(w, "kept")
}

func TestOrderHoldsAcrossOverlappingFilters(t *testing.T) {
	const rounds = 100
	s := start(t)
	ids := names("pump-", 20)
	w := s.watch(mqtttest.Subscription{Filter: "presence/#"})
	hub := s.tool()
	done := make(chan error, 1)
	go func() {
		done <- hub.Pipeline(rounds*len(ids), func(i int) mqtttest.Message {
			return bindMessage(ids[i%len(ids)], carrying(numbered(i/len(ids))))
		})
	}()

	// Each SUBSCRIBE starts a first pass amid the changes. The watcher fails the
	// test if one brings an older record after a newer.
	for i, id := range ids {
		w.AwaitFunc(id, "the next changes", func(r mqtttest.Record) bool { return number(t, r) >= 4*i })
		w.Subscribe(mqtttest.Subscription{Filter: "+/" + id, QoS: 1}, mqtttest.Subscription{Filter: "presence/+", QoS: byte(i % 2)})
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	s.settle(w)
	for _, id := range ids {
		history := w.History(id)
		equal(t, "last change of "+id, number(t, history[len(history)-1]), rounds-1)
	}
}

func TestSubscriberThatKeepsUpGetsEveryChange(t *testing.T) {
	const rounds = 300 // in all, under the 10,000 that a subscriber may lag by
	s := start(t)
	ids := names("pump-", 10)
	watchers := []*mqtttest.Watcher{
		s.live,
		s.watch(mqtttest.Subscription{Filter: "presence/+"}),
		mqtttest.Watch(t, s.addr, mqtttest.Options{ReceiveMaximum: 10}),
	}
	s.settle(watchers...)
	watchers[2].Pause()

	err := s.tool().Pipeline(rounds*len(ids), func(i int) mqtttest.Message {
		id, round := ids[i%len(ids)], i/len(ids)
		if round%2 == 1 {
			return unbindMessage(id)
		}
		return bindMessage(id, carrying(numbered(round)))
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range watchers {
		w.Resume()
		for _, id := range ids {
			for round := 0; round < rounds; round += 2 {
				w.Expect(id, online("").With(numbered(round)))
				w.Expect(id, offline(wire.Unbound, "").With(numbered(round)))
			}
		}
	}
}

func TestSubscriberThatFallsBehindSkipsButGetsDeletions(t *testing.T) {
	const rounds = 150 // in all, well past the 10,000 that a subscriber may lag by
	s := start(t)
	ids := names("pump-", 100)
	tool := s.tool()
	tool.bind("gone", "")
	tool.unbind("gone")
	s.live.Await("gone", offline(wire.Unbound, ""))
	slow := mqtttest.Watch(t, s.addr, mqtttest.Options{ReceiveMaximum: 10})
	s.settle(slow)
	slow.Pause()

	for n := range rounds {
		if err := tool.Pipeline(len(ids), func(i int) mqtttest.Message { return bindMessage(ids[i], carrying(numbered(n))) }); err != nil {
			t.Fatal(err)
		}
		if n == 5 {
			s.forget("gone")
		}
	}
	s.settle()

	slow.Resume()
	slow.Await("gone", deleted)
	for _, id := range ids {
		slow.Await(id, online("").With(numbered(rounds-1)))
	}
}

func TestResumedSessionIsBroughtUpToDate(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		session := mqtttest.Options{ID: "mosq-dashboard", Version: v, Resume: true, SessionExpiry: 60}
		s.change("changed", 1)
		s.change("gone", 1)
		w := mqtttest.Watch(t, s.addr, session)
		s.settle(w)
		w.Reset()
		s.awaitConnections(0)

		s.change("changed", 2)
		changed, added := s.change("changed", 3), s.change("added", 1)
		s.marking.unbind("gone")
		s.live.Expect("gone", offline(wire.Unbound, "").With(numbered(1)))
		s.forget("gone")

		w = mqtttest.Listen(t, s.addr, session)
		w.Await("changed", changed)
		w.Await("added", added)
		w.Await("changed", s.change("changed", 4))
		s.settle(w)
		if history := w.History("gone"); len(history) == 0 || !history[len(history)-1].Deleted {
			t.Errorf("of a device forgotten meanwhile the session got %v, want a deletion", history)
		}
	})
}

func TestCleanSessionForgetsItsSubscriptions(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.change(pump, 1)
	mqtttest.Watch(t, s.addr, mqtttest.Options{ID: "mosq-dashboard", SessionExpiry: 60}).Disconnect()

	w := mqtttest.Watch(t, s.addr, mqtttest.Options{ID: "mosq-dashboard"}, markerOnly)
	s.change(pump, 2)
	s.expectDevices(w)
}

func TestSharedSubscriptionToPresenceIsRefused(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		s.change(pump, 1)
		w := mqtttest.Listen(t, s.addr, mqtttest.Options{ID: "mosq-worker", Version: v})
		codes := w.Subscribe(
			mqtttest.Subscription{Filter: "$share/g/presence/#", QoS: 1},
			mqtttest.Subscription{Filter: "$share/g/presence/pump", QoS: 1},
			markerOnly,
		)
		if len(codes) != 3 || codes[0] < 0x80 || codes[1] < 0x80 || codes[2] != 1 {
			t.Errorf("got SUBACK % x, want two refusals and QoS 1", codes)
		}
		s.change(pump, 2)
		s.expectDevices(w)
	})
}
