package e2e

import (
	"fmt"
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
	hub := d.ConnectWith(mqtttest.Options{ID: "hub", KeepAlive: 2})
	ids, senders := []string{}, map[string]*mqtttest.Client{}
	for i := range 20 {
		plain, beating, leased := fmt.Sprint("plain-", i), fmt.Sprint("beat-", i), fmt.Sprint("leased-", i)
		senders[plain] = d.ConnectWith(mqtttest.Options{ID: plain, KeepAlive: 2})
		senders[beating], senders[leased] = d.Connect(beating), hub
		hub.Bind(leased, `{"ttl":3}`)
		ids = append(ids, plain, beating, leased)
	}
	// A device that has really died must still be found out afterwards.
	d.Connect("beat-dead")
	keepSending := func(until func() bool) {
		for ; !until(); time.Sleep(200 * time.Millisecond) {
			for id, c := range senders {
				_, err := c.Send(mqtttest.Message{Topic: wire.DeviceTopic(id, "temperature")})
				noError(t, err)
			}
		}
	}

	noError(t, d.cmd.Process.Signal(syscall.SIGSTOP))
	thaw := time.Now().Add(4 * time.Second)
	keepSending(func() bool { return time.Now().After(thaw) })
	noError(t, d.cmd.Process.Signal(syscall.SIGCONT))
	keepSending(func() bool { return len(w.Unread("beat-dead")) == 2 || time.Since(thaw) > mqtttest.Patience })

	w.Await("beat-dead", mqtttest.State{Bound: true, Reason: wire.Silent})
	for _, id := range ids {
		if records := w.Unread(id); len(records) != 1 || !records[0].IsReporting {
			t.Errorf("%s has the records %s, want one that reports", id, records)
		}
	}
	d.expectLogged("the gateway was stalled")
}
