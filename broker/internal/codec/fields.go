package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"
	"unicode/utf8"
)

// A fieldReader takes the fields of one packet from its body. It keeps the first fault
// that is found, and from then on has no bytes left and returns zero values. So a decoder
// reads straight through, and asks for the error once, at the end.
type fieldReader struct {
	packet  Type
	version Version
	rest    []byte
	err     error
}

// fail records a fault, unless there has been one before.
func (r *fieldReader) fail(code Code, format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %v: %s", code, r.packet, fmt.Sprintf(format, args...))
	}
	r.rest = nil
}

func (r *fieldReader) more() bool { return len(r.rest) > 0 }

func (r *fieldReader) checkFlags(h Header) {
	if !h.hasValidFlags(r.version) {
		r.fail(MalformedPacket, "the reserved flags of its header are %04b", h.flags)
	}
}

// finish returns the packet's fault, if it has one. Bytes that are left over are a fault,
// since a length that is too long has swallowed part of the next packet. Only MQTT 3.1 has
// no rule against them.
func (r *fieldReader) finish() error {
	if r.more() && r.version != V31 {
		r.fail(MalformedPacket, "%d bytes follow its last field", len(r.rest))
	}
	return r.err
}

// take returns the next n bytes, which are a part of the body, or nil if there are fewer.
func (r *fieldReader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail(MalformedPacket, "a field is cut short")
		return nil
	}
	field := r.rest[:n]
	r.rest = r.rest[n:]
	return field
}

// integer reads a big-endian integer of size bytes.
func (r *fieldReader) integer(size int) (n uint32) {
	for _, b := range r.take(size) {
		n = n<<8 | uint32(b)
	}
	return n
}

func (r *fieldReader) byte() byte { return byte(r.integer(1)) }

func (r *fieldReader) varint() uint32 {
	n, size := binary.Uvarint(r.rest[:min(len(r.rest), maxVarintSize)])
	if size != varintSize(int(n)) {
		r.fail(MalformedPacket, "a Variable Byte Integer is cut short, or has too many bytes")
		return 0
	}
	r.take(size)
	return uint32(n)
}

// data reads Binary Data, and returns it as a part of the body.
func (r *fieldReader) data() []byte { return r.take(int(r.integer(2))) }

// text reads a UTF-8 Encoded String, and returns it as a part of the body.
func (r *fieldReader) text(name string) []byte {
	s := r.data()
	if !utf8.Valid(s) || bytes.IndexByte(s, 0) >= 0 {
		r.fail(MalformedPacket, "the %s is not UTF-8, or holds U+0000", name)
		return nil
	}
	return s
}

func (r *fieldReader) packetID() uint16 {
	id := uint16(r.integer(2))
	if id == 0 {
		r.fail(ProtocolError, "the packet id is 0")
	}
	return id
}

// reason reads the reason code and the properties that end an MQTT 5 acknowledgement or
// DISCONNECT. The properties may be left out, and then the code too. Like Mosquitto, it
// accepts a code that MQTT does not list for the packet.
func (r *fieldReader) reason(in place) (code Code, ps properties) {
	if r.version == V5 && r.more() {
		code = Code(r.byte())
		if r.more() {
			ps.read(r, in)
		}
	}
	return code, ps
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }
