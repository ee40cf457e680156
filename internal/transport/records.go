package transport

import (
	"encoding/binary"
	"net"
	"slices"

	"golang.org/x/crypto/cryptobyte"
)

// These are the least and the most that a limit on the plain bytes in a TLS record can be.
const (
	MinRecordSize = 512
	MaxRecordSize = 16384
)

const (
	recordHeaderSize = 5
	handshakeRecord  = 22 // This is a record's content type.

	// maxFragmentLength is the number of the extension in RFC 6066, section 4.
	maxFragmentLength = 1

	// maxHello is how much of a ClientHello is kept to be searched for that extension.
	maxHello = 4 << 10
)

// A recordConn lies beneath crypto/tls, which has no setting for the size of its records.
// It splits those of the handshake, which is possible because they are not yet encrypted.
// Only the handshake, which runs in one goroutine, uses its fields.
type recordConn struct {
	net.Conn
	hello []byte // hello is the start of what the client sent. It is kept until limit is set.
	limit int    // limit is 0 until the ClientHello has been read.
}

// NetConn returns the connection beneath.
func (c *recordConn) NetConn() net.Conn { return c.Conn }

func (c *recordConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.limit == 0 {
		c.hello = append(c.hello, p[:min(n, maxHello-len(c.hello))]...)
	}
	return n, err
}

func (c *recordConn) setLimit(limit int) { c.hello, c.limit = nil, limit }

// Write takes whole records, as crypto/tls writes them.
func (c *recordConn) Write(p []byte) (int, error) {
	if c.limit == 0 || c.limit == MaxRecordSize || p[0] != handshakeRecord {
		return c.Conn.Write(p)
	}
	if _, err := c.Conn.Write(splitHandshake(p, c.limit)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// splitHandshake returns the records with each handshake record cut to the limit. The
// only encrypted one, Finished, is shorter than any limit.
func splitHandshake(records []byte, limit int) (split []byte) {
	for len(records) > 0 {
		end := recordHeaderSize + int(binary.BigEndian.Uint16(records[3:]))
		typeAndVersion, body := records[:3], records[recordHeaderSize:end]
		size := limit
		if records[0] != handshakeRecord {
			size = len(body)
		}
		for piece := range slices.Chunk(body, size) {
			split = binary.BigEndian.AppendUint16(append(split, typeAndVersion...), uint16(len(piece)))
			split = append(split, piece...)
		}
		records = records[end:]
	}
	return split
}

// offeredFragmentLength returns the size in the max_fragment_length of the ClientHello that
// starts hello, or the least size if it finds none. crypto/tls tells only that there is one.
func offeredFragmentLength(hello cryptobyte.String) int {
	const messageHeaderSize, versionAndRandomSize = 4, 2 + 32
	var sessionID, suites, compression, extensions cryptobyte.String
	ok := hello.Skip(recordHeaderSize+messageHeaderSize+versionAndRandomSize) &&
		hello.ReadUint8LengthPrefixed(&sessionID) && hello.ReadUint16LengthPrefixed(&suites) &&
		hello.ReadUint8LengthPrefixed(&compression) && hello.ReadUint16LengthPrefixed(&extensions)
	for ok {
		var id uint16
		var value cryptobyte.String
		ok = extensions.ReadUint16(&id) && extensions.ReadUint16LengthPrefixed(&value)
		if ok && id == maxFragmentLength && len(value) == 1 && 1 <= value[0] && value[0] <= 4 {
			return MinRecordSize << (value[0] - 1)
		}
	}
	return MinRecordSize
}
