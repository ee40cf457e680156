package mqtttest

import (
	"bufio"
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/eclipse/paho.golang/packets"
)

// Paho's codec is the reference here: a mistake in ours would otherwise look
// like one of the server's.

func decodeWithPaho[T packets.Packet](t *testing.T, b []byte) T {
	t.Helper()
	p, err := packets.ReadPacket(bytes.NewReader(b))
	if err != nil {
		t.Fatal(err)
	}
	return p.Content.(T)
}

func TestPahoReadsConnect(t *testing.T) {
	c := decodeWithPaho[*packets.Connect](t, Options{
		ID: "pump", Resume: true, KeepAlive: 30, User: "user", Password: []byte{},
		SessionExpiry: 60, ReceiveMaximum: 10, MaxPacketSize: 500,
		Will: &Will{Topic: "gone", QoS: 2, Retain: true, Delay: 5},
	}.ConnectPacket())
	got := []any{
		c.ClientID, c.CleanStart, c.KeepAlive, c.Username, c.PasswordFlag,
		*c.Properties.SessionExpiryInterval, *c.Properties.ReceiveMaximum, *c.Properties.MaximumPacketSize,
		c.WillTopic, c.WillQOS, c.WillRetain, *c.WillProperties.WillDelayInterval,
	}
	want := []any{
		"pump", false, uint16(30), "user", true,
		uint32(60), uint16(10), uint32(500),
		"gone", byte(2), true, uint32(5),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPahoReadsSubscribe(t *testing.T) {
	s := decodeWithPaho[*packets.Subscribe](t, V5.subscribePacket(9, []Subscription{
		{Filter: "a/#", QoS: 1, NoLocal: true, ID: 300},
		{Filter: "b", RetainAsPublished: true, RetainHandling: 2},
	}))
	want := []packets.SubOptions{
		{Topic: "a/#", QoS: 1, NoLocal: true},
		{Topic: "b", RetainAsPublished: true, RetainHandling: 2},
	}
	if s.PacketID != 9 || *s.Properties.SubscriptionIdentifier != 300 || !reflect.DeepEqual(s.Subscriptions, want) {
		t.Errorf("got %v", s)
	}
}

func TestPublishSurvivesAPassThroughPaho(t *testing.T) {
	want := Message{
		Topic: "a/b", Payload: string(make([]byte, 300)), QoS: 1, Retain: true, Dup: true, PacketID: 258,
		Properties: Properties{
			{Property: PropPayloadFormat, Number: 1},
			{Property: PropMessageExpiry, Number: 70_000},
			{Property: PropContentType, Text: "text/plain"},
			{Property: PropUser, Key: "k", Text: "v"},
		},
	}
	var b bytes.Buffer
	if _, err := decodeWithPaho[*packets.Publish](t, V5.appendPublish(nil, want)).WriteTo(&b); err != nil {
		t.Fatal(err)
	}
	size := b.Len()
	p, err := readPacket(bufio.NewReader(&b))
	if err != nil {
		t.Fatal(err)
	}
	if got := p.message(V5); p.err != nil || p.size != size || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v in %d bytes, error %v; want %+v in %d", got, p.size, p.err, want, size)
	}
}

func TestTruncatedPublishIsAProtocolError(t *testing.T) {
	p := packet{header: typePublish, body: []byte{0, 5, 'a'}}
	p.message(V311)
	if !errors.Is(p.err, ErrProtocol) {
		t.Errorf("got error %v, want %v", p.err, ErrProtocol)
	}
}
