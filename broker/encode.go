package broker

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// A delivery is how one subscriber is sent a message.
type delivery struct {
	qos    byte
	retain bool
	ids    []int // subscription identifiers
}

// appendPublish appends a PUBLISH, or reports that the client takes none so
// large. Mochi's encoder needs several buffers a packet, and this one none.
func (c *conn) appendPublish(b []byte, m *Message, d delivery, id uint16, dup bool) (_ []byte, fits bool) {
	var scratch [32]byte
	own := scratch[:0] // the properties that differ between subscribers
	length := 2 + len(m.Topic) + len(m.Payload)
	if d.qos > 0 {
		length += 2
	}
	if c.v5 {
		for _, id := range d.ids {
			own = binary.AppendUvarint(append(own, packets.PropSubscriptionIdentifier), uint64(id))
		}
		if !m.expires.IsZero() {
			left := min(max(1, math.Ceil(time.Until(m.expires).Seconds())), math.MaxUint32)
			own = binary.BigEndian.AppendUint32(append(own, packets.PropMessageExpiryInterval), uint32(left))
		}
		n := len(own) + len(m.properties)
		length += varintLen(n) + n
	}
	if c.maxPacket > 0 && 1+varintLen(length)+length > c.maxPacket {
		return b, false
	}

	header := packets.Publish<<4 | d.qos<<1
	if d.retain {
		header |= 1
	}
	if dup {
		header |= 8
	}
	b = binary.AppendUvarint(append(b, header), uint64(length))
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(m.Topic))), m.Topic...)
	if d.qos > 0 {
		b = binary.BigEndian.AppendUint16(b, id)
	}
	if c.v5 {
		b = binary.AppendUvarint(b, uint64(len(own)+len(m.properties)))
		b = append(append(b, own...), m.properties...)
	}
	return append(b, m.Payload...), true
}

func varintLen(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func appendPubrel(b []byte, id uint16) []byte {
	return binary.BigEndian.AppendUint16(append(b, packets.Pubrel<<4|2, 2), id)
}

// send queues one of the answers that are not left to mochi.
func (c *conn) send(pk packets.Packet) {
	if c.v5 {
		pk.ProtocolVersion = 5
	}
	answer := encodeAnswer(pk)
	// Mochi's own check of the size leaves the headers out.
	if c.terse || c.maxPacket > 0 && len(answer) > c.maxPacket || len(pk.Properties.ReasonString) > math.MaxUint16 {
		pk.Properties.ReasonString = ""
		answer = encodeAnswer(pk)
	}
	c.socket.queue(answer)
}

func encodeAnswer(pk packets.Packet) []byte {
	var buf bytes.Buffer
	// None of these encoders has a way to fail.
	switch pk.FixedHeader.Type {
	case packets.Connack:
		_ = pk.ConnackEncode(&buf)
	case packets.Puback, packets.Pubrec:
		_ = pk.PubackEncode(&buf)
	case packets.Suback:
		_ = pk.SubackEncode(&buf)
	case packets.Unsuback:
		_ = pk.UnsubackEncode(&buf)
	case packets.Disconnect:
		_ = pk.DisconnectEncode(&buf)
	}
	return buf.Bytes()
}
