//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// fillDisk makes every write of the gateway's to a file fail, as a full disk
// does at its worst, or with false lets them succeed again.
func (d daemon) fillDisk(full bool) {
	d.endpoint.t.Helper()
	var limit unix.Rlimit
	err := unix.Prlimit(d.cmd.Process.Pid, unix.RLIMIT_FSIZE, nil, &limit)
	limit.Cur = limit.Max
	if full {
		limit.Cur = 0
	}
	if err == nil {
		err = unix.Prlimit(d.cmd.Process.Pid, unix.RLIMIT_FSIZE, &limit, nil)
	}
	if err != nil {
		d.endpoint.t.Fatal(err)
	}
}

func serveOnFullDisk(t *testing.T, config string) daemon {
	t.Helper()
	binary, err := buildBinary()
	if err != nil {
		t.Fatal(err)
	}
	return awaitServing(t, spawn(t, exec.Command("sh", "-c", `ulimit -S -f 0 && exec "$@"`, "sh", binary, "serve", "--config", config)))
}

// expectFailing returns after a commit of all the changes so far has failed,
// and an ordinary message has then reached each watcher.
func (d daemon) expectFailing(watchers ...*mqtttest.Watcher) {
	t := d.endpoint.t
	t.Helper()
	mqtttest.Eventually(t, "the pool to be idle", func() bool {
		p := d.report().Pool
		return p.Running+p.Ready+p.Blocked == 0
	})
	before := d.report().Storage.Failures
	mqtttest.Eventually(t, "commits to fail", func() bool { return d.report().Storage.Failures >= before+2 })
	if code, body := d.fetch("/healthz"); code != http.StatusServiceUnavailable || !strings.Contains(body, syscall.EFBIG.Error()) {
		t.Errorf("/healthz is %d %s, want 503 and the cause", code, body)
	}

	for _, w := range watchers {
		w.Subscribe(mqtttest.Subscription{Filter: "news", QoS: 1})
	}
	d.tool().publish(mqtttest.Message{Topic: "news", Payload: "goes on", QoS: 1})
	for _, w := range watchers {
		equal(t, "an ordinary message", w.Next().Payload, "goes on")
	}
}

func (d daemon) expectRecovery() {
	d.endpoint.t.Helper()
	d.expectLogged("commits succeed again")
	code, _ := d.fetch("/healthz")
	equal(d.endpoint.t, "/healthz", code, http.StatusOK)
}

func TestFullDiskHoldsPresenceBackUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	// Each change is a record with the device's attributes: 200 MB, if all were kept.
	const devices, rounds, peakMiB = 500, 101, 180
	attributes, config := attributesOf(4000), configPlus(t, "[presence]\nflap_count = 0\n")
	d := serve(t, config)
	live, stalled := d.watch(), d.watch()
	hub, leaver := d.connect("hub"), d.connect("leaver")
	hub.bind("unbound", "")
	before := map[string]mqtttest.State{"hub": online(""), "leaver": online(""), "unbound": online("hub")}
	for id, state := range before {
		live.Expect(id, state)
	}
	stalled.Pause()

	d.fillDisk(true)
	leaver.Reset()
	hub.unbind("unbound")
	d.connect("arrival")
	d.expectLogged("commits are failing")
	hub.publish(mqtttest.Message{Topic: "setpoint", Payload: "21", QoS: 1, Retain: true})
	if err := hub.Pipeline(rounds*devices, func(i int) mqtttest.Message {
		switch id, round := fmt.Sprint("pump-", i%devices), i/devices; {
		case round == 0:
			return bindMessage(id, carrying(attributes))
		case round == rounds-1:
			return bindMessage(id, carrying(numbered(i%devices)))
		case round%2 == 0:
			return bindMessage(id, "")
		default:
			return unbindMessage(id)
		}
	}); err != nil {
		t.Fatal(err)
	}
	late := mqtttest.Watch(t, d.addr, resuming(mqtttest.Options{ID: "mosq-late"}))
	for id, state := range before {
		late.Expect(id, state)
	}
	d.expectFailing(live, late)
	for _, w := range []*mqtttest.Watcher{live, late} {
		for _, id := range w.Devices() {
			if unread := w.Unread(id); len(unread) > 0 {
				t.Fatalf("%.200s was published, and cannot be on disk", unread[0])
			}
		}
	}

	d.fillDisk(false)
	stalled.Resume()
	after := map[string]mqtttest.State{
		"leaver": offline(wire.ConnectionLost, ""), "unbound": offline(wire.Unbound, "hub"), "arrival": online(""),
	}
	for i := range devices {
		after[fmt.Sprint("pump-", i)] = online("hub").With(numbered(i))
	}
	for _, w := range []*mqtttest.Watcher{live, stalled, late, d.watch()} {
		for id, state := range after {
			w.Await(id, state)
		}
	}
	d.expectRecovery()
	d.expectPeakUnder(peakMiB)

	d.kill()
	d = serve(t, config)
	equal(t, "after a kill", d.retained("pump-0").State(), offline(wire.Restart, "hub").With(numbered(0)))
	reader := d.tool()
	reader.Subscribe(mqtttest.Subscription{Filter: "setpoint"})
	equal(t, "what was retained meanwhile", reader.Next().Payload, "21")
}

func TestStartOnAFullDiskServesNoDeadConnectionsDevice(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	d := serve(t, config)
	session := resuming(mqtttest.Options{ID: "mosq-resumed"})
	w, hub := d.watch(), d.connect("hub")
	mqtttest.Watch(t, d.addr, session).Disconnect()
	d.connect("returning")
	hub.bind("held", "")
	hub.bind("leased", longLease)
	for _, id := range []string{"hub", "returning", "held", "leased"} {
		w.AwaitFunc(id, "its record", anyRecord)
	}
	d.kill()

	d = serveOnFullDisk(t, config)
	watchers := []*mqtttest.Watcher{
		d.watch(),
		d.watch(mqtttest.Subscription{Filter: "presence/hub"}, mqtttest.Subscription{Filter: "presence/held"},
			mqtttest.Subscription{Filter: "presence/leased"}, mqtttest.Subscription{Filter: "presence/returning"}),
		mqtttest.Listen(t, d.addr, session),
	}
	d.connect("returning").bind("returning", carrying(numbered(1)))
	d.expectFailing(watchers...)
	for _, w := range watchers {
		if ids := w.Devices(); len(ids) > 0 {
			t.Errorf("got records of %q before the start was committed", ids)
		}
	}
	for _, path := range []string{"", "/held", "/held/history"} {
		if status, body := d.fetch("/api/v1/devices" + path); status != http.StatusServiceUnavailable {
			t.Errorf("/api/v1/devices%s is %s", path, body)
		}
	}

	d.fillDisk(false)
	for _, w := range watchers {
		w.Expect("hub", offline(wire.Restart, ""))
		w.Expect("held", offline(wire.Restart, "hub"))
		w.Expect("leased", online("hub"))
		w.Expect("returning", online("").With(numbered(1)))
	}
	d.expectRecovery()
}

func TestStopOnAFullDiskCountsAsACrash(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	d := serve(t, config)
	w := d.watch()
	d.connect("pump")
	w.Expect("pump", online(""))

	d.fillDisk(true)
	if err := d.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	equal(t, "exit status", d.wait(), 1)
	w.WaitClosed()
	equal(t, "records published at the stop", len(w.Unread("pump")), 0)
	equal(t, "after the next start", serve(t, config).retained("pump").State(), offline(wire.Restart, ""))
}
