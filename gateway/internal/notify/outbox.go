package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/internal/eventlog"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
)

const (
	// maxLogBytes caps the log's files. Snapshots keep them far below it.
	maxLogBytes = 128 << 20

	// snapshotAfter is how many bytes of changes are logged, at the least, between two snapshots.
	snapshotAfter = 256 << 10

	// snapshotRetry is the wait after a snapshot that could not be written.
	snapshotRetry = time.Minute
)

// A record is one event of the log, in JSON. It is a snapshot, or one change to a channel's queue.
type record struct {
	Snapshot *snapshot `json:"snapshot,omitempty"`

	Channel string   `json:"channel,omitempty"`
	Added   *entry   `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
}

// A snapshot replaces all that the log holds before it.
type snapshot struct {
	Queues map[string]*queue `json:"queues"`
}

// An outbox holds every channel's queue in memory, and logs each change to them. Sending
// never reads the log, so it goes on while the disk fails.
type outbox struct {
	cfg         Config
	log         *eventlog.Log
	compact     wakeup.Signal
	stopCompact context.CancelFunc
	wg          sync.WaitGroup

	mu            sync.Mutex
	queues        map[string]*queue
	snapshotBytes int // the size of the last snapshot
	changeBytes   int // the size of the records since then
}

func openOutbox(cfg Config) (*outbox, error) {
	log, err := eventlog.Open(eventlog.Config{Name: "notification log", Dir: cfg.Dir, MaxBytes: maxLogBytes, Log: cfg.Log})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	o := &outbox{cfg: cfg, log: log, compact: wakeup.New(), stopCompact: cancel, queues: make(map[string]*queue)}
	if err := log.Scan(0, o.replay); err != nil {
		o.close()
		return nil, fmt.Errorf("read the notification log: %w", err)
	}
	o.wg.Go(func() { o.runCompaction(ctx) })
	return o, nil
}

func (o *outbox) replay(_ uint64, data []byte) bool {
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		o.cfg.Log.Warn("skipped an unreadable record of the notification log", "error", err)
		return true
	}
	if r.Snapshot != nil {
		clear(o.queues)
		maps.Copy(o.queues, r.Snapshot.Queues)
		o.snapshotBytes, o.changeBytes = len(data), 0
		return true
	}
	o.changeBytes += len(data)
	q := o.queues[r.Channel]
	if q == nil { // The snapshot was lost to damage.
		q = new(queue)
		o.queues[r.Channel] = q
	}
	if r.Added != nil {
		q.add(r.Added)
	}
	q.remove(r.Removed)
	return true
}

// arrange returns a queue for each channel, and drops all other queues.
func (o *outbox) arrange(channels []*channel) []*queue {
	queues, removed := o.match(channels)
	for name, q := range removed {
		if len(q.Waiting) > 0 {
			o.cfg.Log.Warn("dropped the notifications of a removed channel", "channel", name, "dropped", len(q.Waiting))
		}
	}
	return queues
}

func (o *outbox) match(channels []*channel) (queues []*queue, removed map[string]*queue) {
	o.mu.Lock()
	defer o.mu.Unlock()
	removed, o.queues = o.queues, make(map[string]*queue)
	for _, c := range channels {
		o.queues[c.Name] = removed[c.Name]
		delete(removed, c.Name)
	}
	changed := len(removed) > 0
	for _, c := range channels {
		q := o.queues[c.Name]
		if q == nil {
			q, changed = takeRenamed(removed, c.destination), true
		}
		if q.Type != c.Type {
			q.Firing = nil
		}
		if q.Destination != c.destination {
			q.notBefore, changed = time.Time{}, true
		}
		q.name, q.Type, q.Destination = c.Name, c.Type, c.destination
		if q.wake == nil { // The queue is new, or was read from the log.
			q.wake = wakeup.New()
			for _, e := range q.Waiting {
				e.queued = time.Now()
			}
		}
		o.queues[c.Name] = q
		queues = append(queues, q)
	}
	if changed {
		o.snapshotLocked()
	}
	return queues, removed
}

// takeRenamed takes the queue with a destination out of removed. If there is none, it makes one.
func takeRenamed(removed map[string]*queue, destination string) *queue {
	for _, name := range slices.Sorted(maps.Keys(removed)) {
		if q := removed[name]; q.Destination == destination {
			delete(removed, name)
			q.FormerNames = append(q.FormerNames[max(len(q.FormerNames)-maxFormerNames+1, 0):], name)
			return q
		}
	}
	return new(queue)
}

// add queues a notification, and reports whether the channel exists.
func (o *outbox) add(channel, id string, n report.Notification) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	q := o.findLocked(channel)
	if q == nil || q.has(id) {
		return q != nil
	}
	n.Data.Devices = append([]string{}, n.Data.Devices...)
	e := &entry{ID: id, Notification: n, Alert: fmt.Sprintf("rollcall-%s-%d", o.cfg.StoreID, n.Data.ID)}
	if last := q.Firing[n.Data.ID]; last != nil && n.Type != report.IncidentOpened {
		// The receiver knows the incident by this name, even if a restore has changed the store's id since.
		e.Alert = last.Alert
		if q.Type == Alertmanager {
			e.Before = new(last.Notification.Data)
		}
	}
	q.add(e)
	o.appendLocked(record{Channel: q.name, Added: e})
	if len(q.Waiting) > maxWaiting {
		q.health.Summarized += o.removeLocked(q, q.superseded())
	}
	if len(q.Waiting) > maxWaiting {
		i := max(slices.IndexFunc(q.Waiting, func(e *entry) bool { return !q.outlasts(e) }), 0)
		q.health.Dropped += o.removeLocked(q, q.Waiting[i:i+1])
	}
	q.wake.Notify()
	return true
}

// findLocked returns the queue that has a name or had it, or nil.
func (o *outbox) findLocked(name string) *queue {
	if q := o.queues[name]; q != nil {
		return q
	}
	for _, q := range o.queues {
		if slices.Contains(q.FormerNames, name) {
			return q
		}
	}
	return nil
}

// untilAllowed returns how much longer the receiver has asked to be left alone.
func (o *outbox) untilAllowed(q *queue) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Until(q.notBefore)
}

// take returns what a channel is to send next: nothing, one notification, or several for
// a summary. It also returns how many it has given up on.
func (o *outbox) take(q *queue) (batch []*entry, expired uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case <-q.wake: // From here on, a signal means a notification that this call has not seen.
	default:
	}
	q.health.Refused += o.removeLocked(q, q.overtaken())
	expired = o.removeLocked(q, q.expired())
	q.health.Dropped += expired
	switch {
	case q.Type.isForPeople() && len(q.Waiting) > q.Type.farBehind():
		return slices.Clone(q.Waiting), expired
	case len(q.Waiting) > q.Type.farBehind() && q.behind() >= stuckAfter:
		q.health.Summarized += o.removeLocked(q, q.superseded())
	}
	if e := q.next(); e != nil {
		batch = []*entry{e}
	}
	return batch, expired
}

// finish notes how sending a batch went, and reports whether that changed the channel
// from working to failing or back.
func (o *outbox) finish(q *queue, batch []*entry, err error) (changed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	h, now := &q.health, report.Time(time.Now())
	changed = (err == nil) != (h.Error == "")
	if err == nil {
		h.Error, h.FailingSince, h.LastSent = "", time.Time{}, now
		if n := o.removeLocked(q, batch); len(batch) > 1 {
			h.Summarized += n
		} else {
			h.Sent += n
		}
		return changed
	}
	h.Error = err.Error()
	h.Failures++
	q.notBefore = time.Now().Add(min(failureOf(err).retryAfter, giveUpAfter))
	if changed {
		h.FailingSince = now
	}
	for _, e := range batch {
		e.attempts++
	}
	if failureOf(err).refused && (q.Type != Webhook || batch[0].refuse(h.Sent)) {
		h.Refused += o.removeLocked(q, batch)
	}
	return changed
}

// told returns the names that a channel has and had, and its latest notification of each open incident.
func (o *outbox) told(q *queue) (names []string, entries []*entry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return append([]string{q.name}, q.FormerNames...), slices.Collect(maps.Values(q.Firing))
}

// firing returns the open incidents that a channel has been told of, and for which nothing waits.
func (o *outbox) firing(q *queue) []*entry {
	o.mu.Lock()
	defer o.mu.Unlock()
	return q.settled()
}

func (o *outbox) status(q *queue) report.Channel {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := q.health
	s.Name, s.Type = q.name, string(q.Type)
	s.Waiting, s.BehindSeconds, s.Stuck = len(q.Waiting), int64(q.behind().Seconds()), s.Error != "" && q.behind() >= stuckAfter
	return s
}

func (o *outbox) removeLocked(q *queue, entries []*entry) uint64 {
	if len(entries) == 0 {
		return 0
	}
	ids := make([]string, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	o.appendLocked(record{Channel: q.name, Removed: ids})
	return uint64(q.remove(ids))
}

func (o *outbox) appendLocked(r record) {
	data, _ := json.Marshal(r) // Only a year beyond 9999 fails, and the empty record is then skipped at a start.
	o.log.Append(data)
	o.changeBytes += len(data)
	if o.changeBytes > max(snapshotAfter, o.snapshotBytes) {
		o.compact.Notify()
	}
}

// snapshotLocked logs the whole state, and returns the number of that record.
func (o *outbox) snapshotLocked() uint64 {
	data, _ := json.Marshal(record{Snapshot: &snapshot{o.queues}}) // This fails as rarely as in appendLocked.
	o.snapshotBytes, o.changeBytes = len(data), 0
	return o.log.Append(data)
}

// runCompaction replaces the log's records by a snapshot whenever they outweigh it.
func (o *outbox) runCompaction(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.compact:
		}
		dropped := o.log.Stats().Dropped
		o.mu.Lock()
		number := o.snapshotLocked()
		o.mu.Unlock()
		for o.log.Sync(ctx) != nil {
			select {
			case <-ctx.Done():
				return
			case <-time.After(snapshotRetry):
			}
		}
		// If the log has dropped a record meanwhile, that may have been the snapshot.
		if o.log.Stats().Dropped == dropped {
			o.log.Discard(number - 1)
		}
	}
}

func (o *outbox) close() {
	o.stopCompact()
	o.wg.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	o.log.Close(ctx)
}
