package e2e

import (
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// markerOnly lets a watcher with a narrow filter take part in [site.settle].
var markerOnly = mqtttest.Subscription{Filter: wire.PresenceTopic(marker), QoS: 1}

// change gives a device new attributes and waits until they are published.
func (s *site) change(id string, n int) mqtttest.State {
	s.T.Helper()
	s.markerTool.Bind(id, mqtttest.Carrying(mqtttest.Numbered(n)))
	return s.live.Await(id, online("").With(mqtttest.Numbered(n))).State()
}

func TestSlashInAnIDStaysInOneTopicLevel(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.change("a", 1)
	first := s.change("a/b", 1)
	escaped := s.Watch(mqtttest.Subscription{Filter: "presence/a%2Fb", QoS: 1}, markerOnly)
	unescaped := s.Watch(mqtttest.Subscription{Filter: "presence/a/b", QoS: 1}, markerOnly)
	escaped.Expect("a/b", first)
	escaped.Expect("a/b", s.change("a/b", 2))
	s.expectDevices(escaped, "a/b")
	s.expectDevices(unescaped)
}

func TestSubscriberThatKeepsUpGetsEveryChange(t *testing.T) {
	needCores(t)
	const rounds = 300 // in all, under the 10,000 that a subscriber may lag by
	s := start(t)
	ids := names("pump-", 10)
	watchers := []*mqtttest.Watcher{
		s.live,
		s.Watch(mqtttest.Subscription{Filter: "presence/+"}),
		mqtttest.Watch(t, s.Addr, mqtttest.Options{ReceiveMaximum: 10}),
	}
	s.awaitRecords(watchers...)
	watchers[2].Pause()

	err := s.Tool().Pipeline(rounds*len(ids), func(i int) mqtttest.Message {
		id, round := ids[i%len(ids)], i/len(ids)
		if round%2 == 1 {
			return mqtttest.UnbindMessage(id)
		}
		return mqtttest.BindMessage(id, mqtttest.Carrying(mqtttest.Numbered(round)))
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range watchers {
		w.Resume()
		for _, id := range ids {
			for round := 0; round < rounds; round += 2 {
				w.Expect(id, online("").With(mqtttest.Numbered(round)))
				w.Expect(id, offline(wire.Unbound, "").With(mqtttest.Numbered(round)))
			}
		}
	}
}

func TestSubscriberThatFallsBehindSkipsButGetsDeletions(t *testing.T) {
	needCores(t)
	const rounds = 150 // in all, well past the 10,000 that a subscriber may lag by
	s := start(t)
	ids := names("pump-", 100)
	tool := s.Tool()
	tool.Bind("gone", "")
	tool.Unbind("gone")
	s.live.Await("gone", offline(wire.Unbound, ""))
	slow := mqtttest.Watch(t, s.Addr, mqtttest.Options{ReceiveMaximum: 10})
	s.awaitRecords(slow)
	slow.Pause()

	for n := range rounds {
		if err := tool.Pipeline(len(ids), func(i int) mqtttest.Message {
			return mqtttest.BindMessage(ids[i], mqtttest.Carrying(mqtttest.Numbered(n)))
		}); err != nil {
			t.Fatal(err)
		}
		if n == 5 {
			s.forget("gone")
		}
	}
	s.awaitRecords()

	slow.Resume()
	slow.Await("gone", deleted)
	for _, id := range ids {
		slow.Await(id, online("").With(mqtttest.Numbered(rounds-1)))
	}
}
