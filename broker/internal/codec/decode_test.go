package codec

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// These are the protocol names and levels that begin a CONNECT.
const (
	mqtt31  = "\x00\x06MQIsdp\x03"
	mqtt311 = "\x00\x04MQTT\x04"
	mqtt5   = "\x00\x04MQTT\x05"
)

const userProperty = "\x26\x00\x01k\x00\x01v"

// frame puts the Remaining Length between a packet's first byte and its short body.
func frame(first byte, body string) string { return string([]byte{first, byte(len(body))}) + body }

// list puts the Property Length before a few properties.
func list(properties string) string { return string([]byte{byte(len(properties))}) + properties }

// decodePacket decodes a whole packet of any type that a client sends, on a connection that
// has two topic aliases. It also returns the buffer that the body was decoded from.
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
	switch d := (Decoder{Version: v, MaxTopicAliases: 2}); h.Type {
	case TypeConnect:
		decoded, err = DecodeConnect(h, body)
	case TypePublish:
		decoded, err = d.Publish(h, body)
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp:
		decoded, err = d.Ack(h, body)
	case TypeSubscribe:
		decoded, err = d.Subscribe(h, body)
	case TypeUnsubscribe:
		decoded, err = d.Unsubscribe(h, body)
	case TypePingreq:
		err = d.Pingreq(h, body)
	case TypeDisconnect:
		decoded, err = d.Disconnect(h, body)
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
			Version: V5, SessionExpiry: 9 * time.Second, ReceiveMaximum: 7, MaxPacketSize: 1 << 30, OmitReasonStrings: true, EnhancedAuth: true,
			WillDelay: 3 * time.Second, Will: &Publish{Topic: "w", Payload: []byte("x"), Expiry: 4 * time.Second, Properties: "\x03\x00\x01c"},
		},
	},
	"PUBLISH in MQTT 3": {
		V311, frame(0x3b, "\x00\x01t\x00\x07x"),
		Publish{Topic: "t", Payload: []byte("x"), QoS: 1, Retain: true, Dup: true, PacketID: 7},
	},
	"PUBLISH with properties": {
		V5, frame(0x30, "\x00\x01t"+"\x0e\x26\x00\x01k\x00\x01v\x02\x00\x00\x00\x05\x01\x01"+"x"),
		Publish{Topic: "t", Payload: []byte("x"), Expiry: 5 * time.Second, Properties: "\x26\x00\x01k\x00\x01v\x01\x01"},
	},
	"PUBLISH with empty Correlation Data [MQTT-3.3.2-16]": {
		V5, frame(0x30, "\x00\x01t"+list("\x09\x00\x00")+"x"), Publish{Topic: "t", Payload: []byte("x"), Properties: "\x09\x00\x00"},
	},
	"PUBLISH that repeats a User Property [MQTT-3.3.2-17]": {
		V5, frame(0x30, "\x00\x01t"+list(userProperty+userProperty)+"x"), Publish{Topic: "t", Payload: []byte("x"), Properties: userProperty + userProperty},
	},
	"PUBLISH whose topic begins with U+FEFF [MQTT-1.5.4-3]": {V5, frame(0x30, "\x00\x03\ufeff\x00x"), Publish{Topic: "\ufeff", Payload: []byte("x")}},
	"PUBLISH that sets the highest alias [MQTT-3.3.2-12]":   {V5, frame(0x30, "\x00\x01t"+list("\x23\x00\x02")+"x"), Publish{Topic: "t", Payload: []byte("x")}},
	"CONNECT with a password alone, and aliases": {
		0, frame(0x10, mqtt5+"\x40\x00\x00"+list("\x22\x00\x09")+"\x00\x00\x00\x01p"), &Connect{Version: V5, Password: []byte("p"), MaxTopicAliases: 9},
	},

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

func TestRefusedConnectKeepsWhatCameBeforeItsFault(t *testing.T) {
	got, _, err := decodePacket(0, frame(0x10, mqtt5+"\x02\x00\x00\x00\x00\x01d"+"x"))
	if c := got.(*Connect); err == nil || c.Version != V5 || c.ClientID != "d" {
		t.Errorf("got %+v and error %v", c, err)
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

// seedPackets returns all the packets of the tables, in a fixed order.
func seedPackets() []string {
	var all []string
	for tt := range maps.Values(validPackets) {
		all = append(all, tt.packet)
	}
	for _, tt := range violations {
		all = append(all, tt.packet)
	}
	for _, tt := range slips {
		all = append(all, tt.packet)
	}
	slices.Sort(all)
	return all
}

// checkDecoding checks that a packet causes no panic, that a refusal has a failing code, and
// that mochi reads an accepted PUBLISH as we do once it has been encoded again.
func checkDecoding(t *testing.T, v Version, packet string) {
	decoded, _, err := decodePacket(v, packet)
	if err != nil {
		if code, _ := errors.AsType[Code](err); !code.Failed() && !errors.Is(err, io.EOF) {
			t.Fatalf("%q in version %d: got error %#v", packet, v, err)
		}
		return
	}
	p, ok := decoded.(Publish)
	if !ok {
		return
	}
	encoded, _ := Encoder{Version: v}.AppendPublish(nil, &p)
	again, body, err := decodePacket(v, string(encoded))
	if err != nil || !reflect.DeepEqual(again, p) {
		t.Fatalf("%q in version %d: %+v reads back as %+v, with error %v", packet, v, p, again, err)
	}
	theirs := packets.Packet{ProtocolVersion: byte(v)}
	err = errors.Join(theirs.FixedHeader.Decode(encoded[0]), theirs.PublishDecode(body))
	if err != nil || theirs.TopicName != p.Topic || theirs.PacketID != p.PacketID || !bytes.Equal(theirs.Payload, p.Payload) {
		t.Fatalf("%q in version %d: mochi reads %+v as %+v, with error %v", packet, v, p, theirs, err)
	}
}

// TestMutatedPackets is the part of fuzzing that is quick, and the same in every run.
func TestMutatedPackets(t *testing.T) {
	random, seeds := rand.New(rand.NewPCG(1, 2)), seedPackets()
	for range 100_000 {
		seed, other := seeds[random.IntN(len(seeds))], seeds[random.IntN(len(seeds))]
		first, body := seed[0], []byte(seed[2:])
		for range 1 + random.IntN(3) {
			switch i := random.IntN(len(body) + 1); random.IntN(5) {
			case 0:
				first ^= 1 << random.IntN(8)
			case 1:
				body = body[:i]
			case 2:
				body = slices.Insert(body, i, []byte(other[random.IntN(len(other)):])...)
			default:
				body = slices.Replace(body, i, min(i+1, len(body)), byte(random.IntN(256)>>random.IntN(8)))
			}
		}
		checkDecoding(t, V31+Version(random.IntN(3)), frame(first, string(body[:min(len(body), 127)])))
	}
}

func FuzzDecode(f *testing.F) {
	for _, packet := range seedPackets() {
		f.Add(byte(V5), packet)
	}
	f.Fuzz(func(t *testing.T, version byte, packet string) { checkDecoding(t, Version(version), packet) })
}
