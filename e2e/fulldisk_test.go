//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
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
	d.T.Helper()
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
		d.T.Fatal(err)
	}
}

func serveOnFullDisk(t *testing.T, config string) daemon {
	t.Helper()
	return awaitServing(t, spawn(t, exec.Command("sh", "-c", `ulimit -S -f 0 && exec "$@"`, "sh", binary(t), "serve", "--config", config)))
}

// expectFailing returns after a commit of all the changes so far has failed,
// and an ordinary message has then reached each watcher.
func (d daemon) expectFailing(watchers ...*mqtttest.Watcher) {
	t := d.T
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
	d.Tool().MustPublish(mqtttest.Message{Topic: "news", Payload: "goes on", QoS: 1})
	for _, w := range watchers {
		mqtttest.Equal(t, "an ordinary message", w.Next().Payload, "goes on")
	}
}

func (d daemon) expectRecovery() {
	d.T.Helper()
	d.expectLogged("commits succeed again")
	code, _ := d.fetch("/healthz")
	mqtttest.Equal(d.T, "/healthz", code, http.StatusOK)
}

func TestFullDiskHoldsPresenceBackUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	// Each change is a record with the device's attributes: 200 MB, if all were kept.
	const devices, rounds, peakMiB = 500, 101, 180
	attributes, config := mqtttest.AttributesOfSize(4000), configPlus(t, "[presence]\nflap_count = 0\n")
	d := serve(t, config)
	live, stalled := d.Watch(), d.Watch()
	hub, leaver := d.Connect("hub"), d.Connect("leaver")
	hub.Bind("unbound", "")
	before := map[string]mqtttest.State{"hub": online(""), "leaver": online(""), "unbound": online("hub")}
	for id, state := range before {
		live.Expect(id, state)
	}
	stalled.Pause()

	d.fillDisk(true)
	leaver.Reset()
	hub.Unbind("unbound")
	d.Connect("arrival")
	d.expectLogged("commits are failing")
	hub.MustPublish(mqtttest.Message{Topic: "setpoint", Payload: "21", QoS: 1, Retain: true})
	if err := hub.Pipeline(rounds*devices, func(i int) mqtttest.Message {
		switch id, round := fmt.Sprint("pump-", i%devices), i/devices; {
		case round == 0:
			return mqtttest.BindMessage(id, mqtttest.Carrying(attributes))
		case round == rounds-1:
			return mqtttest.BindMessage(id, mqtttest.Carrying(mqtttest.Numbered(i%devices)))
		case round%2 == 0:
			return mqtttest.BindMessage(id, "")
		default:
			return mqtttest.UnbindMessage(id)
		}
	}); err != nil {
		t.Fatal(err)
	}
	late := mqtttest.Watch(t, d.Addr, mqtttest.Options{ID: "mosq-late"}.Resuming())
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
		after[fmt.Sprint("pump-", i)] = online("hub").With(mqtttest.Numbered(i))
	}
	for _, w := range []*mqtttest.Watcher{live, stalled, late, d.Watch()} {
		for id, state := range after {
			w.Await(id, state)
		}
	}
	d.expectRecovery()
	d.expectPeakUnder(peakMiB)

	d.kill()
	d = serve(t, config)
	mqtttest.Equal(t, "after a kill", d.RetainedRecord("pump-0").State(), offline(wire.Restart, "hub").With(mqtttest.Numbered(0)))
	reader := d.Tool()
	reader.Subscribe(mqtttest.Subscription{Filter: "setpoint"})
	mqtttest.Equal(t, "what was retained meanwhile", reader.Next().Payload, "21")
}

func TestStartOnAFullDiskServesNoDeadConnectionsDevice(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	d := serve(t, config)
	session := mqtttest.Options{ID: "mosq-resumed"}.Resuming()
	w, hub := d.Watch(), d.Connect("hub")
	mqtttest.Watch(t, d.Addr, session).Disconnect()
	d.Connect("returning")
	hub.Bind("held", "")
	hub.Bind("leased", longLease)
	for _, id := range []string{"hub", "returning", "held", "leased"} {
		w.AwaitFunc(id, "its record", anyRecord)
	}
	d.kill()

	d = serveOnFullDisk(t, config)
	watchers := []*mqtttest.Watcher{
		d.Watch(),
		d.Watch(mqtttest.Subscription{Filter: "presence/hub"}, mqtttest.Subscription{Filter: "presence/held"},
			mqtttest.Subscription{Filter: "presence/leased"}, mqtttest.Subscription{Filter: "presence/returning"}),
		mqtttest.Listen(t, d.Addr, session),
	}
	d.Connect("returning").Bind("returning", mqtttest.Carrying(mqtttest.Numbered(1)))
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
		w.Expect("returning", online("").With(mqtttest.Numbered(1)))
	}
	d.expectRecovery()
}

func TestAQueueLogThatCannotBeWrittenIsUnhealthy(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	d := serve(t, config)
	obstacle := mqtttest.WriteFile(t, filepath.Join(filepath.Dir(config), "presence.db.queues"), "This file takes the folder's place.")
	c := d.ConnectWith(dashboard(mqtttest.V311))
	c.Subscribe(ordersAndEnd...)
	c.Disconnect()
	d.Tool().MustPublish(mqtttest.Message{Topic: "orders/1", QoS: 1})
	mqtttest.Eventually(t, "/healthz to name the queue log", func() bool {
		code, body := d.fetch("/healthz")
		return code == http.StatusServiceUnavailable && strings.Contains(body, "queue log")
	})
	mqtttest.Equal(t, "the status names it", strings.Contains(d.report().Problem, "queue log"), true)

	noError(t, os.Remove(obstacle))
	mqtttest.Eventually(t, "/healthz to recover", func() bool {
		code, _ := d.fetch("/healthz")
		return code == http.StatusOK
	})
}

func TestStopOnAFullDiskCountsAsACrash(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	d := serve(t, config)
	w := d.Watch()
	d.Connect("pump")
	w.Expect("pump", online(""))

	d.fillDisk(true)
	if err := d.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	mqtttest.Equal(t, "exit status", d.wait(), 1)
	w.WaitClosed()
	mqtttest.Equal(t, "records published at the stop", len(w.Unread("pump")), 0)
	mqtttest.Equal(t, "after the next start", serve(t, config).RetainedRecord("pump").State(), offline(wire.Restart, ""))
}
