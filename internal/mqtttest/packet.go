package mqtttest

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Packet types, as they appear in the top four bits of a packet's first byte.
const (
	typeConnect     = 0x10
	typeConnack     = 0x20
	typePublish     = 0x30
	typePuback      = 0x40
	typePubrec      = 0x50
	typePubrel      = 0x60
	typePubcomp     = 0x70
	typeSubscribe   = 0x80
	typeSuback      = 0x90
	typeUnsubscribe = 0xA0
	typeUnsuback    = 0xB0
	typePingreq     = 0xC0
	typePingresp    = 0xD0
	typeDisconnect  = 0xE0

	// flagsReserved must be set on PUBREL, SUBSCRIBE and UNSUBSCRIBE.
	flagsReserved = 0x02
)

// A Property identifies an MQTT 5 property.
type Property byte

// The properties that a client and a server exchange.
const (
	PropPayloadFormat       Property = 0x01
	PropMessageExpiry       Property = 0x02
	PropContentType         Property = 0x03
	PropResponseTopic       Property = 0x08
	PropCorrelationData     Property = 0x09
	PropSubscriptionID      Property = 0x0B
	PropSessionExpiry       Property = 0x11
	PropAssignedID          Property = 0x12
	PropServerKeepAlive     Property = 0x13
	PropAuthMethod          Property = 0x15
	PropAuthData            Property = 0x16
	PropWillDelay           Property = 0x18
	PropResponseInfo        Property = 0x1A
	PropServerReference     Property = 0x1C
	PropReasonString        Property = 0x1F
	PropReceiveMaximum      Property = 0x21
	PropTopicAliasMaximum   Property = 0x22
	PropTopicAlias          Property = 0x23
	PropMaximumQoS          Property = 0x24
	PropRetainAvailable     Property = 0x25
	PropUser                Property = 0x26
	PropMaxPacketSize       Property = 0x27
	PropWildcardsAvailable  Property = 0x28
	PropSubIDsAvailable     Property = 0x29
	PropSharedSubsAvailable Property = 0x2A
)

// A Value is one property of a packet.
type Value struct {
	Property Property
	Number   uint32 // of an integer property
	Key      string // of a user property
	Text     string // of a string, binary or user property
}

// Properties are a packet's MQTT 5 properties, in wire order. They are not
// sent over MQTT 3.
type Properties []Value

// Get returns the first value of a property.
func (ps Properties) Get(p Property) (v Value, ok bool) {
	for _, v := range ps {
		if v.Property == p {
			return v, true
		}
	}
	return Value{}, false
}

// Numbers returns every value of an integer property.
func (ps Properties) Numbers(p Property) []uint32 {
	var all []uint32
	for _, v := range ps {
		if v.Property == p {
			all = append(all, v.Number)
		}
	}
	return all
}

// with adds an integer property unless it is zero.
func (ps Properties) with(p Property, n uint32) Properties {
	if n == 0 {
		return ps
	}
	return append(ps[:len(ps):len(ps)], Value{Property: p, Number: n})
}

type encoding int

const (
	asUnknown encoding = iota
	asByte
	asUint16
	asUint32
	asVarint
	asText
	asPair
)

func (p Property) encoding() encoding {
	switch p {
	case PropPayloadFormat, PropMaximumQoS, PropRetainAvailable, PropWildcardsAvailable,
		PropSubIDsAvailable, PropSharedSubsAvailable:
		return asByte
	case PropServerKeepAlive, PropReceiveMaximum, PropTopicAliasMaximum, PropTopicAlias:
		return asUint16
	case PropMessageExpiry, PropSessionExpiry, PropWillDelay, PropMaxPacketSize:
		return asUint32
	case PropSubscriptionID:
		return asVarint
	case PropContentType, PropResponseTopic, PropCorrelationData, PropAssignedID, PropAuthMethod,
		PropAuthData, PropResponseInfo, PropServerReference, PropReasonString:
		return asText
	case PropUser:
		return asPair
	}
	return asUnknown
}

func appendText(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

func (v Version) appendProperties(b []byte, ps Properties) []byte {
	if v != V5 {
		return b
	}
	var body []byte
	for _, p := range ps {
		body = append(body, byte(p.Property))
		switch p.Property.encoding() {
		case asByte, asUnknown:
			body = append(body, byte(p.Number))
		case asUint16:
			body = binary.BigEndian.AppendUint16(body, uint16(p.Number))
		case asUint32:
			body = binary.BigEndian.AppendUint32(body, p.Number)
		case asVarint:
			body = binary.AppendUvarint(body, uint64(p.Number))
		case asText:
			body = appendText(body, p.Text)
		case asPair:
			body = appendText(appendText(body, p.Key), p.Text)
		}
	}
	return append(binary.AppendUvarint(b, uint64(len(body))), body...)
}

func appendPacket(b []byte, header byte, body []byte) []byte {
	return append(binary.AppendUvarint(append(b, header), uint64(len(body))), body...)
}

func appendAck(b []byte, header byte, id uint16) []byte {
	return binary.BigEndian.AppendUint16(append(b, header, 2), id)
}

func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}

// ConnectPacket returns the CONNECT that [Dial] sends, for tests that alter it
// or write it to a socket of their own.
func (o Options) ConnectPacket() []byte {
	v, name := o.version(), "MQTT"
	if v == V31 {
		name = "MQIsdp"
	}
	flags := bit(o.User != "", 0x80) | bit(o.Password != nil, 0x40) | bit(!o.Resume, 0x02)
	if w := o.Will; w != nil {
		flags |= bit(w.Retain, 0x20) | w.QoS<<3 | 0x04
	}
	b := append(appendText(nil, name), byte(v)|bit(o.Bridge, 0x80), flags)
	b = binary.BigEndian.AppendUint16(b, o.KeepAlive)
	b = v.appendProperties(b, o.Properties.
		with(PropSessionExpiry, o.SessionExpiry).
		with(PropReceiveMaximum, uint32(o.ReceiveMaximum)).
		with(PropTopicAliasMaximum, uint32(o.TopicAliasMaximum)).
		with(PropMaxPacketSize, o.MaxPacketSize))
	b = appendText(b, o.ID)
	if w := o.Will; w != nil {
		b = v.appendProperties(b, Properties{}.with(PropWillDelay, w.Delay))
		b = appendText(appendText(b, w.Topic), w.Payload)
	}
	if o.User != "" {
		b = appendText(b, o.User)
	}
	if o.Password != nil {
		b = appendText(b, string(o.Password))
	}
	return appendPacket(nil, typeConnect, b)
}

func (v Version) appendPublish(b []byte, m Message) []byte {
	body := appendText(make([]byte, 0, len(m.Topic)+len(m.Payload)+8), m.Topic)
	if m.QoS > 0 {
		body = binary.BigEndian.AppendUint16(body, m.PacketID)
	}
	body = append(v.appendProperties(body, m.Properties), m.Payload...)
	return appendPacket(b, typePublish|bit(m.Dup, 0x08)|m.QoS<<1|bit(m.Retain, 0x01), body)
}

func (v Version) subscribePacket(id uint16, subs []Subscription) []byte {
	b := binary.BigEndian.AppendUint16(nil, id)
	b = v.appendProperties(b, Properties{}.with(PropSubscriptionID, subs[0].ID))
	for _, s := range subs {
		options := s.QoS | bit(s.NoLocal, 0x04) | bit(s.RetainAsPublished, 0x08) | s.RetainHandling<<4
		b = append(appendText(b, s.Filter), options)
	}
	return appendPacket(nil, typeSubscribe|flagsReserved, b)
}

func (v Version) unsubscribePacket(id uint16, filters []string) []byte {
	b := v.appendProperties(binary.BigEndian.AppendUint16(nil, id), nil)
	for _, f := range filters {
		b = appendText(b, f)
	}
	return appendPacket(nil, typeUnsubscribe|flagsReserved, b)
}

// ErrProtocol marks a packet that the server should not have sent.
var ErrProtocol = errors.New("the server broke the protocol")

// A packet is one that was received. Its methods consume the body; reading
// past the end yields zeros and sets err.
type packet struct {
	header byte
	size   int // on the wire, with the fixed header
	body   []byte
	err    error
}

func readPacket(r *bufio.Reader) (packet, error) {
	header, err := r.ReadByte()
	if err != nil {
		return packet{}, err
	}
	n, err := binary.ReadUvarint(r)
	if err != nil {
		return packet{}, err
	}
	if n >= 1<<28 {
		return packet{}, fmt.Errorf("%w: a packet of %d bytes", ErrProtocol, n)
	}
	var length [binary.MaxVarintLen32]byte
	p := packet{header: header, size: 1 + binary.PutUvarint(length[:], n) + int(n), body: make([]byte, n)}
	_, err = io.ReadFull(r, p.body)
	return p, err
}

func (p *packet) malformed() {
	p.body, p.err = nil, fmt.Errorf("%w: malformed packet %#02x", ErrProtocol, p.header)
}

func (p *packet) take(n int) []byte {
	if n > len(p.body) {
		p.malformed()
		return make([]byte, min(n, 4))
	}
	b := p.body[:n]
	p.body = p.body[n:]
	return b
}

func (p *packet) uint16() uint16 { return binary.BigEndian.Uint16(p.take(2)) }

func (p *packet) text() string { return string(p.take(int(p.uint16()))) }

func (p *packet) varint() uint32 {
	v, n := binary.Uvarint(p.body)
	if n <= 0 || n > 4 {
		p.malformed()
		return 0
	}
	p.take(n)
	return uint32(v)
}

// code reads a reason code, which is left out when it is zero.
func (p *packet) code() byte {
	if len(p.body) == 0 {
		return 0
	}
	return p.take(1)[0]
}

// properties reads the properties, which may be left out at a packet's end.
func (p *packet) properties(v Version) Properties {
	if v != V5 || len(p.body) == 0 {
		return nil
	}
	var ps Properties
	list := packet{body: p.take(int(p.varint()))}
	for len(list.body) > 0 {
		val := Value{Property: Property(list.code())}
		switch val.Property.encoding() {
		case asByte:
			val.Number = uint32(list.take(1)[0])
		case asUint16:
			val.Number = uint32(list.uint16())
		case asUint32:
			val.Number = binary.BigEndian.Uint32(list.take(4))
		case asVarint:
			val.Number = list.varint()
		case asText:
			val.Text = list.text()
		case asPair:
			val.Key, val.Text = list.text(), list.text()
		case asUnknown:
			list.malformed()
		}
		ps = append(ps, val)
	}
	if list.err != nil {
		p.malformed()
	}
	return ps
}

func (p *packet) message(v Version) Message {
	m := Message{Topic: p.text(), QoS: p.header >> 1 & 3, Retain: p.header&0x01 != 0, Dup: p.header&0x08 != 0}
	if m.QoS > 0 {
		m.PacketID = p.uint16()
		if m.PacketID == 0 {
			p.malformed()
		}
	}
	m.Properties = p.properties(v)
	m.Payload = string(p.body)
	return m
}
