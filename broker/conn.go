package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync/atomic"

	"example.com/rollcall/broker/internal/codec"
	"example.com/rollcall/internal/transport"
)

// connDeps is what all connections share.
type connDeps struct {
	limits     *Limits
	catchingUp func() bool
	parkIdle   bool
	refusals   *refusalCounts
	log        *slog.Logger
	transit    *transitBudget
	intake     intake
	poller     poller
	alarms     alarms

	// resume starts a goroutine for readOn. The acceptor sets it.
	resume func(*conn)
}

func newConnDeps(cfg *Config, refusals *refusalCounts, transit *transitBudget) *connDeps {
	deps := &connDeps{
		limits: &cfg.Limits, catchingUp: cfg.CatchingUp, parkIdle: cfg.ParkIdle, refusals: refusals, log: cfg.Log, transit: transit,
		intake: intake{limits: &cfg.Limits, catchingUp: cfg.CatchingUp},
	}
	deps.alarms.init()
	return deps
}

func (d *connDeps) now() moment { return d.alarms.queue.Now() }

// close is called once all connections have been closed.
func (d *connDeps) close() {
	d.poller.close()
	d.alarms.close()
}

// A conn is one client's connection, from accept to close. Any goroutine may end
// it, but only the one that reads from it closes it. While its client is idle it is
// parked, and has no such goroutine until there is something to read or to close.
type conn struct {
	socket     socket
	reader     packetReader
	acceptedAt moment
	deps       *connDeps

	ending   atomic.Pointer[ending] // ending is the first reason that was given to end the connection.
	ended    event                  // ended happens once ending is set.
	released event                  // released happens once it holds no client id, session or reservation.

	// The handshake sets these fields, before any other goroutine has use for them.
	clientID         string
	user             string // user is the Peer's.
	encoder          codec.Encoder
	dispatcher       packetDispatcher // dispatcher is nil until the connection owns its client id.
	serverAssignedID bool             // serverAssignedID is set if the client left its id empty.

	// place is its index among the acceptor's connections. The acceptor's lock guards it.
	place int32
}

// A packetDispatcher acts on the packets that follow CONNECT. All its methods are
// called from the goroutine that reads.
type packetDispatcher interface {
	// awaitTurn returns once the body of a packet may be read. An error ends the connection.
	awaitTurn(h codec.Header) error

	// handle acts on one packet. An error ends the connection.
	handle(h codec.Header, body []byte) error

	// endBatch is called when all the packets that have arrived have been handled.
	endBatch()

	// close is called once, after the last packet.
	close(Cause)

	// wait is called after close, and returns once the last answer has been queued.
	wait()
}

// An ending is why a connection ends.
type ending struct {
	cause Cause

	// code is sent to an MQTT 5 client in a DISCONNECT, if it is a failure.
	code codec.Code

	// refused is set if a CONNACK has already told the client the code.
	refused bool
}

func newConn(nc net.Conn, deps *connDeps) *conn {
	c := &conn{acceptedAt: deps.now(), deps: deps}
	c.socket.init(nc, deps, func() { c.deps.resume(c) })
	c.reader.init(&c.socket, c.endBatch)
	return c
}

// readUntilIdle handles packets. It returns nil once the client is idle, and the connection
// then no longer belongs to the calling goroutine.
func (c *conn) readUntilIdle() error {
	for !c.reader.suspendIfIdle() {
		if err := c.readPacket(); err != nil {
			return err
		}
	}
	return nil
}

// readOn is readUntilIdle for a connection that was idle.
func (c *conn) readOn() error {
	c.reader.resume()
	if err := c.readPacket(); err != nil {
		return err
	}
	return c.readUntilIdle()
}

func (c *conn) readPacket() error {
	h, err := c.reader.readHeader()
	if err != nil {
		return err
	}
	if err := c.dispatcher.awaitTurn(h); err != nil {
		return err
	}
	if h.BodySize > largePacketSize {
		return c.readLargePacket(h)
	}
	body, err := c.reader.readBody(h)
	if err != nil {
		return err
	}
	return c.dispatcher.handle(h, body)
}

func (c *conn) readLargePacket(h codec.Header) error {
	intake := &c.deps.intake
	p := intake.enter(c, h.BodySize)
	defer intake.leave(p)
	if err := intake.await(p); err != nil {
		return err
	}
	body, err := c.reader.readBody(h)
	if err != nil {
		return err
	}
	intake.arrived(p)
	return c.dispatcher.handle(h, body)
}

// hangUp finds out, without waiting, whether a client whose CONNECT has been read has
// closed the connection.
func (c *conn) hangUp() hangUp {
	if !c.socket.closedByPeer() {
		return stillOpen
	}
	// Nothing more can come, so this read does not wait.
	if _, err := c.reader.peek(1); err != nil {
		return closedAfterConnect
	}
	return closedAfterMore
}

// endBatch is called before the reader waits for more bytes. It writes the answers
// to the packets so far, all together.
func (c *conn) endBatch() {
	if c.dispatcher != nil {
		c.dispatcher.endBatch()
	}
	c.flush(false)
}

// queue adds whole packets to the next flush.
func (c *conn) queue(packets []byte) { c.socket.queue(packets) }

func (c *conn) queueShared(packets []byte, tail codec.Tail) { c.socket.queueShared(packets, tail) }

func (c *conn) queueAck(ack codec.Ack) {
	var scratch [4]byte
	c.queue(c.encoder.AppendAck(scratch[:0], ack))
}

// flush writes what is queued, as [socket.flush] does.
func (c *conn) flush(wait bool) {
	// After any other error the client may still have sent a DISCONNECT, so the
	// reading goroutine is left to find out how the connection ended.
	if err := c.socket.flush(wait); errors.Is(err, errWriteTimeout) {
		c.kick(codec.QuotaExceeded, err)
	}
}

// end makes the reading goroutine close the connection. It does not wait.
func (c *conn) end(cause Cause, code codec.Code) { c.endWith(ending{cause: cause, code: code}) }

func (c *conn) endWith(e ending) {
	c.setEnding(e)
	c.socket.interrupt()
}

// setEnding reports whether e is the first reason to end the connection.
func (c *conn) setEnding(e ending) (first bool) {
	first = c.ending.CompareAndSwap(nil, &e)
	if first {
		c.ended.happen()
	}
	return first
}

// kick ends the connection of a client that is at fault.
func (c *conn) kick(code codec.Code, err error) {
	first := c.setEnding(ending{cause: Kicked, code: code})
	if first {
		c.noteRefusal(c.kickedFrom(err), "", err)
		c.deps.log.Warn("closing a connection", "client", c.clientID, "address", c.socket.remoteAddr(), "error", err)
	}
	c.socket.interrupt()
}

// refuse answers the CONNECT with the reason code for err, and ends the connection.
func (c *conn) refuse(err error) { c.refuseFor(ActionConnect, "", err) }

// refuseFor is refuse for a CONNECT of which only a part, such as the will, is at fault.
func (c *conn) refuseFor(action Action, topic string, err error) {
	c.deps.log.Warn("refused a connection", "client", c.clientID, "address", c.socket.remoteAddr(), "error", err)
	c.noteRefusal(action, topic, err)
	code := reasonCode(err)
	c.queue(c.encoder.AppendConnack(nil, codec.Connack{Code: code, Reason: err.Error()}))
	c.endWith(ending{cause: Kicked, code: code, refused: true})
}

// waitReleased waits until a connection that was ended has given up all that it held.
func (c *conn) waitReleased() { <-c.released.done() }

// guard calls f, and reports whether it returned. The codec survives any input, so
// a panic here is our own bug or the Handler's: it ends the connection, but is not
// held against the client.
func (c *conn) guard(f func()) (returned bool) {
	defer func() {
		if p := recover(); p != nil {
			c.deps.log.Error("closing a connection after a panic; this is a bug, please report it",
				"client", c.clientID, "address", c.socket.remoteAddr(), "panic", p, "stack", string(debug.Stack()))
			c.end(Lost, codec.ImplementationError)
		}
	}()
	f()
	return true
}

// close closes the connection. Err is what stopped the reading, and decides the
// cause unless the connection had been ended before.
func (c *conn) close(err error) {
	if c.ending.Load() == nil {
		c.endAfter(err)
	}
	end := c.ending.Load()
	if c.dispatcher != nil {
		c.guard(func() { c.dispatcher.close(end.cause) })
	}
	c.released.happen()
	if c.dispatcher != nil {
		c.dispatcher.wait()
		if end.code.Failed() && !end.refused {
			c.queue(c.encoder.AppendDisconnect(nil, end.code))
		}
	}
	// A client that has been silent is unlikely to read the code, so it gets no time to.
	c.guard(func() { c.socket.close(end.code.Failed() && end.cause != TimedOut) })
}

// endAfter ends the connection for the error that stopped its reading.
func (c *conn) endAfter(err error) {
	readErr, ok := errors.AsType[*readError](err)
	switch {
	case !ok:
		c.kick(codec.CodeOf(err), err)
	case errors.Is(readErr, os.ErrDeadlineExceeded):
		if c.dispatcher == nil {
			c.noteSilence(refusalConnectTimeout, errConnectTimeout)
			c.deps.log.Warn("closing a socket that sent no CONNECT within connect_timeout", "address", c.socket.remoteAddr())
		}
		c.end(TimedOut, codec.KeepAliveTimeout)
	case errors.Is(readErr, transport.ErrOrigin):
		c.kick(codec.Success, fmt.Errorf("%w: %w", ErrNotAuthorized, readErr))
	case errors.Is(readErr, transport.ErrHandshake):
		c.kick(codec.Success, readErr)
	default:
		c.end(Lost, codec.Success)
	}
}
