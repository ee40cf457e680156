package incidents

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/maintenance"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/serial"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/storage"
)

const (
	// roundInterval is how often the records are caught up with, and so how late an incident may open.
	roundInterval = 250 * time.Millisecond

	// syncTimeout is how long a round waits for the notifier's disk. A later round asks again.
	syncTimeout = 2 * time.Second
)

// A Notifier takes notifications, as a [notify.Notifier] does.
type Notifier interface {
	// Enqueue must not wait. It is given the same key again after a crash.
	Enqueue(channel, key string, n report.Notification)

	// Sync returns nil once all that was enqueued is on disk.
	Sync(ctx context.Context) error

	// Err returns why notifications cannot be written to disk, or nil.
	Err() error
}

// Config is what a [Tracker] works with. Store must have [Tables].
type Config struct {
	Store    *storage.Store
	Records  records.Records
	Calendar *maintenance.Calendar
	Notifier Notifier

	// Uplink returns the state of the uplink. It is nil if that is off.
	Uplink func() report.Uplink

	Log *slog.Logger
}

// A Tracker keeps the incidents in step with the records. It is safe for concurrent use.
type Tracker struct {
	cfg     Config
	stop    context.CancelFunc
	running sync.WaitGroup
	// stalled is set if the last wait for a commit failed. Only the rounds use it.
	stalled bool

	mu      sync.Mutex
	board   *board
	archive archive
	cursor  *records.Cursor
}

// Open loads the incidents of earlier runs. Nothing opens or resolves before [Tracker.Start].
// The caller must call [Tracker.Close].
func Open(cfg Config, settings Settings) (*Tracker, error) {
	t := &Tracker{cfg: cfg, stop: func() {}, archive: archive{
		headers: cfg.Store.Table(headersTable), devices: cfg.Store.Table(devicesTable), pending: map[*incident]bool{},
	}}
	t.board = newBoard(settings, cfg.Records.Table, serial.Open(cfg.Store, t.archive.headers).Next, t.now())
	if err := t.archive.load(t.board); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Tracker) now() moment { return moment{t.cfg.Records.Clock.Now(), time.Now().Round(0)} }

// Start reads the records and then runs the rounds, all in the background. After a crash every device
// is down, and clients should not wait until a large fleet has been read. Questions do wait.
func (t *Tracker) Start() {
	var ctx context.Context
	ctx, t.stop = context.WithCancel(context.Background())
	t.mu.Lock()
	t.running.Go(func() {
		t.board.now = t.now()
		t.reconcileLocked()
		t.mu.Unlock()

		ticker := time.NewTicker(roundInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				t.round(ctx)
			}
		}
	})
}

// Close ends the rounds. Call it before the engine stops, or the records of the shutdown would open incidents.
// Notifications that were not passed on stay in the store for the next start.
func (t *Tracker) Close() {
	t.stop()
	t.running.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cursor != nil {
		t.cursor.Close()
	}
}

// ApplyConfig applies new rules, also to the devices that are down already.
func (t *Tracker) ApplyConfig(settings Settings) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.board.now = t.now()
	t.board.applySettings(settings)
	t.reconcileLocked()
}

// reconcileLocked goes through all records, and follows them from there.
func (t *Tracker) reconcileLocked() {
	table := t.cfg.Records.Table
	if t.cursor != nil {
		t.cursor.Close()
	}
	head := table.Head()
	t.cursor = table.Follow(records.Position{After: head, DeletedAfter: head}, func() {})
	earlier := t.board.all.list()
	for r := range table.After("") {
		t.board.observe(r)
	}
	for _, d := range earlier {
		if _, known := table.Get(d.id); !known {
			t.board.drop(d.id)
		}
	}
}

// catchUpLocked observes the changes that have been committed by now.
func (t *Tracker) catchUpLocked() {
	for head := t.cfg.Records.Table.Head(); t.cursor.Position() < head; {
		changes, err := t.cursor.Next()
		if err != nil {
			t.reconcileLocked()
		}
		if len(changes) == 0 {
			return
		}
		t.board.now = t.now()
		for _, c := range changes {
			if c.Forgotten {
				t.board.drop(c.Device)
			} else {
				t.board.observe(c.Record)
			}
		}
	}
}

func (t *Tracker) round(ctx context.Context) {
	c := t.conditions(ctx)
	if ctx.Err() != nil {
		return
	}
	t.mu.Lock()
	t.board.now = t.now()
	t.catchUpLocked()
	// After a stall, what devices sent in time may still be unread.
	if !t.cfg.Records.Clock.CatchingUp() {
		t.board.step(c)
	}
	lines := t.newsLocked()
	t.archive.save(t.board)
	t.mu.Unlock()

	for _, line := range lines {
		t.cfg.Log.Info(line.message, "id", line.id, "kind", line.Kind, "subject", line.Subject, "devices", line.devices)
	}
	t.deliver(ctx, c.storage == "")
}

func (t *Tracker) conditions(ctx context.Context) (c conditions) {
	err := t.cfg.Store.Stats().Err
	t.mu.Lock()
	due := t.board.due(t.cfg.Records.Clock.Now())
	t.mu.Unlock()
	if err == nil && (due || t.stalled) {
		// The record of a device that has come back may be waiting for a slow disk.
		err = t.cfg.Store.AwaitCommit(ctx)
		t.stalled = err != nil
	}
	if err != nil {
		c.storage = "Commits fail: " + err.Error()
	}
	if err := t.cfg.Notifier.Err(); err != nil {
		c.outbox = "It cannot " + err.Error()
	}
	if t.cfg.Uplink != nil {
		if u := t.cfg.Uplink(); !u.Connected {
			c.uplink = "It cannot reach " + u.URL + ": " + u.Error
		}
	}
	for _, w := range t.cfg.Calendar.At(time.Now()) {
		c.windows = append(c.windows, maintenance.Selector(w))
	}
	return c
}

// A logLine says that an incident has opened or resolved.
type logLine struct {
	message string
	id      uint64
	cause
	devices int
}

func (t *Tracker) newsLocked() (lines []logLine) {
	for _, inc := range byID(t.board.changed) {
		if !inc.isOpen() {
			lines = append(lines, logLine{"incident resolved", inc.ID, inc.shown(), inc.Total})
		} else if inc.isNew {
			lines = append(lines, logLine{"incident opened", inc.ID, inc.shown(), inc.members.len()})
		}
		inc.isNew = false
	}
	return lines
}

// deliver passes the pending notices on, and lets go of them once the notifier has stored them.
func (t *Tracker) deliver(ctx context.Context, canCommit bool) {
	t.mu.Lock()
	t.archive.prune(t.board)
	incidents := byID(t.archive.pending)
	var fresh []*notice
	for _, inc := range incidents {
		fresh = append(fresh, slices.DeleteFunc(slices.Clone(inc.Pending), func(n *notice) bool { return n.enqueued })...)
	}
	t.mu.Unlock()
	if len(incidents) == 0 {
		return
	}

	// A notice that is on disk before it is sent cannot be made again under another key.
	// If the commit fails it is sent all the same, or nobody would hear of a failing disk.
	if len(fresh) > 0 && canCommit && t.cfg.Store.AwaitCommit(ctx) != nil && ctx.Err() != nil {
		return
	}
	for _, n := range fresh {
		t.cfg.Notifier.Enqueue(n.Channel, n.Key, n.Notification)
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	stored := t.cfg.Notifier.Sync(ctx) == nil

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range fresh {
		n.enqueued = true
	}
	if !stored {
		return
	}
	for _, inc := range incidents {
		inc.Pending = slices.DeleteFunc(inc.Pending, func(n *notice) bool { return n.enqueued })
		if len(inc.Pending) == 0 {
			inc.Pending = nil
			delete(t.archive.pending, inc)
		}
		// An incident that has changed meanwhile is stored by the next round, in its proper order.
		if !t.board.changed[inc] {
			t.archive.saveHeader(inc)
		}
	}
}
