package broker_test

import (
	"testing"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func TestResumedSession(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		o := options{ID: "d", Version: v, Resume: true, SessionExpiry: 60, ManualAcks: true}
		c := r.connect(o, filter{Filter: "t", QoS: 1})
		equal(t, "new session present", c.Connack.SessionPresent, false)
		r.publish(numbered(50, message{Topic: "t", QoS: 1})...)
		var want []string
		for range 50 {
			want = append(want, brief(c.Next())+" dup")
		}
		c.Disconnect()
		r.publish(message{Topic: "t", Payload: "not kept"}, message{Topic: "t", Payload: "kept", QoS: 1})

		o.ManualAcks = false
		if v == mqtttest.V5 {
			o.ReceiveMaximum = 2
		}
		c = r.connect(o)
		equal(t, "resumed session present", c.Connack.SessionPresent, v != mqtttest.V31)
		r.expect(c, append(want, "t=kept q1")...)

		o.Resume = false
		c = r.connect(o, filter{Filter: "other"})
		equal(t, "clean session present", c.Connack.SessionPresent, false)
		r.publish(message{Topic: "t", QoS: 1})
		r.expect(c)
	})
}

func TestExpiredSessionLosesItsSubscriptions(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.SessionExpiry, l.MaxQueuedMessages = 10*time.Millisecond, 0 })
		o := options{ID: "d", Version: mqtttest.V311, Resume: true}
		r.connect(o, filter{Filter: "t", QoS: 1}).Disconnect()
		mqtttest.Eventually(t, "the session's end", func() bool { return r.Stats().Sessions == 0 })
		r.publish(message{Topic: "t", QoS: 1})
		equal(t, "messages that were routed to it", r.Stats().Dropped, 0)
		equal(t, "session present", r.connect(o).Connack.SessionPresent, false)
	})
}

func TestSessionExpiryIsCappedAndCanBeWithdrawn(t *testing.T) {
	r := start(t, func(l *broker.Limits) { l.SessionExpiry = time.Hour })
	c := r.connect(options{ID: "d", SessionExpiry: 1<<32 - 1})
	equal(t, "granted", c.Connack.Properties.Numbers(mqtttest.PropSessionExpiry), []uint32{3600})
	must(t, c.Write([]byte("\xe0\x07\x00\x05\x11\x00\x00\x00\x00")))
	c.WaitClosed()
	equal(t, "sessions", r.Stats().Sessions, 0)
}

func TestWill(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		sub := r.connect(options{}, filter{Filter: "#", QoS: 2})
		leave := func(w will) *mqtttest.Client { return r.connect(options{ID: "d", Version: v, Will: &w}) }
		leave(will{Topic: "w", Payload: "withdrawn"}).Disconnect()
		leave(will{Topic: "denied", Payload: "x"}).Close()
		leave(will{Topic: "w", Payload: "taken over"})
		leave(will{Topic: "w", Payload: "lost", QoS: 1, Retain: true}).Close()
		equal(t, "will", brief(sub.Next()), "w=taken over q0")
		equal(t, "will", brief(sub.Next()), "w=lost q1")
		r.expect(r.connect(options{}, filter{Filter: "w"}), "w=lost q0 retain")
		sub.Until("end")

		leave(will{Topic: "w", Retain: true}).Close()
		equal(t, "empty will", brief(sub.Next()), "w= q0")
		r.expect(r.connect(options{}, filter{Filter: "w"}))
	})
}

func TestDisconnectMayAskForTheWill(t *testing.T) {
	r := start(t)
	sub := r.connect(options{}, filter{Filter: "w"})
	for disconnect, want := range map[string][]string{
		"\xe0\x01\x04": {"w=x q0"}, "\xe0\x02\x04\x00": {"w=x q0"}, "\xe0\x01\x00": nil, "\xe0\x02\x00\x00": nil,
	} {
		r.answer(string(options{Will: &will{Topic: "w", Payload: "x"}}.ConnectPacket()) + disconnect)
		r.expect(sub, want...)
	}
}

func TestWillKeepsItsProperties(t *testing.T) {
	r := start(t)
	sub := r.connect(options{}, filter{Filter: "w"})
	const properties = "\x10" + "\x18\x00\x00\x00\x09" + "\x03\x00\x01c" + "\x26\x00\x01k\x00\x01v" // The first is the Will Delay Interval.
	r.answer("\x10\x25\x00\x04MQTT\x05\x06\x00\x00\x00\x00\x01d" + properties + "\x00\x01w\x00\x01x" + "\xe0\x01\x04")
	equal(t, "properties", sub.Next().Properties, mqtttest.Properties{
		{Property: mqtttest.PropContentType, Text: "c"}, {Property: mqtttest.PropUser, Key: "k", Text: "v"},
	})
}

func TestDelayedWill(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		sub := r.connect(options{}, filter{Filter: "w"})
		leave := func(id string, delay, expiry uint32) {
			r.connect(options{ID: id, SessionExpiry: expiry, Will: &will{Topic: "w", Payload: id, Delay: delay}}).DisconnectWith(4)
		}
		leave("resumes", 3600, 3600)
		leave("starts afresh", 3600, 3600)
		r.expect(sub)
		r.connect(options{ID: "resumes", Resume: true}).Disconnect()
		r.connect(options{ID: "starts afresh"})
		r.expect(sub, "w=starts afresh q0")

		leave("delay ends", 1, 3600)
		leave("session ends", 3600, 1)
		equal(t, "wills", map[string]bool{sub.Next().Payload: true, sub.Next().Payload: true}, map[string]bool{"delay ends": true, "session ends": true})
		equal(t, "session present", r.connect(options{ID: "delay ends", Resume: true}).Connack.SessionPresent, true)
	})
}
