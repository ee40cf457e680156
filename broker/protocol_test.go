package broker_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

// The codec's tests go through the rules for single packets. These show what a client gets
// for breaking one, and cover the rules that depend on a session.

func TestMQTT31ClientMayResendWithDup(t *testing.T) {
	r := start(t)
	const subscribe, unsubscribe, pubrel = "\x8a\x06\x00\x01\x00\x01a\x01", "\xaa\x05\x00\x02\x00\x01a", "\x6a\x02\x00\x03"
	const connack, suback, unsuback, pubcomp = "\x20\x02\x00\x00", "\x90\x03\x00\x01\x01", "\xb0\x02\x00\x02", "\x70\x02\x00\x03"
	for sends, gets := range map[string]string{subscribe: suback, unsubscribe: unsuback, pubrel: pubcomp} {
		for v, want := range map[mqtttest.Version]string{mqtttest.V31: connack + gets, mqtttest.V311: connack} {
			equal(t, v.String(), r.answer(string(options{Version: v}.ConnectPacket())+sends+"\xe0\x00"), want)
		}
	}
}

func TestFaultyConnectIsRefusedInItsOwnVersion(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		owner := r.connect(options{ID: "d"})
		noWindow := mqtttest.Properties{{Property: mqtttest.PropReceiveMaximum}}
		equal(t, "Receive Maximum 0", r.refused(options{ID: "d", Properties: noWindow}), 0x82)
		misplaced := mqtttest.Properties{{Property: mqtttest.PropTopicAlias, Number: 1}}
		equal(t, "a property of PUBLISH", r.refused(options{ID: "d", Properties: misplaced}), 0x81)
		equal(t, "the name of MQTT 3.1", r.answer("\x10\x09\x00\x06MQIsdp\x05")[3], 0x84)
		noUser := options{ID: "d", Version: mqtttest.V311, Password: []byte("p")}
		equal(t, "[MQTT-3.1.4-1]", r.answer(string(noUser.ConnectPacket())), "")
		r.expectRefusals("protocol_error", 4)
		equal(t, "logged causes", r.logged("a password but no user name"), 1)

		equal(t, "a wildcard in a will", r.refused(options{ID: "d", Will: &will{Topic: "$SYS/broker/connection/+/state"}}), 0x90)
		must(t, owner.Ping())
	})
}

func TestAcknowledgementMustSuitItsMessage(t *testing.T) {
	const puback, pubrec, pubcomp = 0x40, 0x50, 0x70
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		for i, tt := range []struct {
			qos    byte
			acks   []byte
			kicked bool
		}{
			{1, []byte{puback, puback}, false},
			{1, []byte{pubrec}, true},
			{1, []byte{pubcomp}, true},
			{2, []byte{pubrec, pubrec, pubcomp}, false},
			{2, []byte{puback}, true},
			{2, []byte{pubcomp}, true},
			{2, []byte{pubrec, puback}, true},
		} {
			o := options{ID: fmt.Sprint("case", i), Version: v, Resume: true, SessionExpiry: 60, ManualAcks: true}
			c := r.connect(o, filter{Filter: o.ID, QoS: tt.qos})
			r.publish(message{Topic: o.ID, QoS: tt.qos})
			id := c.Next().PacketID
			var acks []byte
			for _, first := range tt.acks {
				acks = append(acks, first, 2, byte(id>>8), byte(id))
			}
			must(t, c.Write(acks))
			synctest.Wait()
			equal(t, o.ID+": closed", c.Closed(), tt.kicked)
			if !tt.kicked {
				continue
			}
			equal(t, o.ID+": code", c.WaitClosed().Code, codeIn(v, 0x82, 0))
			equal(t, o.ID+": cause", r.cause(o.ID), broker.Kicked)
			if tt.qos == 1 || tt.acks[0] != pubrec {
				equal(t, o.ID+": resent", r.connect(o).Next().PacketID, id)
			}
		}
	})
}

func TestInvalidFilterIsRefusedAlone(t *testing.T) {
	c := start(t).connect(options{})
	equal(t, "SUBACK", c.Subscribe(filter{Filter: "a#"}, filter{Filter: ""}, filter{Filter: "$share/g"}, filter{Filter: "a"}), []byte{0x8F, 0x8F, 0x8F, 0})
	equal(t, "UNSUBACK", c.Unsubscribe("a#", "b", "a"), []byte{0x8F, 0x11, 0})
}
