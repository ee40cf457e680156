// Package mqttclient is the gateway's client of someone else's broker, over MQTT 5 or 3.1.1.
// A [Conn] is one connection, and a [Link] makes one connection after another.
//
// # Guarantees
//
//   - Messages are sent in the order of the calls of Publish, which never waits.
//   - Messages are received in order, and each says whether it is a retained one.
//   - A refusal is reported, and the connection goes on.
//   - Connect, Subscribe and Unsubscribe give up on a broker that does not answer.
//   - A will is left only if one is given, and only Disconnect cancels it.
//   - A link tries its addresses in turn, with longer and longer pauses, and never gives up.
//   - Each cause of an outage is warned of once.
//
// Nothing is sent again after a break: each connection starts with a new client of the
// underlying library, and its user decides what to repeat.
package mqttclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"example.com/rollcall/internal/backoff"
)

const (
	// AnswerTimeout is how long the broker may stay silent while a request waits for its
	// answer.
	AnswerTimeout = 2 * keepAlive

	// ReplayTime is how long a broker may pause before or between the retained
	// messages for a new subscription. MQTT does not mark their end.
	ReplayTime = time.Second
)

// A Conn is one MQTT connection. Publish is for one goroutine at a time; the other methods
// are safe for concurrent use. Those that talk to the broker need a Connect that has succeeded.
type Conn struct {
	ctx        context.Context
	end        context.CancelCauseFunc
	goroutines sync.WaitGroup // These end with ctx.

	// Connect sets these.
	client client
	socket *socket
	peer   string

	opened time.Time
	heard  atomic.Int64 // heard is the time from opened to the last retained message.
}

// NewConn returns a connection that is not yet connected, and that ends if ctx does. It is apart
// from Connect so that [Options.Received] can use it. The caller must call Close.
func NewConn(ctx context.Context) *Conn {
	c := &Conn{opened: time.Now()}
	c.ctx, c.end = context.WithCancelCause(ctx)
	return c
}

// Connect dials an address from [ParseURL] and logs in, which may take up to 20 s. The
// context bounds only this call, which may be made once.
func (c *Conn) Connect(ctx context.Context, address *url.URL, o Options) error {
	login, err := o.Login.load()
	if err != nil {
		return err
	}
	if o.Dial == nil {
		o.Dial = dial
	}
	o.Peer = cmp.Or(o.Peer, "broker")
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := o.Dial(ctx, address, login.tls)
	if err != nil {
		return err
	}
	c.socket, c.peer = newSocket(c.ctx, conn, o.MaxPacketSize+headroom, o.Peer), o.Peer
	c.goroutines.Go(c.socket.run)
	c.goroutines.Go(func() {
		<-c.ctx.Done()
		c.socket.Close()
	})

	received := o.Received
	o.Received = func(m Message) {
		if m.Retain {
			c.heard.Store(int64(time.Since(c.opened)))
		}
		received(m)
	}
	lost := func(err error) { c.end(fmt.Errorf("connection lost: %w", err)) }
	connect := connect5
	if o.Protocol == MQTT311 {
		connect = connect311
	}
	c.client, err = connect(ctx, c.socket, o, login, lost)
	return err
}

// Context ends with the connection, and its cause says why.
func (c *Conn) Context() context.Context { return c.ctx }

// End ends the connection at once, and discards what is unsent. The first cause counts.
func (c *Conn) End(cause error) { c.end(cause) }

// Disconnect sends DISCONNECT, which cancels the will, and gives the broker a second to hang up.
func (c *Conn) Disconnect() {
	c.socket.disconnect()
	backoff.Sleep(c.ctx, time.Second)
}

// Close ends the connection as End does, and waits for its goroutines. The underlying library
// may still be passing a last message to [Options.Received].
func (c *Conn) Close() {
	c.end(nil)
	c.goroutines.Wait()
}

// Publish sends a message at QoS 1, and does not wait. The caller keeps no more than
// [Conn.Window] messages without an answer, and sets the deadline for the answers.
func (c *Conn) Publish(m Message) Receipt { return c.client.publish(m) }

// Window is how many messages the broker allows to be without an answer.
func (c *Conn) Window() int { return c.client.window() }

// Silence is the time since the last retained message, or else since NewConn.
func (c *Conn) Silence() time.Duration {
	return time.Since(c.opened) - time.Duration(c.heard.Load())
}

// AwaitSilence waits for at least d, and until no retained message has come for as long. It
// returns false if done or the end of the connection comes first.
func (c *Conn) AwaitSilence(d time.Duration, done <-chan struct{}) bool {
	for wait := d; wait > 0; wait = d - c.Silence() {
		select {
		case <-time.After(wait):
		case <-done:
			return false
		case <-c.ctx.Done():
			return false
		}
	}
	return true
}

// KeepChecking pings the broker whenever it has sent nothing for pingAfter, and ends the connection after deadAfter.
// Any byte counts, so unlike a short keepalive this does not mind a slow link. It returns when the connection ends.
func (c *Conn) KeepChecking(pingAfter, deadAfter time.Duration) {
	// The silence is counted in steps, so that a stall of this process does not pass for one of the broker.
	const step = time.Second
	for silence, read := time.Duration(0), c.socket.read.Load(); backoff.Sleep(c.ctx, step); {
		silence += step
		switch now := c.socket.read.Load(); {
		case now != read:
			silence, read = 0, now
		case silence >= deadAfter:
			c.end(fmt.Errorf("nothing from the %s for %v", c.peer, deadAfter))
		case silence == pingAfter:
			c.socket.ping()
		}
	}
}

// Subscribe asks for one or more filters in one packet, with No Local under MQTT 5. It returns
// [ErrRefused] if the broker refuses any of them, so a caller that has to know which asks for
// one at a time. After any other error the connection is of no more use.
func (c *Conn) Subscribe(qos byte, filters ...string) error { return c.subscribe(qos, true, filters) }

// SubscribeLive is Subscribe at QoS 0. Under MQTT 5 it brings no retained messages.
func (c *Conn) SubscribeLive(filter string) error { return c.subscribe(0, false, []string{filter}) }

func (c *Conn) subscribe(qos byte, replay bool, filters []string) error {
	if err := c.request(func(ctx context.Context) error { return c.client.subscribe(ctx, qos, replay, filters) }); err != nil {
		return fmt.Errorf("subscribe to %s: %w", filters[0], err)
	}
	return nil
}

// Resubscribe repeats a refused subscription, after pauses that double from a second to a minute.
// NATS refuses for a while after it has lost a node, and an operator may mend an ACL. It returns
// nil once the filter is granted, and an error only if the connection is of no more use.
func (c *Conn) Resubscribe(qos byte, filter string) error {
	for tries := 0; backoff.Sleep(c.ctx, backoff.Doubled(time.Second, tries, time.Minute)); tries++ {
		if err := c.Subscribe(qos, filter); !errors.Is(err, ErrRefused) {
			return err
		}
	}
	return context.Cause(c.ctx)
}

// Unsubscribe ignores a refusal, since a subscription that stays only costs bytes.
func (c *Conn) Unsubscribe(filters ...string) error {
	err := c.request(func(ctx context.Context) error { return c.client.unsubscribe(ctx, filters) })
	if err != nil && !errors.Is(err, ErrRefused) {
		return fmt.Errorf("unsubscribe from %s: %w", filters[0], err)
	}
	return nil
}

// request gives up after AnswerTimeout. That counts from the last retained message, since on
// a slow link an answer can be far behind a replay.
func (c *Conn) request(send func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(c.ctx)
	var timer sync.WaitGroup
	defer timer.Wait()
	defer cancel(nil)
	timer.Go(func() {
		if c.AwaitSilence(AnswerTimeout, ctx.Done()) {
			cancel(fmt.Errorf("no answer from the %s for %v", c.peer, AnswerTimeout))
		}
	})
	err := send(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
