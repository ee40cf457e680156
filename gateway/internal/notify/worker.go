package notify

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/rollcall/internal/report"
)

const (
	// sendTimeout bounds one attempt. A test must end before the HTTP API gives up on its answer.
	sendTimeout = 15 * time.Second

	// The wait after a failure doubles from minBackoff to maxBackoff. A new notification
	// cuts it to freshBackoff, since the fault may lie in the one that failed.
	minBackoff   = time.Second
	maxBackoff   = 5 * time.Minute
	freshBackoff = 10 * time.Second

	// storeTimeout is how long a notification waits for the disk before it is sent anyway.
	storeTimeout = 2 * time.Second
)

// A sender speaks one channel's protocol. It is safe for concurrent use.
type sender interface {
	// send returns the receiver's answer. Its errors may be a [*failure].
	send(ctx context.Context, m message) (answer string, err error)
}

// A failure is an error that says what to do next. Any other error is retried.
type failure struct {
	text       string
	refused    bool          // The receiver finds fault with this message.
	retryAfter time.Duration // The receiver wants to be left alone for this long.
}

func (f *failure) Error() string { return f.text }

func failureOf(err error) failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return *f
	}
	return failure{text: err.Error()}
}

// retryIfSays takes back a refusal whose text shows that the fault lies in the channel's settings.
func retryIfSays(err error, signs ...string) error {
	f, ok := errors.AsType[*failure](err)
	if ok && slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(f.text, sign) }) {
		f.refused = false
	}
	return err
}

// A worker sends one channel's notifications, one at a time.
type worker struct {
	channel *channel
	sender  sender
	place   place
	outbox  *outbox
	queue   *queue
	log     *slog.Logger

	stopping chan struct{}
	cancel   context.CancelFunc // nil before start
	wg       sync.WaitGroup

	// Only run uses the rest.
	backoff  time.Duration // zero while the channel works
	storedAt time.Time     // when the disk was last asked to store what waits
}

func newWorker(c *channel, q *queue, at place, box *outbox, cfg Config) *worker {
	return &worker{
		channel: c, sender: c.newSender(cfg), place: at, outbox: box, queue: q,
		log: cfg.Log.With("channel", c.Name), stopping: make(chan struct{}),
	}
}

func (w *worker) start() {
	ctx, cancel := context.WithCancel(context.Background())
	w.cancel = cancel
	w.wg.Go(func() { w.run(ctx) })
}

// stop lets the worker send what waits for up to drainTime. It ends at once where it would pause.
func (w *worker) stop() {
	if w.cancel != nil {
		close(w.stopping)
		timer := time.AfterFunc(drainTime, w.cancel)
		w.wg.Wait()
		timer.Stop()
		w.cancel()
	}
	w.channel.client.CloseIdleConnections()
}

func (w *worker) status() report.Channel { return w.outbox.status(w.queue) }

func (w *worker) run(ctx context.Context) {
	if !w.sleep(w.outbox.untilAllowed(w.queue), nil) {
		return
	}
	var refresh <-chan time.Time
	if w.channel.Type == Alertmanager {
		refresh = time.After(0)
	}
	for ctx.Err() == nil {
		batch, expired := w.outbox.take(w.queue)
		if expired > 0 {
			w.log.Warn("gave up on notifications after a day", "dropped", expired)
		}
		if len(batch) > 0 && !w.pause(w.deliver(ctx, batch)) {
			return
		}
		// A refresh is also due while notifications wait, or a long queue would let alerts time out.
		select {
		case <-refresh:
		default:
			if len(batch) > 0 {
				continue
			}
			select {
			case <-w.queue.wake:
				continue
			case <-w.stopping:
				if w.status().Waiting == 0 {
					return
				}
				continue
			case <-refresh:
			}
		}
		refresh = time.After(refreshEvery)
		if !w.pause(w.refresh(ctx)) {
			return
		}
	}
}

func (w *worker) deliver(ctx context.Context, batch []*entry) error {
	w.store(ctx, batch[len(batch)-1])
	m := w.place.message(batch[0])
	if len(batch) > 1 {
		m = w.place.summary(batch)
	}
	_, err := w.send(ctx, m)
	w.finish(ctx, batch, err)
	return err
}

// store waits for a notification to be on disk, but not for a disk that fails or hangs.
func (w *worker) store(ctx context.Context, e *entry) {
	if e.queued.Before(w.storedAt) || w.outbox.log.Err() != nil {
		return
	}
	w.storedAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	_ = w.outbox.log.Sync(ctx) // The log reports its own failures.
}

// refresh tells Alertmanager again of the incidents that are still open.
func (w *worker) refresh(ctx context.Context) error {
	m := message{place: w.place, refresh: w.outbox.firing(w.queue)}
	if len(m.refresh) == 0 {
		return nil
	}
	_, err := w.send(ctx, m)
	w.finish(ctx, nil, err)
	return err
}

// send makes one attempt. What it returns holds no secret, and is safe to print.
func (w *worker) send(ctx context.Context, m message) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	answer, err := w.sender.send(ctx, m)
	if err != nil {
		f := failureOf(err)
		f.text = w.channel.redact(f.text)
		return "", &f
	}
	return w.channel.redact(answer), nil
}

func (w *worker) finish(ctx context.Context, batch []*entry, err error) {
	if err != nil && ctx.Err() != nil {
		return // A stop cut the attempt short, which says nothing about the channel.
	}
	changed := w.outbox.finish(w.queue, batch, err)
	switch {
	case err != nil && failureOf(err).refused && len(batch) > 0 && (batch[0].attempts == 1 || w.channel.Type != Webhook):
		w.log.Warn("a channel refused a notification", "incident", batch[0].Notification.Data.ID, "error", err)
	case changed && err != nil:
		w.log.Warn("a channel fails; retrying", "error", err)
	case changed:
		w.log.Info("a channel works again")
	}
}

// pause waits after an attempt, and returns false if the worker is to stop instead.
func (w *worker) pause(err error) bool {
	least := w.channel.Type.pace()
	if err == nil || failureOf(err).refused && w.channel.Type != Webhook {
		w.backoff = 0
		return w.sleep(least, nil)
	}
	w.backoff = min(max(2*w.backoff, minBackoff), maxBackoff)
	// The jitter keeps the gateways that lost one receiver from all coming back at once.
	wait := w.backoff + rand.N(w.backoff/8)
	least = max(least, min(wait, freshBackoff), w.outbox.untilAllowed(w.queue))
	return w.sleep(least, nil) && w.sleep(wait-least, w.queue.wake)
}

func (w *worker) sleep(d time.Duration, wake <-chan struct{}) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-w.stopping:
		return false
	case <-wake:
	case <-time.After(d):
	}
	return true
}
