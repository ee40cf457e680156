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
