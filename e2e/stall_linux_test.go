package e2e

import (
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestFrozenGatewayBlamesNoDevice(t *testing.T) {
	t.Parallel()
	d := serve(t, configPlus(t, "[[devices]]\nmatch = 'beat-*'\nstrategy = 'heartbeat'\ntimeout = '3s'\n"))
	w := d.Watch()
	// A device sends from the moment that it is there, since on a busy machine
	// connecting the others can take longer than its keepalive.
	var senders sync.WaitGroup
	done := make(chan struct{})
	defer senders.Wait()
	defer close(done)
	var ids []string
	keepSending := func(id string, c *mqtttest.Client) {
		ids = append(ids, id)
		senders.Go(func() {
			for {
				if _, err := c.Send(mqtttest.Message{Topic: wire.DeviceTopic(id, "temperature")}); err != nil {
					t.Errorf("%s cannot send: %v", id, err)
					return
				}
				select {
				case <-done:
					return
				case <-time.After(200 * time.Millisecond):
				}
			}
		})
	}
	hub := d.ConnectWith(mqtttest.Options{ID: "hub", KeepAlive: 2})
	keepSending("hub", hub)
	for i := range 10 {
		plain, beating, leased := fmt.Sprint("plain-", i), fmt.Sprint("beat-", i), fmt.Sprint("leased-", i)
		keepSending(plain, d.ConnectWith(mqtttest.Options{ID: plain, KeepAlive: 2}))
		keepSending(beating, d.Connect(beating))
		hub.Bind(leased, `{"ttl":3}`)
		keepSending(leased, hub)
	}
	// A device that has really died must still be found out afterwards.
	d.Connect("beat-dead")

	noError(t, d.cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(4 * time.Second)
	noError(t, d.cmd.Process.Signal(syscall.SIGCONT))

	w.Await("beat-dead", mqtttest.State{Bound: true, Reason: wire.Silent})
	for _, id := range ids {
		if records := w.Unread(id); len(records) != 1 || !records[0].IsReporting {
			t.Errorf("%s has the records %s, want one that reports", id, records)
		}
	}
	d.expectLogged("the gateway was stalled")
}
