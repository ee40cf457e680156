package transport

import (
	"errors"
	"net"
	"os"
)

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
	return !c.hasAhead && c.aheadErr == nil
}
