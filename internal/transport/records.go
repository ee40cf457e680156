package transport

import (
	"encoding/binary"
	"net"
	"slices"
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
)

// A recordConn lies beneath crypto/tls, which has no setting for the size of its records.
// It splits those of the handshake, which is possible because they are not yet encrypted.
type recordConn struct {
	net.Conn
	limit int // limit is 0 until the ClientHello has been read. Only the handshake sets it.

	// dry is set while the socket is not to be read. It belongs to Read.
	dry bool
}

func (c *recordConn) Read(p []byte) (int, error) {
	if c.dry {
		return 0, errDry
	}
	return c.Conn.Read(p)
}

// NetConn returns the connection beneath.
func (c *recordConn) NetConn() net.Conn { return c.Conn }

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
