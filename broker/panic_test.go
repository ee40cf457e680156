package broker_test

import (
	"testing"
	"testing/synctest"

	"example.com/rollcall/broker"
)

func TestPanicEndsOnlyItsConnection(t *testing.T) {
	const (
		subscribe = "\x82\x07\x00\x01\x00\x00\x01t\x00"
		publish   = "\x30\x05\x00\x01t\x00x"
		retain    = "\x31\x05\x00\x01t\x00x"
		withWill  = "\xe0\x01\x04"
	)
	lost, disconnected := []broker.Cause{broker.Lost}, []broker.Cause{broker.Disconnected}
	for name, tt := range map[string]struct {
		method, sends string
		causes        []broker.Cause // causes is nil if the Peer is never attached.
	}{
		"in Admit":                {"Admit", "", nil},
		"with the table locked":   {"Attach", "", nil},
		"before the CONNACK":      {"Recheck", "", lost},
		"in Publish":              {"Publish", publish, lost},
		"with the router locked":  {"MaySubscribe", subscribe, lost},
		"while a message is kept": {"MayRead", retain, lost},
		"during a flush":          {"Sync", subscribe, lost},
		"in Detach":               {"Detach", withWill, disconnected},
		"while the will is sent":  {"Will", withWill, disconnected},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				r := startInMemory(t, func(l *broker.Limits) { l.MaxSessions = 1 })
				bystander := r.connect(options{ID: "bystander"}, filter{Filter: "t"})
				synctest.Wait()
				o := persistent("d")
				o.Will = &will{Topic: "w"}
				r.panicIn.Store(tt.method)
				r.answer(string(o.ConnectPacket()) + tt.sends)

				r.expectPanic(tt.method)
				equal(t, "causes", r.peer("d").causes, tt.causes)
				equal(t, "connections", r.Stats().Connections, 1)

				// Each of these steps needs a lock, or a place, that the connection held.
				r.connect(o, filter{Filter: "other"}).Publish(retainedOn("t", "after"))
				r.expect(bystander, "t=after q0")
			})
		})
	}
}

func TestPanicWhileSendingEndsTheSession(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		c := r.connect(persistent("d"), filter{Filter: "feed/#", QoS: 1})
		synctest.Wait()
		r.panicIn.Store("MayRead")
		r.set("feed/pump", "1")
		equal(t, "code", c.WaitClosed().Code, 0x83)
		r.expectPanic("MayRead")
		equal(t, "cause", r.cause("d"), broker.Lost)

		// The change was read but never sent, so the client must subscribe afresh to get it.
		c = r.connect(persistent("d"), filter{Filter: "feed/#", QoS: 1})
		equal(t, "CONNACK", c.Connack.SessionPresent, false)
		r.expect(c, "feed/pump=1 q1 retain")
	})
}

// expectPanic checks that a panic was logged with its stack, and not blamed on the client.
func (r *rig) expectPanic(method string) {
	r.t.Helper()
	r.expectRefusals("protocol_error", 0)
	equal(r.t, "lines about the panic", r.logged(`level=ERROR msg="closing a connection after a panic`), 1)
	equal(r.t, "lines with its value", r.logged("a bug in "+method), 1)
	equal(r.t, "lines with its stack", r.logged("broker_test.(*rig).maybePanic"), 1)
}
