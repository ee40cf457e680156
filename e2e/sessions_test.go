package e2e

import (
	"fmt"
	"os"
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

// owedTo returns what c has been queued so far. It must subscribe to "end".
func (e endpoint) owedTo(c *mqtttest.Client) []mqtttest.Message {
	e.t.Helper()
	e.tool().publish(mqtttest.Message{Topic: "end", QoS: 1})
	return c.Until("end")
}

var ordersAndEnd = []mqtttest.Subscription{{Filter: "orders/#", QoS: 2}, {Filter: "end", QoS: 1}}

func TestSubscriptionsSurviveAKillAndNothingIsReplayed(t *testing.T) {
	t.Parallel()
	config, o := newConfig(t), dashboard(mqtttest.V311)
	d := serve(t, config)
	c := d.connectWith(o)
	c.Subscribe(slices.Concat(ordersAndEnd, []mqtttest.Subscription{{Filter: "dropped", QoS: 1}})...)
	c.Disconnect()
	d.tool().publish(mqtttest.Message{Topic: "orders/1", Payload: "once", QoS: 2})
	if err := d.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Skipf("no orderly stop by signal here: %v", err)
	}
	equal(t, "exit status", d.wait(), 0)

	d = serve(t, config)
	c = d.connectWith(o)
	equal(t, "after a stop", payloadsOf(d.owedTo(c.Client)), "once")
	long := strings.Repeat("x", 65_000)
	c.Subscribe(mqtttest.Subscription{Filter: long, QoS: 1})
	c.Unsubscribe("dropped")
	d.kill()

	d = serve(t, config)
	d.tool().publish(mqtttest.Message{Topic: "dropped", Payload: "unwanted", QoS: 1})
	d.tool().publish(mqtttest.Message{Topic: long, Payload: "new", QoS: 1})
	equal(t, "after a kill", payloadsOf(d.owedTo(d.connectWith(o).Client)), "new")
}

func TestResumedSessionIsBroughtUpToDateAfterAKill(t *testing.T) {
	t.Parallel()
	config, o := newConfig(t), dashboard(mqtttest.V5)
	d := serve(t, config)
	w := mqtttest.Watch(t, d.addr, o)
	d.connect("valve")
	d.tool().bind("meter", longLease)
	w.Await("valve", online(""))
	w.Await("meter", online(""))
	d.kill()

	w = mqtttest.Listen(t, serve(t, config).addr, o)
	w.Expect("valve", offline(wire.Restart, ""))
	w.Expect("meter", online(""))
}

func TestResumedSessionGetsOnlyWhatItMissedOverARestart(t *testing.T) {
	t.Parallel()
	s := start(t)
	w := mqtttest.Watch(t, s.addr, dashboard(mqtttest.V5))
	for _, id := range []string{"same", "changed", "forgotten"} {
		s.connect(id).Disconnect()
		w.Await(id, offline(wire.Disconnected, ""))
	}
	w.Disconnect()
	s.connect("changed")
	s.live.Await("changed", offline(wire.Disconnected, ""))
	s.live.Await("forgotten", offline(wire.Disconnected, ""))
	s.forget("forgotten")

	s.stop()
	s.start()
	w = mqtttest.Listen(t, s.addr, dashboard(mqtttest.V5))
	w.Expect("changed", offline(wire.Shutdown, ""))
	w.Expect("forgotten", deleted)
	s.expectDevices(w, "changed", "forgotten")
}

func TestResumedSessionIsBroughtUpToDateFromAnOlderFile(t *testing.T) {
	t.Parallel()
	s := start(t)
	o := dashboard(mqtttest.V5)
	w := mqtttest.Watch(t, s.addr, o)
	w.Subscribe(ordersAndEnd...)
	s.connect("valve").Disconnect()
	w.Await("valve", offline(wire.Disconnected, ""))
	w.Disconnect()
	s.tool().publish(mqtttest.Message{Topic: "orders/1", Payload: "once", QoS: 2})
	s.stop()
	older, err := os.ReadFile(s.cfg.Storage.Path)
	if err != nil {
		t.Fatal(err)
	}

	s.start()
	w = mqtttest.Listen(t, s.addr, o)
	equal(t, "messages", payloadsOf(s.owedTo(w.Client)), "once")
	s.tool().bind("valve", longLease)
	newest := w.Await("valve", online(""))
	s.stop()
	if err := os.WriteFile(s.cfg.Storage.Path, older, 0o600); err != nil {
		t.Fatal(err)
	}

	s.start()
	w = mqtttest.Listen(t, s.addr, o)
	if r := w.Expect("valve", offline(wire.Disconnected, "")); r.Seq <= newest.Seq {
		t.Errorf("got %s after %s", r, newest)
	}
	equal(t, "messages from the older file", payloadsOf(s.owedTo(w.Client)), "")
}

func TestResubscribingCausesNoCommit(t *testing.T) {
	t.Parallel()
	s := start(t)
	var commits uint64
	for i := range 5 {
		c := s.connectWith(dashboard(mqtttest.V311))
		c.Subscribe(ordersAndEnd...)
		c.Subscribe(mqtttest.Subscription{Filter: "presence/#", QoS: 1})
		c.Disconnect()
		stats := s.gw.Stats().Storage
		if i > 0 {
			equal(t, fmt.Sprint("commits and waiting changes after visit ", i), stats.Commits+uint64(stats.Backlog), commits)
		}
		commits = stats.Commits
	}
}
