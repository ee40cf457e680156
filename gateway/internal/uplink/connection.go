package uplink

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"example.com/rollcall/internal/wakeup"
)

const (
	// answerTimeout is how long the centre may stay silent while a request waits for its
	// answer.
	answerTimeout = 2 * keepAlive

	// replayTime is how long a centre may pause before or between the retained
	// messages for a new subscription. MQTT does not mark their end.
	replayTime = time.Second

	// headroom is how many bytes beyond the site's MaxPacketSize may wait to be sent. It is also
	// the least size of a packet that is accepted from the centre.
	headroom = 16 << 20
)

var errNoAnswer = fmt.Errorf("no answer from the centre for %v", answerTimeout)

// A connection is one MQTT connection to the centre. Each of its waits has a deadline.
type connection struct {
	*Uplink
	address    *url.URL
	client     client // connect sets client and socket.
	socket     *socket
	ctx        context.Context // ctx ends with the connection.
	end        context.CancelCauseFunc
	wake       wakeup.Signal  // wake tells the session to look for work.
	goroutines sync.WaitGroup // These end with ctx.

	opened time.Time
	heard  atomic.Int64 // heard is the time from opened to the last retained message.
}

func newConnection(ctx context.Context, u *Uplink, address *url.URL) *connection {
	c := &connection{Uplink: u, address: address, wake: wakeup.New(), opened: time.Now()}
	c.ctx, c.end = context.WithCancelCause(ctx)
	return c
}

// connect dials the centre and logs in. It adds the options that every connection shares.
func (c *connection) connect(o connectOptions) error {
	login, err := c.cfg.Login.load()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.stopping, connectTimeout)
	defer cancel()
	conn, err := c.cfg.dial(ctx, c.address, login.tls)
	if err != nil {
		return err
	}
	c.socket = newSocket(conn, c.cfg.MaxPacketSize+headroom)
	c.goroutines.Go(func() { c.socket.run(c.ctx) })
	c.goroutines.Go(func() {
		<-c.ctx.Done()
		c.socket.Close()
	})

	received := o.received
	o.received = func(m message) {
		if m.retain {
			c.heard.Store(int64(time.Since(c.opened)))
		}
		received(m)
	}
	o.lost = func(err error) { c.end(fmt.Errorf("connection lost: %w", err)) }
	o.credentials, o.maxInbound = login, max(c.cfg.MaxPacketSize, headroom)
	connect := connect5
	if o.protocol == MQTT311 {
		connect = connect311
	}
	c.client, err = connect(ctx, c.socket, o)
	return err
}

// disconnect sends DISCONNECT, which cancels the will, and gives the centre a second to hang up.
func (c *connection) disconnect() {
	c.socket.disconnect()
	sleep(c.ctx, time.Second)
}

// close ends the connection at once, and waits for its goroutines.
func (c *connection) close() {
	c.end(nil)
	c.goroutines.Wait()
}

func (c *connection) wakeAfter(d time.Duration) { time.AfterFunc(d, c.wake.Notify) }

// silence is the time since the last retained message.
func (c *connection) silence() time.Duration {
	return time.Since(c.opened) - time.Duration(c.heard.Load())
}

// awaitSilence waits for at least d, and until no retained message has come for as long. It
// returns false if done or the end of the connection comes first.
func (c *connection) awaitSilence(d time.Duration, done <-chan struct{}) bool {
	for wait := d; wait > 0; wait = d - c.silence() {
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

// subscribe returns errRefused if the centre refuses any of the filters.
func (c *connection) subscribe(qos byte, filters ...string) error {
	if err := c.request(func(ctx context.Context) error { return c.client.subscribe(ctx, qos, filters) }); err != nil {
		return fmt.Errorf("subscribe to %s: %w", filters[0], err)
	}
	return nil
}

// unsubscribe ignores a refusal, since a subscription that stays only costs bytes.
func (c *connection) unsubscribe(filters ...string) error {
	err := c.request(func(ctx context.Context) error { return c.client.unsubscribe(ctx, filters) })
	if err != nil && !errors.Is(err, errRefused) {
		return fmt.Errorf("unsubscribe from %s: %w", filters[0], err)
	}
	return nil
}

// request gives up after answerTimeout. That counts from the last retained message, since on
// a slow link an answer can be far behind a replay.
func (c *connection) request(send func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)
	c.goroutines.Go(func() {
		if c.awaitSilence(answerTimeout, ctx.Done()) {
			cancel(errNoAnswer)
		}
	})
	err := send(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
