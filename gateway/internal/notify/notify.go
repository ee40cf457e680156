// Package notify tells people and programs of incidents, through channels such as
// webhooks, mail and PagerDuty. It does not decide what is worth telling.
//
// # Guarantees
//
//   - Enqueue never waits, and a dead channel holds up no other.
//   - A notification is stored before it is sent. A failing disk delays it by
//     two seconds at most.
//   - A notification is retried for a day under one id, also across restarts.
//   - Retry-After is honoured, also across a reload.
//   - The notifications of one incident arrive in order.
//   - A notification that a channel will not take does not hold up other incidents.
//   - A channel that is far behind gets a summary, or only the latest of each incident.
//   - No secret and no path of a URL is logged or shown, and no redirect is followed.
//
// Every wait is on the monotonic clock, so a step of the wall clock drops nothing.
package notify

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/internal/report"
)

const (
	// drainTime is how long working channels get, at a stop, to send what waits.
	drainTime = 2 * time.Second

	// stuckAfter is how long a notification may wait before its channel counts as stuck.
	stuckAfter = 5 * time.Minute
)

// ErrUnknownChannel is returned for a name that no channel has.
var ErrUnknownChannel = errors.New("no such channel")

// Config holds what a reload does not change.
type Config struct {
	// Dir is the folder of the notifications that wait.
	Dir string

	// StoreID keeps the ids of two gateways' notifications apart.
	StoreID string

	// Publish sends a message on the gateway's own broker. It is not called before Start.
	Publish func(topic string, payload []byte) error

	// Problem returns why the rest of the gateway is not healthy, or nil.
	Problem func() error

	Log *slog.Logger
}

// A Notifier stores notifications and sends them. Its methods are safe for concurrent use,
// except that Start, ApplyConfig and Close must not overlap each other.
type Notifier struct {
	cfg     Config
	outbox  *outbox
	started bool

	mu       sync.Mutex
	workers  []*worker // in the order of the config
	deadman  *deadman  // nil while it is off
	isClosed bool
}

// Open reads the notifications that an earlier run did not send. Nothing is sent before Start.
func Open(cfg Config, plan *Plan) (*Notifier, error) {
	box, err := openOutbox(cfg)
	if err != nil {
		return nil, err
	}
	n := &Notifier{cfg: cfg, outbox: box}
	n.ApplyConfig(plan)
	return n, nil
}

// Start sends in the background until Close.
func (n *Notifier) Start() {
	n.started = true
	workers, deadman := n.current()
	for _, w := range workers {
		w.start()
	}
	deadman.start()
}

func (n *Notifier) current() ([]*worker, *deadman) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.workers, n.deadman
}

// ApplyConfig changes the channels, and has those that failed try again as soon as
// Retry-After allows. A channel keeps what waits for it if it keeps its name or its
// destination. What waits for a removed channel is dropped.
func (n *Notifier) ApplyConfig(plan *Plan) {
	n.mu.Lock()
	old, oldDeadman, isClosed := n.workers, n.deadman, n.isClosed
	n.mu.Unlock()
	if isClosed {
		return
	}
	stopAll(old)
	oldDeadman.stop()

	var workers []*worker
	for i, q := range n.outbox.arrange(plan.channels) {
		workers = append(workers, newWorker(plan.channels[i], q, plan.place, n.outbox, n.cfg))
	}
	deadman := newDeadman(plan, n.problem, n.cfg.Log)
	n.mu.Lock()
	n.workers, n.deadman = workers, deadman
	n.mu.Unlock()
	if n.started {
		n.Start()
	}
}

// stopAll lets the requests under way finish, for up to drainTime.
func stopAll(workers []*worker) {
	var wg sync.WaitGroup
	for _, w := range workers {
		wg.Go(w.stop)
	}
	wg.Wait()
}

// Enqueue queues a notification for a channel, and never waits. The key must be unique
// for the notification, even if a restore has given its incident's id out again.
// One that is enqueued again under its key, as after a crash,
// keeps its id, and is left out if it still waits or was sent lately. A notification
// for an unknown channel is logged and dropped.
func (n *Notifier) Enqueue(channel, key string, notification report.Notification) {
	if !n.outbox.add(channel, notificationID(n.cfg.StoreID, channel, key), notification) {
		n.cfg.Log.Warn("dropped a notification for an unknown channel", "channel", channel, "incident", notification.Data.ID)
	}
}

// notificationID derives an id without a full stop, which Standard Webhooks forbids.
func notificationID(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return "msg_" + hex.EncodeToString(sum[:16])
}

// Sync returns nil once all that was enqueued is on disk.
func (n *Notifier) Sync(ctx context.Context) error { return n.outbox.log.Sync(ctx) }

// Err returns why notifications cannot be written to disk, or nil.
func (n *Notifier) Err() error { return n.outbox.log.Err() }

// ResolveOrphans ends the alerts at PagerDuty and Alertmanager for which willResolve is false.
// Nothing else would end them: a restored database, for one, lacks the incidents that opened
// after its backup. Call it before anything is enqueued.
func (n *Notifier) ResolveOrphans(willResolve func(channel string, told report.Incident) bool) {
	workers, _ := n.current()
	for _, w := range workers {
		names, entries := n.outbox.told(w.queue)
		for _, e := range entries {
			in, now := e.Notification.Data, report.Time(time.Now())
			if slices.ContainsFunc(names, func(name string) bool { return willResolve(name, in) }) {
				continue
			}
			w.log.Info("resolving the alert of an incident that the database does not have", "incident", in.ID)
			in.State, in.Resolved = report.Resolved, now
			in.Summary = "The gateway no longer has this incident, as after a restore. Devices that are still down get a new one."
			n.Enqueue(w.channel.Name, "orphan/"+e.ID, report.Notification{Type: report.IncidentResolved, Timestamp: now, Data: in})
		}
	}
}

// Test sends a test message at once, ahead of what waits, and returns the channel's answer.
// The message is neither stored nor retried.
func (n *Notifier) Test(ctx context.Context, channel string) (report.ChannelTest, error) {
	workers, _ := n.current()
	i := slices.IndexFunc(workers, func(w *worker) bool { return w.channel.Name == channel })
	if i < 0 {
		return report.ChannelTest{}, ErrUnknownChannel
	}
	w, id, now := workers[i], notificationID(rand.Text()), report.Time(time.Now())
	answer, err := w.send(ctx, w.place.message(&entry{ID: id, Alert: "rollcall-test-" + id, Notification: report.Notification{
		Type: report.Test, Timestamp: now,
		Data: report.Incident{
			Kind: report.KindGateway, Subject: "test", State: report.Open, Severity: report.Info, Opened: now, Since: now,
			Devices: []string{}, Summary: "This is a test of the channel " + channel + ". Nothing is wrong.",
		},
	}}))
	if err != nil {
		answer = err.Error()
	}
	return report.ChannelTest{Channel: channel, Delivered: err == nil, Answer: answer}, nil
}

// FillStatus sets the state of the channels and of the dead man's switch.
func (n *Notifier) FillStatus(status *report.Status) {
	workers, deadman := n.current()
	status.Channels = make([]report.Channel, 0, len(workers))
	for _, w := range workers {
		status.Channels = append(status.Channels, w.status())
	}
	status.Deadman = deadman.status()
}

// problem returns why the dead man's switch must not ping, or nil.
func (n *Notifier) problem() error {
	if err := n.cfg.Problem(); err != nil {
		return err
	}
	workers, _ := n.current()
	for _, w := range workers {
		if w.status().Stuck {
			return fmt.Errorf("the channel %q is stuck", w.channel.Name)
		}
	}
	return n.Err()
}

// Close gives working channels up to two seconds to send what waits. The rest stays
// on disk for the next start.
func (n *Notifier) Close() {
	n.mu.Lock()
	n.isClosed = true
	n.mu.Unlock()
	workers, deadman := n.current()
	deadman.stop()
	stopAll(workers)
	n.outbox.close()
}
