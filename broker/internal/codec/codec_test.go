package codec

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// frame puts the Remaining Length between a packet's first byte and its short body.
func frame(first byte, body string) string { return string([]byte{first, byte(len(body))}) + body }

// decodePacket decodes a whole packet of any type that a client sends. It also returns the
// buffer that the body was decoded from.
func decodePacket(v Version, packet string) (decoded any, body []byte, err error) {
	r := strings.NewReader(packet)
	h, err := ReadHeader(r)
	if err != nil {
		return nil, nil, err
	}
	if h.BodySize > r.Len() {
		return nil, nil, io.EOF
	}
	body = []byte(packet[len(packet)-r.Len():][:h.BodySize])
	switch d := (Decoder{Version: v}); h.Type {
	case TypeConnect:
		decoded, err = DecodeConnect(body)
	case TypePublish:
		decoded, err = d.Publish(h, body)
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp:
		decoded, err = d.Ack(h, body)
	case TypeSubscribe:
		decoded, err = d.Subscribe(h, body)
	case TypeUnsubscribe:
		decoded, err = d.Unsubscribe(h, body)
	case TypeDisconnect:
		decoded, err = d.Disconnect(h, body)
	case TypeAuth:
		err = d.Auth(h, body)
	}
	return decoded, body, err
}

var validPackets = map[string]struct {
	version Version
	packet  string
	want    any
}{
	"CONNECT in MQTT 3.1": {
		0, frame(0x10, "\x00\x06MQIsdp\x03\x02\x00\x3c\x00\x01d"),
		&Connect{Version: V31, ClientID: "d", CleanStart: true, KeepAlive: time.Minute},
	},
	"CONNECT of a bridge": {
		0, frame(0x10, "\x00\x04MQTT\x84\xc0\x00\x00\x00\x01d\x00\x01u\x00\x01p"),
		&Connect{Version: V311, Bridge: true, ClientID: "d", User: "u", Password: []byte("p")},
	},
	"CONNECT with an empty will and an empty password": {
		0, frame(0x10, "\x00\x04MQTT\x04\xec\x00\x00\x00\x01d\x00\x01w\x00\x00\x00\x01u\x00\x00"),
		&Connect{Version: V311, ClientID: "d", User: "u", Will: &Publish{Topic: "w", QoS: 1, Retain: true}},
	},
	"CONNECT with properties": {
		0, frame(0x10, "\x00\x04MQTT\x05\x04\x00\x00"+"\x13\x11\x00\x00\x00\x09\x21\x00\x07\x27\xff\xff\xff\xff\x17\x00\x15\x00\x01m"+"\x00\x00"+
			"\x0e\x18\x00\x00\x00\x03\x02\x00\x00\x00\x04\x03\x00\x01c"+"\x00\x01w\x00\x01x"),
		&Connect{
			Version: V5, SessionExpiry: 9 * time.Second, ReceiveMaximum: 7, MaxPacketSize: 1 << 30, OmitReasonStrings: true, AuthMethod: "m",
			WillDelay: 3 * time.Second, Will: &Publish{Topic: "w", Payload: []byte("x"), Expiry: 4 * time.Second, Properties: "\x03\x00\x01c"},
		},
	},
	"PUBLISH in MQTT 3": {
		V311, frame(0x3b, "\x00\x01t\x00\x07x"),
		Publish{Topic: "t", Payload: []byte("x"), QoS: 1, Retain: true, Dup: true, PacketID: 7},
	},
	"PUBLISH with properties": {
		V5, frame(0x30, "\x00\x01t"+"\x0e\x26\x00\x01k\x00\x01v\x02\x00\x00\x00\x05\x01\x01"+"x"),
		Publish{Topic: "t", Payload: []byte("x"), Expiry: 5 * time.Second, Properties: "\x01\x01\x26\x00\x01k\x00\x01v"},
	},
	"PUBLISH with a wildcard in a system topic": {V311, frame(0x30, "\x00\x03$/+x"), Publish{Topic: "$/+", Payload: []byte("x")}},

	"PUBACK":             {V311, frame(0x40, "\x01\x02"), Ack{Type: TypePuback, PacketID: 258}},
	"PUBREC with a code": {V5, frame(0x50, "\x00\x07\x97"), Ack{Type: TypePubrec, PacketID: 7, Code: QuotaExceeded}},
	"PUBREL":             {V5, frame(0x62, "\x00\x07"), Ack{Type: TypePubrel, PacketID: 7}},
	"SUBSCRIBE": {
		V5, frame(0x82, "\x00\x07\x02\x0b\x09\x00\x01a\x2d\x00\x01#\x02"),
		Subscribe{PacketID: 7, Subscriptions: []Subscription{
			{Filter: "a", QoS: 1, ID: 9, NoLocal: true, RetainAsPublished: true, RetainHandling: SendNoRetained},
			{Filter: "#", QoS: 2, ID: 9},
		}},
	},
	"UNSUBSCRIBE":                  {V311, frame(0xa2, "\x00\x07\x00\x01a\x00\x01b"), Unsubscribe{PacketID: 7, Filters: []string{"a", "b"}}},
	"DISCONNECT":                   {V5, frame(0xe0, ""), Disconnect{}},
	"DISCONNECT with a code alone": {V5, frame(0xe0, "\x04"), Disconnect{Code: 4}},
	"DISCONNECT with an expiry":    {V5, frame(0xe0, "\x00\x05\x11\x00\x00\x00\x00"), Disconnect{SessionExpiry: new(time.Duration(0))}},
	"AUTH":                         {V5, frame(0xf0, "\x19\x00"), nil},
}

// invalidPackets are in MQTT 5.
var invalidPackets = map[string]struct {
	packet string
	want   Code
}{
	"length out of range":          {"\x30\xff\xff\xff\xff\xff", MalformedPacket},
	"reserved flags":               {frame(0x80, ""), MalformedPacket},
	"QoS 3":                        {frame(0x36, ""), ProtocolError},
	"DUP at QoS 0":                 {frame(0x38, ""), ProtocolError},
	"CONNECT cut short":            {frame(0x10, "\x00\x04MQTT\x05"), MalformedPacket},
	"topic longer than the packet": {frame(0x30, "\xff\xffa"), MalformedPacket},
	"topic not UTF-8":              {frame(0x30, "\x00\x01\xff\x00"), MalformedPacket},
	"topic with a wildcard":        {frame(0x30, "\x00\x01+\x00"), ProtocolError},
	"no topic":                     {frame(0x30, "\x00\x00\x00"), ProtocolError},
	"packet id 0":                  {frame(0x32, "\x00\x01a\x00\x00\x00"), ProtocolError},
	"topic alias":                  {frame(0x30, "\x00\x00\x03\x23\x00\x01"), TopicAliasInvalid},
	"topic alias 0":                {frame(0x30, "\x00\x01a\x03\x23\x00\x00"), TopicAliasInvalid},
	"subscription id in a PUBLISH": {frame(0x30, "\x00\x01a\x02\x0b\x01"), ProtocolError},
	"unknown property":             {frame(0x30, "\x00\x01a\x02\x7e\x00"), MalformedPacket},
	"PUBACK cut short":             {frame(0x40, "\x00"), MalformedPacket},
	"SUBSCRIBE without a filter":   {frame(0x82, "\x00\x01\x00"), ProtocolError},
	"SUBSCRIBE without options":    {frame(0x82, "\x00\x01\x00\x00\x01a"), MalformedPacket}, // Mochi panics on this one.
	"Retain Handling 3":            {frame(0x82, "\x00\x01\x00\x00\x01a\x30"), ProtocolError},
	"UNSUBSCRIBE without a filter": {frame(0xa2, "\x00\x01\x00"), ProtocolError},
	"AUTH with a wrong code":       {frame(0xf0, "\x01\x00"), ProtocolError},
}

func TestDecode(t *testing.T) {
	for name, tt := range validPackets {
		if got, _, err := decodePacket(tt.version, tt.packet); err != nil || !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%s: got %+v and error %v, want %+v", name, got, err, tt.want)
		}
	}
}

func TestDecodedPacketSharesNoMemoryWithItsBytes(t *testing.T) {
	for name, tt := range validPackets {
		got, body, _ := decodePacket(tt.version, tt.packet)
		if p, ok := got.(Publish); ok {
			body = body[:len(body)-len(p.Payload)]
		}
		clear(body)
		if !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%s became %+v", name, got)
		}
	}
}

func TestRefusedPacketHasItsCode(t *testing.T) {
	for name, tt := range invalidPackets {
		if _, _, err := decodePacket(V5, tt.packet); !errors.Is(err, tt.want) {
			t.Errorf("%s: got error %v, want %v", name, err, tt.want)
		}
	}
}

func TestConnectThatBreaksARuleIsStillDecoded(t *testing.T) {
	for name, body := range map[string]string{
		"protocol name":        "\x00\x04MQTX\x04\x02\x00\x00\x00\x01d",
		"protocol level":       "\x00\x04MQTT\x06\x02\x00\x00\x00\x01d",
		"reserved flag":        "\x00\x04MQTT\x04\x03\x00\x00\x00\x01d",
		"will without a topic": "\x00\x04MQTT\x04\x06\x00\x00\x00\x01d\x00\x00\x00\x01x",
		"will at QoS 3":        "\x00\x04MQTT\x04\x1e\x00\x00\x00\x01d\x00\x01w\x00\x01x",
		"retain but no will":   "\x00\x04MQTT\x04\x22\x00\x00\x00\x01d",
	} {
		if c, err := DecodeConnect([]byte(body)); err != nil || c.ClientID != "d" || !errors.Is(c.Violation, ProtocolError) {
			t.Errorf("%s: got %+v and error %v", name, c, err)
		}
	}
}

func TestConnectVersion(t *testing.T) {
	for prefix, want := range map[string]Version{
		"\x00\x06MQIsdp\x03": V31, "\x00\x04MQTT\x84\x02\x00": V311, "\x00\x04MQTT\x05\x02\x00": V5, "\xff\xffgarbage": 0,
	} {
		if got := ConnectVersion([]byte(prefix)); got != want || len(prefix) != ConnectPrefixSize {
			t.Errorf("%q: got version %d, want %d", prefix, got, want)
		}
	}
}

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

		"CONNACK in MQTT 3.1":   {v31.AppendConnack(nil, accept), frame(0x20, "\x00\x00")},
		"CONNACK in MQTT 3.1.1": {v311.AppendConnack(nil, accept), frame(0x20, "\x01\x00")},
		"CONNACK":               {v5.AppendConnack(nil, accept), frame(0x20, "\x01\x00\x11\x11\x00\x00\x00\x3c\x12\x00\x01a\x21\x04\x00\x27\x00\x00\x01\x00")},
		"refusal in MQTT 3":     {v311.AppendConnack(nil, refuse), frame(0x20, "\x00\x03")},
		"refusal":               {v5.AppendConnack(nil, refuse), frame(0x20, "\x00\x97\x07\x1f\x00\x04full")},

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
	e, buf := Encoder{Version: V5}, make([]byte, 0, 64)
	p := &Publish{Topic: "t", Payload: []byte("x"), QoS: 1, PacketID: 7, Expiry: time.Second, SubscriptionIDs: []int{1}}
	allocs := testing.AllocsPerRun(10, func() {
		b, _ := e.AppendPublish(buf, p)
		e.AppendAck(b, Ack{Type: TypePuback, PacketID: 7})
	})
	if allocs != 0 {
		t.Errorf("got %v allocations", allocs)
	}
}

// FuzzDecode checks that no input causes a panic, that every refusal has a failing code
// and none of mochi's errors, and that a PUBLISH survives being encoded again.
func FuzzDecode(f *testing.F) {
	for _, tt := range validPackets {
		f.Add(byte(tt.version), tt.packet)
	}
	for _, tt := range invalidPackets {
		f.Add(byte(V5), tt.packet)
	}
	f.Fuzz(func(t *testing.T, version byte, packet string) {
		decoded, _, err := decodePacket(Version(version), packet)
		if c, ok := decoded.(*Connect); ok && err == nil {
			err = c.Violation
		}
		if err != nil {
			code, _ := errors.AsType[Code](err)
			if _, leaked := errors.AsType[packets.Code](err); leaked || !code.Failed() && !errors.Is(err, io.EOF) {
				t.Fatalf("got error %#v", err)
			}
			return
		}
		p, ok := decoded.(Publish)
		if !ok {
			return
		}
		encoded, _ := Encoder{Version: Version(version)}.AppendPublish(nil, &p)
		again, _, err := decodePacket(Version(version), string(encoded))
		if err != nil || !reflect.DeepEqual(again, p) || !bytes.HasSuffix(encoded, p.Payload) {
			t.Fatalf("%+v reads back as %+v, with error %v", p, again, err)
		}
	})
}
