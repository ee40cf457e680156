package codec

import (
	"testing"
	"time"
)

func TestEncode(t *testing.T) {
	v31, v311, v5 := Encoder{Version: V31}, Encoder{Version: V311}, Encoder{Version: V5}
	publish := func(e Encoder) []byte {
		b, _ := e.AppendPublish(nil, &Publish{
			Topic: "t", Payload: []byte("x"), QoS: 1, Retain: true, Dup: true, PacketID: 7,
			Expiry: 1001 * time.Millisecond, Properties: "\x01\x01", SubscriptionIDs: []int{300},
		})
		return b
	}
	accept := Connack{SessionPresent: true, AssignedID: "a", SessionExpiry: new(time.Minute), ReceiveMaximum: 1024, MaxPacketSize: 256}
	refuse := Connack{Code: QuotaExceeded, Reason: "full"}
	nack := Ack{Type: TypePuback, PacketID: 7, Code: NotAuthorized, Reason: "no"}
	suback := Suback{Type: TypeSuback, PacketID: 7, Codes: []Code{1, TopicFilterInvalid}, Reason: "no"}
	unsuback := Suback{Type: TypeUnsuback, PacketID: 7, Codes: []Code{NoSubscriptionExisted}}
	for name, tt := range map[string]struct {
		got  []byte
		want string
	}{
		"PUBLISH in MQTT 3":        {publish(v311), frame(0x3b, "\x00\x01t\x00\x07x")},
		"PUBLISH that just fits":   {publish(Encoder{Version: V5, MaxPacketSize: 19}), frame(0x3b, "\x00\x01t\x00\x07\x0a\x0b\xac\x02\x02\x00\x00\x00\x02\x01\x01x")},
		"PUBLISH that is too long": {publish(Encoder{Version: V5, MaxPacketSize: 18}), ""},

		"CONNACK in MQTT 3.1":                  {v31.AppendConnack(nil, accept), frame(0x20, "\x00\x00")},
		"CONNACK in MQTT 3.1.1":                {v311.AppendConnack(nil, accept), frame(0x20, "\x01\x00")},
		"CONNACK":                              {v5.AppendConnack(nil, accept), frame(0x20, "\x01\x00\x11\x11\x00\x00\x00\x3c\x12\x00\x01a\x21\x04\x00\x27\x00\x00\x01\x00")},
		"CONNACK with a keepalive and aliases": {v5.AppendConnack(nil, Connack{KeepAlive: time.Minute, MaxTopicAliases: 16}), frame(0x20, "\x00\x00\x06\x13\x00\x3c\x22\x00\x10")},
		"wrong version in MQTT 3":              {v311.AppendConnack(nil, Connack{Code: UnsupportedVersion}), frame(0x20, "\x00\x01")},
		"malformed CONNECT in MQTT 3":          {v311.AppendConnack(nil, Connack{Code: MalformedPacket}), ""},
		"refusal in MQTT 3":                    {v311.AppendConnack(nil, refuse), frame(0x20, "\x00\x03")},
		"refusal":                              {v5.AppendConnack(nil, refuse), frame(0x20, "\x00\x97\x07\x1f\x00\x04full")},

		"PUBREL":                           {v5.AppendAck(nil, Ack{Type: TypePubrel, PacketID: 7}), frame(0x62, "\x00\x07")},
		"failure in MQTT 3":                {v311.AppendAck(nil, nack), frame(0x40, "\x00\x07")},
		"failure whose reason just fits":   {Encoder{Version: V5, MaxPacketSize: 11}.AppendAck(nil, nack), frame(0x40, "\x00\x07\x87\x05\x1f\x00\x02no")},
		"failure whose reason is too long": {Encoder{Version: V5, MaxPacketSize: 10}.AppendAck(nil, nack), frame(0x40, "\x00\x07\x87")},
		"failure whose reason is unwanted": {Encoder{Version: V5, OmitReasonStrings: true}.AppendAck(nil, nack), frame(0x40, "\x00\x07\x87")},

		"SUBACK in MQTT 3":     {v311.AppendSuback(nil, suback), frame(0x90, "\x00\x07\x01\x80")},
		"SUBACK":               {v5.AppendSuback(nil, suback), frame(0x90, "\x00\x07\x05\x1f\x00\x02no\x01\x8f")},
		"UNSUBACK in MQTT 3":   {v311.AppendSuback(nil, unsuback), frame(0xb0, "\x00\x07")},
		"UNSUBACK":             {v5.AppendSuback(nil, unsuback), frame(0xb0, "\x00\x07\x00\x11")},
		"PINGRESP":             {v5.AppendPingresp(nil), frame(0xd0, "")},
		"DISCONNECT in MQTT 3": {v311.AppendDisconnect(nil, SessionTakenOver), ""},
		"DISCONNECT":           {v5.AppendDisconnect(nil, SessionTakenOver), frame(0xe0, "\x8e\x00")},
	} {
		if string(tt.got) != tt.want {
			t.Errorf("%s: got %q, want %q", name, tt.got, tt.want)
		}
	}
}

func TestEncodingAPublishOrAnAckAllocatesNothing(t *testing.T) {
	e, buf := Encoder{Version: V5, Aliases: NewOutboundAliases(1)}, make([]byte, 0, 64)
	p := &Publish{Topic: "topic", Payload: []byte("x"), QoS: 1, PacketID: 7, Expiry: time.Second, SubscriptionIDs: []int{1}}
	e.AppendPublish(buf, p)
	allocs := testing.AllocsPerRun(10, func() {
		b, _ := e.AppendPublish(buf, p)
		e.AppendAck(b, Ack{Type: TypePuback, PacketID: 7})
	})
	if allocs != 0 {
		t.Errorf("got %v allocations", allocs)
	}
}
