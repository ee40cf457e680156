// Package mqtttest is a packet-level MQTT 3.1, 3.1.1 and 5 client for tests,
// and a [Watcher] of presence records on top of it. It shares no code with the
// server, and does nothing unasked: no pings, no reconnects, no resends.
//
// A method that returns no error fails the test instead, so it belongs on the
// test's goroutine. Those that return one are safe anywhere. Every wait gives
// up after [Patience]. Connections are closed when the test ends.
//
// Through a [Listener], clients and their server can run under testing/synctest.
package mqtttest

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"
)

// Patience is how long any one wait may take. It is far above what a healthy
// server needs on a busy machine: only a failing test spends it.
const Patience = 30 * time.Second

// A Client is one MQTT connection.
type Client struct {
	Connack Connack

	t       testing.TB
	opts    Options
	version Version
	conn    net.Conn
	window  int           // how many requests may await an answer
	ackDue  chan struct{} // wakes the goroutine that writes acks
	done    chan struct{} // closed when reading has ended
	wg      sync.WaitGroup

	// writing is a lock that keeps packets whole, and is taken before the monitor.
	// It is a channel because synctest's clock stands still while a goroutine
	// waits for a mutex.
	writing chan struct{}

	aliases map[uint32]string // aliases holds the server's topic aliases. Only readLoop uses it.

	monitor
	inbox   []Message
	pending map[uint16]*Pending
	lastID  uint16
	unacked map[uint16]bool // received at QoS 1 or 2, exchange not finished
	acks    []byte          // encoded, not yet written
	pings   int
	pongs   int
	paused  bool
	closing bool    // this side has closed the socket
	closure Closure // Err is set when reading has ended
}

// Connect is [Dial] for a connection that must be accepted.
func Connect(t testing.TB, address string, o Options) *Client {
	t.Helper()
	c, err := Dial(t, address, o)
	if err != nil {
		t.Fatalf("connect as %q: %v", o.ID, err)
	}
	return c
}

// Refused returns the CONNACK code of a connection that must be refused.
func Refused(t testing.TB, address string, o Options) byte {
	t.Helper()
	_, err := Dial(t, address, o)
	refused, ok := errors.AsType[*RefusedError](err)
	if !ok {
		t.Fatalf("connect as %q: got error %v, want a refusal in CONNACK", o.ID, err)
	}
	return refused.Code
}

// Dial connects and waits for CONNACK. A refusal is a [*RefusedError].
func Dial(t testing.TB, address string, o Options) (*Client, error) {
	dial := o.Dial
	if dial == nil {
		dial = func(address string) (net.Conn, error) { return net.DialTimeout("tcp", address, Patience) }
	}
	conn, err := dial(address)
	if err != nil {
		return nil, err
	}
	c := &Client{
		t: t, opts: o, version: o.version(), conn: conn, window: 1024,
		ackDue: make(chan struct{}, 1), done: make(chan struct{}), writing: make(chan struct{}, 1),
		pending: map[uint16]*Pending{}, unacked: map[uint16]bool{}, aliases: map[uint32]string{},
	}
	r := bufio.NewReader(conn)
	if err := c.handshake(r); err != nil {
		_ = conn.Close()
		return nil, err
	}
	c.wg.Go(func() { c.readLoop(r) })
	c.wg.Go(c.ackLoop)
	t.Cleanup(c.Close)
	return c, nil
}

func (c *Client) handshake(r *bufio.Reader) error {
	if err := c.conn.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	if err := c.Write(c.opts.ConnectPacket()); err != nil {
		return err
	}
	p, err := readPacket(r)
	if err != nil {
		return fmt.Errorf("read CONNACK: %w", err)
	}
	if p.header != typeConnack {
		return fmt.Errorf("%w: packet %#02x before CONNACK", ErrProtocol, p.header)
	}
	head := p.take(2)
	c.Connack = Connack{SessionPresent: head[0]&1 != 0, Code: head[1], Properties: p.properties(c.version)}
	if p.err != nil {
		return p.err
	}
	if c.Connack.Code != 0 {
		return &RefusedError{c.Connack}
	}
	if v, ok := c.Connack.Properties.Get(PropReceiveMaximum); ok {
		c.window = min(c.window, int(v.Number))
	}
	return c.conn.SetReadDeadline(time.Time{})
}

// Write sends raw bytes, after any acknowledgements that are due.
func (c *Client) Write(raw []byte) error {
	c.writing <- struct{}{}
	defer func() { <-c.writing }()
	c.mu.Lock()
	out := c.acks
	c.acks = nil
	c.mu.Unlock()
	out = append(out, raw...)
	if len(out) == 0 {
		return nil
	}
	if err := c.conn.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	_, err := c.conn.Write(out)
	return err
}

func (c *Client) must(action string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("client %q: %s: %v", c.opts.ID, action, err)
	}
}

// await waits for ready, which runs under the lock, unless the connection
// ends first.
func (c *Client) await(ready func() bool) error {
	var err error
	inTime := c.wait(func() bool {
		if ready() {
			return true
		}
		if end := c.closure; end.Disconnect && end.Err != nil {
			err = fmt.Errorf("the server sent DISCONNECT %#02x", end.Code)
		} else if end.Err != nil {
			err = fmt.Errorf("the connection ended: %w", end.Err)
		}
		return err != nil
	})
	if !inTime {
		return fmt.Errorf("nothing within %v", Patience)
	}
	return err
}

// Next returns the oldest message not yet returned, waiting for one if need be.
func (c *Client) Next() Message {
	c.t.Helper()
	var m Message
	c.must("wait for a message", c.await(func() bool {
		if len(c.inbox) == 0 {
			return false
		}
		m, c.inbox = c.inbox[0], c.inbox[1:]
		return true
	}))
	return m
}

// Until returns the messages before the next one on a marker topic, and
// consumes both. It shows what did not arrive, without waiting on a clock.
func (c *Client) Until(marker string) []Message {
	c.t.Helper()
	var before []Message
	for m := c.Next(); m.Topic != marker; m = c.Next() {
		before = append(before, m)
	}
	return before
}

// Drain returns the messages that have arrived so far, without waiting.
func (c *Client) Drain() []Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := c.inbox
	c.inbox = nil
	return all
}

// Ack acknowledges a message received under [Options.ManualAcks].
func (c *Client) Ack(m Message) {
	c.update(func() { c.ackLocked(m) })
}

// Pause stops reading, so that the server's writes back up. No packet is
// handled from then on, not even an answer to a request.
func (c *Client) Pause() { c.update(func() { c.paused = true }) }

// Resume undoes [Client.Pause].
func (c *Client) Resume() { c.update(func() { c.paused = false }) }

// Disconnect ends the connection cleanly, and waits for the server to close it.
func (c *Client) Disconnect() {
	c.t.Helper()
	c.DisconnectWith(0)
}

// DisconnectWith is [Client.Disconnect] with an MQTT 5 reason code.
func (c *Client) DisconnectWith(code byte) {
	c.t.Helper()
	var body []byte
	if code != 0 {
		body = []byte{code, 0}
	}
	c.Resume()
	c.must("disconnect", c.Write(appendPacket(nil, typeDisconnect, body)))
	// Closing with unread data would send a reset, which can overtake DISCONNECT.
	if tcp, ok := c.conn.(interface{ CloseWrite() error }); ok {
		_ = tcp.CloseWrite() // fails if the server was quicker
	}
	c.WaitClosed()
	c.Close()
}

// Close closes the socket without DISCONNECT. No handler runs after it returns.
func (c *Client) Close() {
	c.update(func() { c.closing = true })
	_ = c.conn.Close() // may be the second time
	c.wg.Wait()
}

// Reset breaks the connection with a TCP RST. Over other transports it is
// [Client.Close].
func (c *Client) Reset() {
	conn := c.conn
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = wrapper.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only if already closed
		_ = tcp.Close()
	}
	c.Close()
}

// Closed reports whether the connection has ended.
func (c *Client) Closed() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// WaitClosed waits for the connection to end. All that the server sent has
// been handled by then.
func (c *Client) WaitClosed() Closure {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(Patience):
		c.t.Fatalf("client %q: still connected after %v", c.opts.ID, Patience)
	}
	return c.closure
}
