package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// dashboard is a tool whose session outlives its connection.
func dashboard(v mqtttest.Version) mqtttest.Options {
	return mqtttest.Options{ID: "mosq-dashboard", Version: v, Resume: true, SessionExpiry: 3600}
}

var ordersAndEnd = []mqtttest.Subscription{{Filter: "orders/#", QoS: 2}, {Filter: "end", QoS: 1}}

func TestSubscriptionsSurviveAKillAndNothingIsReplayed(t *testing.T) {
	t.Parallel()
	config, o := newConfig(t), dashboard(mqtttest.V311)
	d := serve(t, config)
	c := d.ConnectWith(o)
	c.Subscribe(slices.Concat(ordersAndEnd, []mqtttest.Subscription{{Filter: "dropped", QoS: 1}})...)
	c.Disconnect()
	d.Tool().MustPublish(mqtttest.Message{Topic: "orders/1", Payload: "once", QoS: 2})
	if err := d.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Skipf("no orderly stop by signal here: %v", err)
	}
	mqtttest.Equal(t, "exit status", d.wait(), 0)

	d = serve(t, config)
	c = d.ConnectWith(o)
	mqtttest.Equal(t, "after a stop", mqtttest.Payloads(d.queuedFor(c)), "once")
	long := strings.Repeat("x", 65_000)
	c.Subscribe(mqtttest.Subscription{Filter: long, QoS: 1})
	c.Unsubscribe("dropped")
	d.kill()

	d = serve(t, config)
	d.Tool().MustPublish(mqtttest.Message{Topic: "dropped", Payload: "unwanted", QoS: 1})
	d.Tool().MustPublish(mqtttest.Message{Topic: long, Payload: "new", QoS: 1})
	mqtttest.Equal(t, "after a kill", mqtttest.Payloads(d.queuedFor(d.ConnectWith(o))), "new")
}

func TestQueuedMessagesSurviveKills(t *testing.T) {
	t.Parallel()
	const orders = 600
	config, o := newConfig(t), dashboard(mqtttest.V5)
	d := serve(t, config)
	c := d.ConnectWith(o)
	c.Subscribe(ordersAndEnd...)
	c.Disconnect()
	noError(t, d.Tool().Pipeline(orders, func(i int) mqtttest.Message {
		return mqtttest.Message{Topic: "orders/1", Payload: fmt.Sprint(i), QoS: 2}
	}))
	// That this takes under a second is tested in the broker's package, on a clock that is exact.
	mqtttest.Eventually(t, "the last order to be on disk", func() bool {
		files, _ := filepath.Glob(filepath.Join(filepath.Dir(config), "presence.db.queues", "*"))
		return len(files) > 0 && strings.Contains(fileText(t, files[len(files)-1]), fmt.Sprint("\x00\x03", orders-1))
	})

	// Each kill comes in the middle of the delivery, with a window of messages in flight.
	const window = 50
	o.ManualAcks, o.ReceiveMaximum = true, window
	packetIDs := map[int]uint16{}
	for first := 0; first < orders; first += orders / 3 {
		d.kill()
		d = serve(t, config)
		c = d.ConnectWith(o)
		for i := first; i < min(first+orders/3+window, orders); i++ {
			m := c.Next()
			mqtttest.Equal(t, "order", m.Payload, fmt.Sprint(i))
			if id, unanswered := packetIDs[i]; unanswered {
				mqtttest.Equal(t, "packet id of the repeat", m.PacketID, id)
			}
			packetIDs[i] = m.PacketID
			if i < first+orders/3 {
				c.Ack(m)
			}
		}
	}
	mqtttest.Equal(t, "further messages", mqtttest.Payloads(d.queuedFor(c)), "")
}

func TestResumedSessionIsBroughtUpToDateAfterAKill(t *testing.T) {
	t.Parallel()
	config, o := newConfig(t), dashboard(mqtttest.V5)
	d := serve(t, config)
	w := mqtttest.Watch(t, d.Addr, o)
	d.Connect("valve")
	d.Tool().Bind("meter", longLease)
	w.Await("valve", online(""))
	w.Await("meter", online(""))
	d.kill()

	w = mqtttest.Listen(t, serve(t, config).Addr, o)
	w.Expect("valve", offline(wire.Restart, ""))
	w.Expect("meter", online(""))
}

func TestResumedSessionGetsOnlyWhatItMissedOverARestart(t *testing.T) {
	t.Parallel()
	s := start(t)
	w := mqtttest.Watch(t, s.Addr, dashboard(mqtttest.V5))
	for _, id := range []string{"same", "changed", "forgotten"} {
		s.Connect(id).Disconnect()
		w.Await(id, offline(wire.Disconnected, ""))
	}
	w.Disconnect()
	s.Connect("changed")
	s.live.Await("changed", offline(wire.Disconnected, ""))
	s.live.Await("forgotten", offline(wire.Disconnected, ""))
	s.forget("forgotten")

	s.stop()
	s.start()
	w = mqtttest.Listen(t, s.Addr, dashboard(mqtttest.V5))
	w.Expect("changed", offline(wire.Shutdown, ""))
	w.Expect("forgotten", deleted)
	s.expectDevices(w, "changed", "forgotten")
}

func TestResumedSessionIsBroughtUpToDateFromAnOlderFile(t *testing.T) {
	t.Parallel()
	s := start(t)
	o := dashboard(mqtttest.V5)
	w := mqtttest.Watch(t, s.Addr, o)
	w.Subscribe(ordersAndEnd...)
	s.Connect("valve").Disconnect()
	w.Await("valve", offline(wire.Disconnected, ""))
	w.Disconnect()
	s.Tool().MustPublish(mqtttest.Message{Topic: "orders/1", Payload: "once", QoS: 2})
	s.stop()
	older, err := os.ReadFile(s.cfg.Storage.Path)
	if err != nil {
		t.Fatal(err)
	}

	s.start()
	w = mqtttest.Listen(t, s.Addr, o)
	mqtttest.Equal(t, "messages", mqtttest.Payloads(s.queuedFor(w.Client)), "once")
	s.Tool().Bind("valve", longLease)
	newest := w.Await("valve", online(""))
	s.stop()
	if err := os.WriteFile(s.cfg.Storage.Path, older, 0o600); err != nil {
		t.Fatal(err)
	}

	s.start()
	w = mqtttest.Listen(t, s.Addr, o)
	if r := w.Expect("valve", offline(wire.Disconnected, "")); r.Seq <= newest.Seq {
		t.Errorf("got %s after %s", r, newest)
	}
	mqtttest.Equal(t, "messages from the older file", mqtttest.Payloads(s.queuedFor(w.Client)), "")
}

func TestResubscribingCausesNoCommit(t *testing.T) {
	t.Parallel()
	s := start(t)
	var commits uint64
	for i := range 5 {
		c := s.ConnectWith(dashboard(mqtttest.V311))
		c.Subscribe(ordersAndEnd...)
		c.Subscribe(mqtttest.Subscription{Filter: "presence/#", QoS: 1})
		c.Disconnect()
		stats := s.gw.Stats().Storage
		if i > 0 {
			mqtttest.Equal(t, fmt.Sprint("commits and waiting changes after visit ", i), stats.Commits+uint64(stats.Backlog), commits)
		}
		commits = stats.Commits
	}
}
