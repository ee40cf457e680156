package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// An Encoder appends packets for one client, in the way that its CONNECT asked for.
// The zero Encoder speaks MQTT 3.1.1.
type Encoder struct {
	Version           Version
	MaxPacketSize     int // MaxPacketSize is the client's limit, or zero if it has none.
	OmitReasonStrings bool

	// Aliases is nil unless the client accepts topic aliases. Encoding a PUBLISH changes it,
	// so only one goroutine at a time may do that, and every packet has to be sent, in order.
	Aliases *OutboundAliases
}

// Fits reports whether the client accepts a packet of size bytes.
func (e Encoder) Fits(size int) bool { return e.MaxPacketSize == 0 || size <= e.MaxPacketSize }

// AppendPublish appends a PUBLISH, unless it is too large for the client. It does
// not use mochi's encoder, which needs several buffers for each packet.
func (e Encoder) AppendPublish(b []byte, p *Publish) (_ []byte, fits bool) {
	b, tail, fits := e.AppendPublishHead(b, p)
	return tail.Append(b), fits
}

// A Tail is the end of a PUBLISH, which is the same for every subscriber.
type Tail struct {
	Properties string
	Payload    []byte
}

// Len returns the size of t.
func (t Tail) Len() int { return len(t.Properties) + len(t.Payload) }

// Append appends t to its head.
func (t Tail) Append(b []byte) []byte { return append(append(b, t.Properties...), t.Payload...) }

// AppendPublishHead is [Encoder.AppendPublish], except that it does not copy the Tail.
func (e Encoder) AppendPublishHead(b []byte, p *Publish) (_ []byte, tail Tail, fits bool) {
	var scratch [32]byte
	perClient := scratch[:0] // These are the properties that differ between subscribers.
	if e.Version == V5 {
		for _, id := range p.SubscriptionIDs {
			perClient = binary.AppendUvarint(append(perClient, packets.PropSubscriptionIdentifier), uint64(id))
		}
		if p.Expiry > 0 {
			left := min((p.Expiry-1)/time.Second+1, math.MaxUint32)
			perClient = binary.BigEndian.AppendUint32(append(perClient, packets.PropMessageExpiryInterval), uint32(left))
		}
	}
	topic := p.Topic
	// Whether a message fits must not depend on an alias, so one is used only if there is room to set it.
	if e.Aliases.considers(p) && e.Fits(packetSize(e.publishSize(p, topic, len(perClient)+aliasSize))) {
		alias, known := e.Aliases.choose(topic)
		if alias != 0 {
			perClient = binary.BigEndian.AppendUint16(append(perClient, packets.PropTopicAlias), alias)
		}
		if known {
			topic = ""
		}
	}
	size := e.publishSize(p, topic, len(perClient))
	if !e.Fits(packetSize(size)) {
		return b, Tail{}, false
	}

	first := byte(TypePublish)<<4 | p.QoS<<1
	if p.Retain {
		first |= flagRetain
	}
	if p.Dup {
		first |= flagDup
	}
	b = binary.AppendUvarint(append(b, first), uint64(size))
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(topic))), topic...)
	if p.QoS > 0 {
		b = binary.BigEndian.AppendUint16(b, p.PacketID)
	}
	if e.Version == V5 {
		b = binary.AppendUvarint(b, uint64(len(perClient)+len(p.Properties)))
		b, tail.Properties = append(b, perClient...), p.Properties
	}
	tail.Payload = p.Payload
	return b, tail, true
}

// publishSize returns the size of p's body with this topic, and with more bytes of properties.
func (e Encoder) publishSize(p *Publish, topic string, moreProperties int) int {
	size := 2 + len(topic) + len(p.Payload)
	if p.QoS > 0 {
		size += 2
	}
	if e.Version == V5 {
		n := len(p.Properties) + moreProperties
		size += varintSize(n) + n
	}
	return size
}

// AppendAck appends a PUBACK, PUBREC, PUBREL or PUBCOMP. MQTT 3 has no way to refuse
// a message, so there a failure is a plain acknowledgement.
func (e Encoder) AppendAck(b []byte, a Ack) []byte {
	var qos byte
	if a.Type == TypePubrel {
		qos = 1 // The reserved flags of a PUBREL read as QoS 1.
	}
	if !a.Code.Failed() {
		return binary.BigEndian.AppendUint16(append(b, byte(a.Type)<<4|qos<<1, 2), a.PacketID)
	}
	pk := e.newPacket(a.Type, a.Reason)
	pk.FixedHeader.Qos, pk.PacketID, pk.ReasonCode = qos, a.PacketID, byte(a.Code)
	return e.appendPacket(b, pk, (*packets.Packet).PubackEncode)
}

// AppendConnack appends a CONNACK. Its caller checks whether it [Encoder.Fits]. It appends
// nothing for a refusal that MQTT 3 has no code for, such as that of a malformed CONNECT.
func (e Encoder) AppendConnack(b []byte, c Connack) []byte {
	pk := e.newPacket(TypeConnack, c.Reason)
	pk.SessionPresent = c.SessionPresent && e.Version != V31 // MQTT 3.1 has no such flag.
	pk.ReasonCode = byte(c.Code)
	if e.Version != V5 {
		code, exists := c.Code.returnCode()
		if !exists {
			return b
		}
		pk.ReasonCode = code
	}
	pk.Properties.AssignedClientID = c.AssignedID
	pk.Properties.ReceiveMaximum = uint16(c.ReceiveMaximum)
	pk.Properties.MaximumPacketSize = uint32(c.MaxPacketSize)
	pk.Properties.TopicAliasMaximum = uint16(c.MaxTopicAliases)
	pk.Properties.ServerKeepAlive, pk.Properties.ServerKeepAliveFlag = uint16(c.KeepAlive/time.Second), c.KeepAlive > 0
	if c.SessionExpiry != nil {
		pk.Properties.SessionExpiryIntervalFlag = true
		pk.Properties.SessionExpiryInterval = uint32(*c.SessionExpiry / time.Second)
	}
	return e.appendPacket(b, pk, (*packets.Packet).ConnackEncode)
}

// AppendSuback appends a SUBACK or an UNSUBACK.
func (e Encoder) AppendSuback(b []byte, s Suback) []byte {
	pk := e.newPacket(s.Type, s.Reason)
	pk.PacketID = s.PacketID
	for _, code := range s.Codes {
		if code.Failed() && e.Version != V5 {
			code = UnspecifiedError // MQTT 3 has no other failure.
		}
		pk.ReasonCodes = append(pk.ReasonCodes, byte(code))
	}
	if s.Type == TypeUnsuback {
		return e.appendPacket(b, pk, (*packets.Packet).UnsubackEncode)
	}
	return e.appendPacket(b, pk, (*packets.Packet).SubackEncode)
}

// AppendPingresp appends a PINGRESP.
func (Encoder) AppendPingresp(b []byte) []byte { return append(b, byte(TypePingresp)<<4, 0) }

// AppendDisconnect appends a DISCONNECT. In MQTT 3 it appends nothing, since there
// only clients send that packet.
func (e Encoder) AppendDisconnect(b []byte, code Code) []byte {
	if e.Version != V5 {
		return b
	}
	pk := e.newPacket(TypeDisconnect, "")
	pk.ReasonCode = byte(code)
	return e.appendPacket(b, pk, (*packets.Packet).DisconnectEncode)
}

func (e Encoder) newPacket(t Type, reason string) *packets.Packet {
	pk := &packets.Packet{ProtocolVersion: byte(e.Version), FixedHeader: packets.FixedHeader{Type: byte(t)}}
	if !e.OmitReasonStrings && len(reason) <= math.MaxUint16 {
		pk.Properties.ReasonString = reason
	}
	return pk
}

// appendPacket drops the reason string if the packet is too large with it. Mochi
// can do so too, but it does not count the headers.
func (e Encoder) appendPacket(b []byte, pk *packets.Packet, encode func(*packets.Packet, *bytes.Buffer) error) []byte {
	var buf bytes.Buffer
	_ = encode(pk, &buf) // None of the encoders that are used here has a way to fail.
	if !e.Fits(buf.Len()) {
		pk.Properties.ReasonString = ""
		buf.Reset()
		_ = encode(pk, &buf)
	}
	return append(b, buf.Bytes()...)
}
