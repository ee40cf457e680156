package codec

import (
	"io"
	"math/bits"

	"github.com/mochi-mqtt/server/v2/packets"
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

// A Header is the fixed header of a packet.
type Header struct {
	Type     Type
	BodySize int // BodySize is the Remaining Length: the bytes that follow the header.

	qos         byte
	retain, dup bool
}

// ReadHeader reads a fixed header and nothing more, so that its caller can refuse
// a large packet before setting memory aside. It returns an error of r as it is.
func ReadHeader(r io.ByteReader) (Header, error) {
	first, err := r.ReadByte()
	if err != nil {
		return Header{}, err
	}
	var fixed packets.FixedHeader
	if err := fixed.Decode(first); err != nil {
		return Header{}, fromMochi(err)
	}
	size, _, err := packets.DecodeLength(r)
	if err != nil {
		return Header{}, fromMochi(err)
	}
	return Header{Type: Type(fixed.Type), BodySize: size, qos: fixed.Qos, retain: fixed.Retain, dup: fixed.Dup}, nil
}

// PacketSize returns the size of the whole packet, as Maximum Packet Size counts it.
func (h Header) PacketSize() int { return packetSize(h.BodySize) }

func (h Header) toMochi() packets.FixedHeader {
	return packets.FixedHeader{Type: byte(h.Type), Remaining: h.BodySize, Qos: h.qos, Retain: h.retain, Dup: h.dup}
}

func packetSize(bodySize int) int { return 1 + varintSize(bodySize) + bodySize }

// varintSize returns how many bytes n takes as a Variable Byte Integer.
func varintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }
