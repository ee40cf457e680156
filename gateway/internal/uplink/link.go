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

	// headroom is what packets in either direction get beyond the site's limit.
	headroom = 16 << 20
)

var errNoAnswer = fmt.Errorf("no answer from the centre for %v", answerTimeout)

// A link is one connection to the centre. None of its waits is without a deadline.
type link struct {
	*Uplink
	address    *url.URL
	client     client // set by connect, as is socket
	socket     *socket
	ctx        context.Context // ends with the connection
	end        context.CancelCauseFunc
	wake       wakeup.Signal  // tells the session to look for work
	goroutines sync.WaitGroup // the goroutines that end with ctx

	opened time.Time
	heard  atomic.Int64 // the time from opened to the last retained message
}

func newLink(ctx context.Context, u *Uplink, address *url.URL) *link {
	l := &link{Uplink: u, address: address, wake: wakeup.New(), opened: time.Now()}
	l.ctx, l.end = context.WithCancelCause(ctx)
	return l
}

// connect fills in the options that are the same for every connection.
func (l *link) connect(o connectOptions) error {
	login, err := l.cfg.Login.load()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.stopping, connectTimeout)
	defer cancel()
	conn, err := l.cfg.dial(ctx, l.address, login.tls)
	if err != nil {
		return err
	}
	l.socket = newSocket(conn, l.cfg.MaxPacketSize+headroom)
	l.goroutines.Go(func() { l.socket.run(l.ctx) })
	l.goroutines.Go(func() {
		<-l.ctx.Done()
		l.socket.Close()
	})

	received := o.received
	o.received = func(m message) {
		if m.retain {
			l.heard.Store(int64(time.Since(l.opened)))
		}
		received(m)
	}
	o.lost = func(err error) { l.end(fmt.Errorf("connection lost: %w", err)) }
	o.credentials, o.maxInbound = login, max(l.cfg.MaxPacketSize, headroom)
	connect := connect5
	if l.cfg.Protocol == MQTT311 {
		connect = connect311
	}
	l.client, err = connect(ctx, l.socket, o)
	return err
}

// disconnect has the centre close the connection, without the will.
func (l *link) disconnect() {
	l.socket.disconnect()
	sleep(l.ctx, time.Second)
}

// close ends the connection at once, and waits for its goroutines.
func (l *link) close() {
	l.end(nil)
	l.goroutines.Wait()
}

func (l *link) wakeAfter(d time.Duration) { time.AfterFunc(d, l.wake.Notify) }

// silence is the time since the last retained message.
func (l *link) silence() time.Duration {
	return time.Since(l.opened) - time.Duration(l.heard.Load())
}

// awaitSilence waits for at least d, and until no retained message has come for as long. It
// returns false if done or the end of the connection comes first.
func (l *link) awaitSilence(d time.Duration, done <-chan struct{}) bool {
	for wait := d; wait > 0; wait = d - l.silence() {
		select {
		case <-time.After(wait):
		case <-done:
			return false
		case <-l.ctx.Done():
			return false
		}
	}
	return true
}

// subscribe returns errRefused if the centre refuses any of the filters.
func (l *link) subscribe(qos byte, filters ...string) error {
	if err := l.request(func(ctx context.Context) error { return l.client.subscribe(ctx, qos, filters) }); err != nil {
		return fmt.Errorf("subscribe to %s: %w", filters[0], err)
	}
	return nil
}

// unsubscribe lets a refusal pass, since a subscription that stays only costs bytes.
func (l *link) unsubscribe(filters ...string) error {
	err := l.request(func(ctx context.Context) error { return l.client.unsubscribe(ctx, filters) })
	if err != nil && !errors.Is(err, errRefused) {
		return fmt.Errorf("unsubscribe from %s: %w", filters[0], err)
	}
	return nil
}

// request gives up after answerTimeout. That counts from the last retained message, since on
// a slow link an answer can be far behind a replay.
func (l *link) request(send func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(l.ctx)
	defer cancel(nil)
	l.goroutines.Go(func() {
		if l.awaitSilence(answerTimeout, ctx.Done()) {
			cancel(errNoAnswer)
		}
	})
	err := send(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
