package broker

import (
	"container/list"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/transport"
)

// quietAfter is how long a read has to wait for its client to count as quiet.
const quietAfter = 2 * time.Second

// A conn is one client's connection, from accept to close.
type conn struct {
	b          *Broker
	listener   net.Listener
	accepted   time.Time
	pending    *list.Element // in b.pending, until CONNECT
	unfinished *list.Element // in b.unfinished, while it reads a large CONNECT
	socket     socket
	pump       pump
	ending     atomic.Pointer[ending] // the first reason to end it
	freed      atomic.Bool            // an acknowledgement has made room that the pump has not heard of
	expelled   atomic.Bool            // its Peer is no longer welcome, nor its session or will
	done       chan struct{}          // closed once it has let go of its session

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

	// The rest belongs to the goroutine that reads.
	client    *mqtt.Client
	unread    int       // bytes that are in client's buffer, past the current packet
	quiet     bool      // a read has had to wait
	deadline  time.Time // for the next packet
	heard     bool      // a packet has come since deadline was set
	lastByte  byte      // of the latest read
	readErr   error     // of the latest read
	will      *Message
	willDelay time.Duration
	expiry    time.Duration // of the session
	promised  bool          // a place among the kept sessions, until it claims one
	realTopic string        // of the PUBLISH that mochi is handling under another
}

// An ending is why a connection ends, and what an MQTT 5 client is told.
type ending struct {
	cause Cause
	code  packets.Code // not sent unless it is an error
}

func newConn(b *Broker, l net.Listener, nc net.Conn) *conn {
	c := &conn{b: b, listener: l, accepted: time.Now(), done: make(chan struct{})}
	c.deadline = c.accepted.Add(b.cfg.Limits.ConnectTimeout)
	c.socket.init(nc, b.cfg.Limits.WriteTimeout)
	return c
}

func (c *conn) start() { c.run(c.handshake) }

// run takes a step, and then either ends the connection or serves it on from a
// new goroutine. Handling a packet grows a stack to 16 KB, which is most of
// what an idle connection would cost.
func (c *conn) run(step func() error) {
	var err error
	defer func() {
		// Mochi's decoder panics on some short packets.
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", packets.ErrMalformedPacket, p)
		}
		if err != nil {
			c.finish(err)
		} else {
			c.b.wg.Go(func() { c.run(c.serve) })
		}
	}()
	err = step()
}

// serve handles packets until a client that is mostly quiet has no more.
func (c *conn) serve() error {
	for c.quiet = false; !c.quiet || c.unread > 0; {
		var header packets.FixedHeader
		if err := c.readHeader(&header); err != nil {
			return err
		}
		if err := c.handle(&header); err != nil {
			return err
		}
	}
	return nil
}

// end makes the connection's own goroutine close it. It does not wait.
func (c *conn) end(cause Cause, code packets.Code) {
	c.ending.CompareAndSwap(nil, &ending{cause, code})
	c.socket.interrupt()
}

// kick ends the connection of a client that is at fault.
func (c *conn) kick(code packets.Code, err error) {
	if c.ending.CompareAndSwap(nil, &ending{Kicked, code}) {
		c.b.refusals.count(err)
		c.b.cfg.Log.Warn("closing a connection", "client", c.id, "address", c.socket.nc.RemoteAddr(), "error", err)
	}
	c.socket.interrupt()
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
	now := time.Now()
	if c.heard {
		c.heard, c.deadline = false, time.Time{}
		if c.keepalive > 0 {
			c.deadline = now.Add(c.keepalive * 3 / 2)
		}
	}
	n, err := c.socket.read(p, c.deadline)
	c.unread += n
	c.quiet = c.quiet || time.Since(now) > quietAfter
	if c.readErr = err; n > 0 {
		c.lastByte = p[n-1]
	}
	return n, err
}

// finish ends the connection, after the error that stopped its reading.
func (c *conn) finish(err error) {
	c.b.settle(c)
	switch {
	case errors.Is(c.readErr, os.ErrDeadlineExceeded):
		if c.peer == nil && c.ending.Load() == nil {
			c.b.refusals.add(connectTimedOut)
			c.b.cfg.Log.Warn("closing a socket that sent no CONNECT within connect_timeout", "address", c.socket.nc.RemoteAddr())
		}
		c.end(TimedOut, packets.ErrKeepAliveTimeout)
	case errors.Is(c.readErr, transport.ErrOrigin):
		c.kick(packets.CodeSuccess, fmt.Errorf("%w: %w", ErrNotAuthorized, c.readErr))
	case errors.Is(c.readErr, transport.ErrHandshake):
		c.kick(packets.CodeSuccess, c.readErr)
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
		if told && c.v5 && end.code != packets.ErrUnspecifiedError { // which a CONNACK has explained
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
