package broker_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func TestQoSIsTheLowerOfBothSides(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		c := r.connect(options{ID: "d", Version: v})
		for granted := range byte(3) {
			equal(t, "SUBACK", c.Subscribe(filter{Filter: "t", QoS: granted}, filter{Filter: "end"}), []byte{granted, 0})
			for qos := range byte(3) {
				equal(t, "code", c.Publish(message{Topic: "t", Payload: "x", QoS: qos}), 0)
				equal(t, "message", brief(c.Next()), fmt.Sprint("t=x q", min(qos, granted)))
			}
		}
		c.Unsubscribe("t")
		r.publish(message{Topic: "t"})
		r.expect(c)
	})
}

func TestRepeatedQoS2MessageIsPassedOnOnce(t *testing.T) {
	r := start(t)
	sub := r.connect(options{}, filter{Filter: "t"})
	connect := string(options{ID: "d", Resume: true, SessionExpiry: 60}.ConnectPacket())
	const body, pubrec, pubrel, pubcomp, bye = "\x07\x00\x01t\x00\x07\x00", "\x50\x02\x00\x07", "\x62\x02\x00\x07", "\x70\x02\x00\x07", "\xe0\x00"
	for _, step := range [][2]string{
		{"\x34" + body + "a" + "\x3c" + body + "a", pubrec + pubrec},
		{"\x3c" + body + "a" + pubrel + "\x34" + body + "b", pubrec + pubcomp + pubrec},
	} {
		got := r.answer(connect + step[0] + bye)
		equal(t, "answers after CONNACK", got[2+got[1]:], step[1])
	}
	r.expect(sub, "t=a q0", "t=b q0")
}

func TestClientMayUseAllOfReceiveMaximum(t *testing.T) {
	r := start(t)
	limit := int(r.connect(options{}).Connack.Properties.Numbers(mqtttest.PropReceiveMaximum)[0])
	sent := options{ID: "d"}.ConnectPacket()
	for id := 1; id <= limit; id++ {
		sent = append(sent, 0x34, 6, 0, 1, 't', byte(id>>8), byte(id), 0)
	}
	r.answer(string(sent) + "\x30\x04\x00\x01t\x00" + "\xe0\x00") // A message at QoS 0 does not count.
	equal(t, "cause", r.cause("d"), broker.Disconnected)
}

func TestPacketIDsOfBothDirectionsAreApart(t *testing.T) {
	r := start(t)
	o := options{ID: "d", Resume: true, SessionExpiry: 60, ManualAcks: true}
	c := r.connect(o, filter{Filter: "t", QoS: 2})
	r.publish(message{Topic: "t", QoS: 1}, message{Topic: "t", QoS: 2})
	for range 2 {
		m := c.Next()
		equal(t, "code", c.Publish(message{Topic: "other", QoS: m.QoS, PacketID: m.PacketID}), 0)
	}
	r.expect(r.connect(o), "t= q1 dup", "t= q2 dup")
}

func TestReceiveMaximum(t *testing.T) {
	r := start(t)
	for _, qos := range []byte{1, 2} {
		c := r.connect(options{ReceiveMaximum: 3, ManualAcks: true}, filter{Filter: "t", QoS: qos})
		sent := numbered(30, message{Topic: "t", QoS: qos})
		r.publish(sent...)
		for batch := range slices.Chunk(sent, 3) {
			got := []message{c.Next(), c.Next(), c.Next()}
			must(t, c.Ping()) // The client fails the test if a fourth message arrives.
			for i, m := range slices.Backward(got) {
				equal(t, "message", brief(m), brief(batch[i]))
				c.Ack(m)
			}
		}
	}
}

func TestBurstArrivesWholeAndInOrder(t *testing.T) {
	r := start(t)
	c := r.connect(options{}, filter{Filter: "t", QoS: 1})
	c.Pause()
	sent := numbered(9000, message{Topic: "t", QoS: 1}) // Mochi's own server holds only 8,192.
	r.publish(sent...)
	c.Resume()
	for _, m := range sent {
		equal(t, "payload", c.Next().Payload, m.Payload)
	}
}

func TestRefusedMessageGoesNowhere(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		c := r.connect(options{ID: "d", Version: v}, filter{Filter: "denied"}, filter{Filter: "$SYS/#"})
		for _, name := range []string{"denied", "$SYS/x"} {
			for qos := range byte(3) {
				var want byte
				if v == mqtttest.V5 && qos > 0 {
					want = 0x87
				}
				equal(t, "code", c.Publish(message{Topic: name, Payload: "x", QoS: qos, Retain: true}), want)
			}
		}
		r.expect(c)
		r.expect(r.connect(options{}, filter{Filter: "#"}))
	})
}

func TestNoClientPublishesUnderTheFeed(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		r.set("feed/a", "real")
		c := r.connect(options{ID: "d", Version: v}, filter{Filter: "feed/#"})
		for _, name := range []string{"feed/a", "feed", "feed/", "feed/a/b"} {
			c.Publish(message{Topic: name, Payload: "forged", QoS: 1, Retain: true})
			o := options{ID: "w", Version: v, Will: &will{Topic: name, Payload: "forged"}}
			equal(t, "CONNACK", r.refused(o), codeIn(v, codeNotAuthorized, 5))
		}
		r.expect(c, "feed/a=real q0 retain")
	})
}

func TestOverlappingFiltersGetOneCopy(t *testing.T) {
	r := start(t)
	c := r.connect(options{}, filter{Filter: "a/+", ID: 1})
	c.Subscribe(filter{Filter: "a/#", QoS: 1, ID: 300})
	r.publish(message{Topic: "a/b", QoS: 2})
	m := c.Next()
	equal(t, "QoS", m.QoS, 1)
	equal(t, "identifiers", slices.Sorted(slices.Values(m.Properties.Numbers(mqtttest.PropSubscriptionID))), []uint32{1, 300})
	equal(t, "UNSUBACK", c.Unsubscribe("a/#", "a/b"), []byte{0, 0x11})
	r.publish(message{Topic: "a/b", QoS: 2})
	r.expect(c, "a/b= q0")
}

func TestNoLocal(t *testing.T) {
	r := start(t)
	c := r.connect(options{}, filter{Filter: "t", NoLocal: true})
	c.Publish(message{Topic: "t", Payload: "own", QoS: 1})
	r.publish(message{Topic: "t", Payload: "other"})
	r.expect(c, "t=other q0")
}

func TestSharedSubscription(t *testing.T) {
	r := start(t)
	r.publish(message{Topic: "t", Payload: "not replayed", Retain: true})
	shared := filter{Filter: "$share/g/t", QoS: 1}
	r.connect(options{ID: "away", SessionExpiry: 60}, shared).Disconnect()
	a, b := r.connect(options{}, shared), r.connect(options{ID: "b", Version: mqtttest.V311}, shared)
	alone := r.connect(options{}, filter{Filter: "$share/h/t"})
	r.publish(append(numbered(100, message{Topic: "t", QoS: 1}), message{Topic: "end"})...)
	if na, nb := len(a.Until("end")), len(b.Until("end")); na == 0 || nb == 0 || na+nb != 100 {
		t.Errorf("two members got %d and %d of 100 messages", na, nb)
	}
	equal(t, "messages for another group", len(alone.Until("end")), 100)
}

func TestRefusedFilters(t *testing.T) {
	r := start(t, func(l *broker.Limits) { l.MaxSubscriptions = 1 })
	v5, v3 := r.connect(options{}), r.connect(options{Version: mqtttest.V311})
	for _, tt := range []struct {
		filter string
		code   byte
	}{
		{"a", 0}, {"a", 0}, {"b", 0x97}, {"a#", 0x8F}, {"", 0x8F}, {"$share/g", 0x8F}, {"$share/+/a", 0x8F},
		{"$share/g/feed/#", 0x9E}, {strings.Repeat("/", 200), 0x8F},
		{strings.Repeat("#", 65535), 0x8F}, // Once quoted, this filter is too long for a reason string.
	} {
		equal(t, fmt.Sprintf("%.20q", tt.filter), v5.Subscribe(filter{Filter: tt.filter}), []byte{tt.code})
		equal(t, fmt.Sprintf("%.20q in MQTT 3", tt.filter), v3.Subscribe(filter{Filter: tt.filter}), []byte{tt.code & 0x80})
	}
}

func TestPropertiesArePassedOn(t *testing.T) {
	r := start(t)
	properties := mqtttest.Properties{
		{Property: mqtttest.PropPayloadFormat, Number: 1},
		{Property: mqtttest.PropContentType, Text: "text/plain"},
		{Property: mqtttest.PropResponseTopic, Text: "reply"},
		{Property: mqtttest.PropCorrelationData, Text: "\x00\xff"},
		{Property: mqtttest.PropUser, Key: "k", Text: strings.Repeat("v", 200)},
		{Property: mqtttest.PropUser, Key: "k", Text: "again"},
	}
	aliases := mqtttest.Properties{{Property: mqtttest.PropTopicAliasMaximum, Number: 10}}
	c := r.connect(options{Properties: aliases}, filter{Filter: "t"})
	v3 := r.connect(options{Version: mqtttest.V311}, filter{Filter: "t"})
	sent, err := c.Send(message{Topic: "t", Payload: "x", QoS: 1, Retain: true, Properties: properties})
	must(t, err)
	ack, err := sent.Wait()
	must(t, err)
	equal(t, "PUBACK", ack, mqtttest.Ack{})
	equal(t, "live", c.Next().Properties, properties)
	equal(t, "retained", r.connect(options{}, filter{Filter: "t"}).Next().Properties, properties)
	r.expect(v3, "t=x q0")
}

func TestClientsMaximumPacketSize(t *testing.T) {
	r := start(t)
	c := r.connect(options{ID: "d", MaxPacketSize: 40, ReceiveMaximum: 1}, filter{Filter: "t", QoS: 1})
	fits := strings.Repeat("x", 32)
	r.publish(message{Topic: "t", Payload: fits + "x", QoS: 1}, message{Topic: "t", Payload: fits, QoS: 1})
	r.expect(c, "t="+fits+" q1")
	equal(t, "dropped", r.Stats().Dropped, 1)

	// A reason string is left out from the first byte that it is too long.
	for n := range 20 {
		equal(t, "PUBACK", c.Publish(message{Topic: "denied" + fits[:n], QoS: 1}), 0x87)
		equal(t, "CONNACK", r.refused(options{User: "banned", MaxPacketSize: uint32(15 + n)}), 0x87)
	}
}

func TestQueueLimits(t *testing.T) {
	for name, limit := range map[string]func(*broker.Limits){
		"messages": func(l *broker.Limits) { l.MaxQueuedMessages = 3 },
		"bytes":    func(l *broker.Limits) { l.MaxQueuedBytes = 4 * 30_000 },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, limit)
			o := options{ID: "d", Resume: true, SessionExpiry: 60}
			r.connect(o, filter{Filter: "t/+", QoS: 1}).Disconnect()
			for round := range uint64(5) { // The messages that were delivered make room again.
				for i := range 5 {
					r.publish(message{Topic: fmt.Sprint("t/", i), Payload: strings.Repeat("x", 10_000), QoS: 1})
				}
				equal(t, "dropped", r.Stats().Dropped, 2*(round+1))
				c := r.connect(o)
				for i := range 3 {
					equal(t, "topic", c.Next().Topic, fmt.Sprint("t/", i))
				}
				c.Disconnect()
			}
		})
	}
}

func TestReplaysDoNotFillTheQueue(t *testing.T) {
	r := start(t, func(l *broker.Limits) { l.MaxQueuedMessages = 2 })
	r.publish(message{Topic: "a", Payload: "x", QoS: 1, Retain: true})
	c := r.connect(options{ReceiveMaximum: 1, ManualAcks: true}, filter{Filter: "a", QoS: 1}, filter{Filter: "b"})
	first := c.Next()
	r.publish(message{Topic: "b"})
	c.Ack(first)
	r.expect(c, "b= q0")
}

func TestResentPacketsKeepTheirOrderAndIDs(t *testing.T) {
	r := start(t)
	o := options{ID: "d", Version: mqtttest.V311, Resume: true}
	r.connect(o, filter{Filter: "t", QoS: 2}).Disconnect()
	r.publish(message{Topic: "t", Payload: "a", QoS: 2}, message{Topic: "t", Payload: "b", QoS: 1})
	const connack, pubrel, a, b = "\x20\x02\x01\x00", "\x62\x02\x00\x01", "\x06\x00\x01t\x00\x01a", "\x06\x00\x01t\x00\x02b"
	for _, step := range []struct{ gets, sends string }{
		{connack + "\x34" + a + "\x32" + b, "\x50\x02\x00\x01"},
		{connack + pubrel + "\x3a" + b, "\x70\x02\x00\x01" + "\x40\x02\x00\x02"},
	} {
		nc := r.raw(string(o.ConnectPacket()))
		got := make([]byte, len(step.gets))
		_, err := io.ReadFull(nc, got)
		must(t, err)
		equal(t, "packets", string(got), step.gets)
		_, err = io.WriteString(nc, step.sends+"\xe0\x00")
		must(t, err)
		_, err = io.ReadAll(nc)
		must(t, err)
	}
	r.expect(r.connect(o))
}

func TestRefusedPublishLeavesTheFeedAlone(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		r.set("feed/pump", "real")
		live := r.connect(options{}, filter{Filter: "feed/#", QoS: 1})
		c := r.connect(options{ID: "pump", Version: v})
		for _, name := range []string{"feed/pump", "feed/ghost", "feed/pump/x"} {
			for _, payload := range []string{"forged", ""} {
				c.Publish(message{Topic: name, Payload: payload, Retain: true})
				for _, qos := range []byte{1, 2} {
					code := c.Publish(message{Topic: name, Payload: payload, QoS: qos, Retain: true})
					equal(t, fmt.Sprintf("answer on %s at QoS %d", name, qos), code, codeIn(v, codeNotAuthorized, 0))
				}
			}
		}
		r.expect(live, "feed/pump=real q1 retain")

		// A topic that only begins like the root is an ordinary one.
		live.Subscribe(filter{Filter: "feeds/end"})
		equal(t, "answer on feeds/end", c.Publish(message{Topic: "feeds/end", QoS: 1}), 0)
		r.expect(live, "feeds/end= q0")

		r.expect(r.connect(options{}, filter{Filter: "feed/#", QoS: 1}), "feed/pump=real q1 retain")
	})
}

func TestWillUnderTheFeedTakesNothingOver(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		genuine := r.connect(options{ID: "pump"})
		for _, id := range []string{"pump", "newcomer"} {
			o := options{ID: id, Version: v, Will: &will{Topic: "feed/pump", Payload: "forged", Retain: true}}
			equal(t, "CONNACK", r.refused(o), codeIn(v, codeNotAuthorized, 5))
		}
		must(t, genuine.Ping())
		equal(t, "what the Handler heard", r.events, []string{"attach 0"})
	})
}

func TestTopicAliasCannotWriteUnderTheFeed(t *testing.T) {
	r := start(t)
	sub := r.connect(options{}, filter{Filter: "feed/#"})
	alias := mqtttest.Properties{{Property: mqtttest.PropTopicAlias, Number: 1}}
	c := r.connect(options{})
	for _, name := range []string{"feed/pump", "denied", "$SYS/x"} {
		equal(t, "code for "+name, c.Publish(message{Topic: name, Payload: "forged", QoS: 1, Properties: alias}), codeNotAuthorized)
		equal(t, "code for its alias", c.Publish(message{Payload: "forged", QoS: 1, Properties: alias}), codeNotAuthorized)
	}
	r.expect(sub)
}

func TestServerTopicsAreRefused(t *testing.T) {
	r := start(t)
	c := r.connect(options{})
	for name, code := range map[string]byte{
		"$SYS": codeNotAuthorized, "$sys/x": codeNotAuthorized, "$SYSTEM": codeNotAuthorized,
		"$share": codeNotAuthorized, "$SHARE/g": codeNotAuthorized, "$share/g/t": 0, "$other": 0,
	} {
		equal(t, name, c.Publish(message{Topic: name, QoS: 1}), code)
	}
	_, err := c.Send(message{Topic: "$other/+"})
	must(t, err)
	equal(t, "code for a wildcard", c.WaitClosed().Code, 0x82)
}

func TestAnswersInAQoS2Exchange(t *testing.T) {
	r := start(t)
	const qos2, qos1, pubrec = "\x34\x06\x00\x01t\x00\x07\x00", "\x32\x06\x00\x01t\x00\x07\x00", "\x50\x02\x00\x07"
	const puback, pubcomp = "\x40\x02\x00\x07", "\x70\x02\x00\x07"
	const pubrel, notFound = "\x62\x02\x00\x07", "\x70\x22\x00\x07\x92\x1e\x1f\x00\x1bpacket identifier not found"
	for name, tt := range map[string]struct{ sends, gets string }{
		"PUBREL of an unknown id":             {pubrel, notFound},
		"PUBREL that reports an error":        {qos2 + "\x62\x03\x00\x07\x92" + pubrel, pubrec + pubcomp + notFound},
		"QoS 1 with an id in use":             {qos2 + qos1, pubrec + puback},
		"QoS 2 again":                         {qos2 + qos2, pubrec + pubrec},
		"PUBACK and PUBCOMP of an unknown id": {puback + pubcomp + pubrel, notFound},
		"PUBREC of an unknown id":             {pubrec, pubrel},
	} {
		got := r.answer(string(options{}.ConnectPacket()) + tt.sends + "\xe0\x00")
		equal(t, name, got[2+got[1]:], tt.gets)
	}
}

func TestClientPastReceiveMaximumIsKicked(t *testing.T) {
	r := start(t)
	sent := options{ID: "d"}.ConnectPacket()
	for id := 1; id <= 1024+1; id++ {
		sent = append(sent, 0x34, 6, 0, 1, 't', byte(id>>8), byte(id), 0)
	}
	got := r.answer(string(sent))
	equal(t, "last packet", got[len(got)-4:], "\xe0\x02\x93\x00")
	equal(t, "cause", r.cause("d"), broker.Kicked)
}
