package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"reflect"
)

// maxKeptRecordBuffer is the most that a drained TLS connection keeps for reading.
const maxKeptRecordBuffer = 2 << 10

// errDry is what a recordConn answers in place of reading. It is a timeout, the one kind of
// error after which crypto/tls keeps what it has of a record and can be read again.
var errDry = os.ErrDeadlineExceeded

// Drained reports whether the next Read of nc needs more bytes from the TCP socket beneath it,
// so that the caller may wait for that socket instead. It is false for any connection that has
// a layer from outside this package, whose buffers are unknown. It counts as a Read, but does
// not read the socket.
func Drained(nc net.Conn) bool {
	switch c := nc.(type) {
	case *net.TCPConn:
		return true
	case *proxyConn:
		return c.headerRead && c.headerErr == nil && len(c.unread) == 0
	case *tlsConn:
		return c.drained() && Drained(c.records.Conn)
	case *wsConn:
		return c.frames != nil && c.frames.Buffered() == 0 && c.readErr == nil && Drained(c.Conn)
	}
	return false
}

// drained finds out whether crypto/tls holds a whole record or the rest of one, which it does
// not tell. It reads one byte with the socket cut off, and keeps the outcome for Read.
func (c *tlsConn) drained() bool {
	if !c.handshakeDone.Load() || c.hasAhead || c.aheadErr != nil {
		return false
	}
	c.records.dry = true
	n, err := c.Conn.Read(c.ahead[:])
	c.records.dry = false
	c.hasAhead = n > 0
	if !errors.Is(err, errDry) {
		c.aheadErr = err
	}
	if c.hasAhead || c.aheadErr != nil {
		return false
	}
	if input := recordBuffer(c.Conn); input != nil && input.Len() == 0 && input.Cap() > maxKeptRecordBuffer {
		*input = bytes.Buffer{}
	}
	return true
}

// recordBuffer returns the buffer into which crypto/tls reads records. It grows to the largest
// record so far, and the package offers no way to free it, so one large message would cost its
// connection 20 KB for good. Only Read uses it. If a later Go has no such field the result is nil.
func recordBuffer(c *tls.Conn) *bytes.Buffer {
	field := reflect.ValueOf(c).Elem().FieldByName("rawInput")
	if !field.IsValid() || field.Type() != reflect.TypeFor[bytes.Buffer]() {
		return nil
	}
	return (*bytes.Buffer)(field.Addr().UnsafePointer())
}
