package broker

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// A conn is one client's connection, from accept to close.
type conn struct {
	b      *Broker
	socket socket
	pump   pump
	ending atomic.Pointer[ending] // the first reason to end it
	freed  atomic.Bool            // an acknowledgement has made room that the pump has not heard of
	done   chan struct{}          // closed once it has let go of its session

	// Set by CONNECT, before anything is delivered.
	id        string
	v5        bool
	bridge    bool
	terse     bool // wants no reason strings
	keepalive time.Duration
	window    int // messages that may await an acknowledgement
	maxPacket int // that the client accepts; zero is any
	peer      Peer
	session   atomic.Pointer[session]
	resumed   bool

	// The rest belongs to the goroutine that reads.
	deadline  time.Time // for the next packet
	heard     bool      // a packet has come since deadline was set
	lastByte  byte      // of the latest read
	readErr   error     // of the latest read
	will      *Message
	willDelay time.Duration
	expiry    time.Duration // of the session
}

// An ending is why a connection ends, and what an MQTT 5 client is told.
type ending struct {
	cause Cause
	code  packets.Code // not sent unless it is an error
}

func newConn(b *Broker, nc net.Conn) *conn {
	c := &conn{b: b, done: make(chan struct{}), deadline: time.Now().Add(b.cfg.Limits.ConnectTimeout)}
	c.socket.init(nc, b.cfg.Limits.WriteTimeout)
	return c
}

// run serves the connection until it ends.
func (c *conn) run() {
	var err error
	defer func() {
		// Mochi's decoder panics on some short packets.
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", packets.ErrMalformedPacket, p)
		}
		c.finish(err)
	}()
	err = c.b.server.EstablishConnection("", mochiConn{c})
}

// end makes the connection's own goroutine close it. It does not wait.
func (c *conn) end(cause Cause, code packets.Code) {
	c.ending.CompareAndSwap(nil, &ending{cause, code})
	c.socket.interrupt()
}

// kick ends the connection of a client that is at fault.
func (c *conn) kick(code packets.Code, err error) {
	if c.ending.Load() == nil {
		c.b.cfg.Log.Warn("closing a connection", "client", c.id, "address", c.socket.nc.RemoteAddr(), "error", err)
	}
	c.end(Kicked, code)
}

func (c *conn) flush(wait bool) {
	// After any other error the client may still have sent a DISCONNECT, so
	// the reading side is left to find out how the connection ended.
	if err := c.socket.flush(wait); errors.Is(err, errStalled) {
		c.kick(packets.ErrQuotaExceeded, err)
	}
}

// read is called when mochi has handled all that it had read.
func (c *conn) read(p []byte) (int, error) {
	if c.freed.Load() { // once for a whole batch of them
		c.wake()
		c.freed.Store(false)
	}
	c.flush(false)
	if c.heard {
		c.heard, c.deadline = false, time.Time{}
		if c.keepalive > 0 {
			c.deadline = time.Now().Add(c.keepalive * 3 / 2)
		}
	}
	n, err := c.socket.read(p, c.deadline)
	if c.readErr = err; n > 0 {
		c.lastByte = p[n-1]
	}
	return n, err
}

// finish cleans up after mochi, which skips its own hooks on some paths.
func (c *conn) finish(err error) {
	switch {
	case errors.Is(c.readErr, os.ErrDeadlineExceeded):
		c.end(TimedOut, packets.ErrKeepAliveTimeout)
	case c.readErr != nil:
		c.end(Lost, packets.CodeSuccess)
	default:
		code := packets.ErrProtocolViolation // mochi has no code for some
		errors.As(err, &code)
		c.kick(code, err)
	}
	end := c.ending.Load()
	if c.peer != nil {
		c.peer.Detach(end.cause)
	}
	c.pump.stop()
	told := end.code.Code >= packets.ErrUnspecifiedError.Code
	if c.peer != nil {
		if told && c.v5 {
			c.send(packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Disconnect}, ReasonCode: end.code.Code})
		}
		c.b.release(c)
	}
	close(c.done)
	c.socket.close(told && end.cause != TimedOut)

	c.b.mu.Lock()
	defer c.b.mu.Unlock()
	delete(c.b.conns, c)
}

// owed reports whether the client has yet to be sent something, or to confirm it.
func (c *conn) owed() bool {
	s := c.session.Load()
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// In the order in which an acknowledgement leads to the next message.
	return len(s.flights) > 0 || c.freed.Load() || c.pump.busy()
}
