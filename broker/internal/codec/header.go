package codec

import (
	"fmt"
	"io"
	"math/bits"
)

// A Type is the kind of a packet.
type Type byte

// The packet types of MQTT.
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

var typeNames = [...]string{
	"packet of type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

func (t Type) String() string { return typeNames[t] }

// The flags in the first byte of a packet.
const (
	flagRetain = 0x01
	flagQoS1   = 0x02
	flagDup    = 0x08
)

// maxVarintSize is the most bytes that a Variable Byte Integer may have.
const maxVarintSize = 4

// A Header is the fixed header of a packet.
type Header struct {
	Type     Type
	BodySize int // BodySize is the Remaining Length: the bytes that follow the header.

	// flags is checked with the body, because what it may be depends on the version.
	flags byte
}

// ReadHeader reads a fixed header and nothing more, so that its caller can refuse
// a large packet before setting memory aside. It returns an error of r as it is.
//
// Like Mosquitto, it accepts a length that has more bytes than it needs.
func ReadHeader(r io.ByteReader) (Header, error) {
	first, err := r.ReadByte()
	if err != nil {
		return Header{}, err
	}
	h := Header{Type: Type(first >> 4), flags: first & 0x0F}
	for i := range maxVarintSize {
		b, err := r.ReadByte()
		if err != nil {
			return Header{}, err
		}
		h.BodySize |= int(b&0x7F) << (7 * i)
		if b < 0x80 {
			return h, nil
		}
	}
	return Header{}, fmt.Errorf("%w: its length has more than %d bytes", MalformedPacket, maxVarintSize)
}

// PacketSize returns the size of the whole packet, as Maximum Packet Size counts it.
func (h Header) PacketSize() int { return packetSize(h.BodySize) }

// hasValidFlags reports whether the reserved flags are as version v needs them.
func (h Header) hasValidFlags(v Version) bool {
	if v == V31 {
		return true // MQTT 3.1 sets DUP on any request that is resent, and calls the other flags unused.
	}
	switch h.Type {
	case TypeConnect, TypeDisconnect:
		return h.flags == 0
	case TypePubrel, TypeSubscribe, TypeUnsubscribe:
		return h.flags == flagQoS1
	}
	// A PUBLISH has no reserved flags. Mosquitto ignores those of PINGREQ and of the other
	// acknowledgements, where they can mean nothing.
	return true
}

func packetSize(bodySize int) int { return 1 + varintSize(bodySize) + bodySize }

// varintSize returns how many bytes n takes as a Variable Byte Integer.
func varintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }
