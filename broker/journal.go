package broker

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/rollcall/internal/wakeup"
)

const (
	// What has waited for writeDelay is written, which leaves the disk the rest of a second.
	// What has waited for minWriteDelay is written with it, so that writes are not too many.
	writeDelay    = 800 * time.Millisecond
	minWriteDelay = 600 * time.Millisecond

	// retryDelay is how long the QueueLog is left alone after it has failed.
	retryDelay = time.Second

	never moment = math.MaxInt64
)

// A journal moves what waits for persistent sessions from memory to the QueueLog. Only
// its goroutine writes there, and no publisher ever waits for that.
type journal struct {
	log    QueueLog
	budget *queueBudget

	// gaps maps a page that was lost to damage to the one before it. It is fixed after recover.
	gaps map[uint64]uint64

	neededBytes atomic.Int64 // neededBytes sums that field of all queues. At zero, the whole log can be discarded.
	baseline    atomic.Int64 // baseline is the least memory that the budget has had in use since the last round.
	failing     atomic.Bool  // failing is set from a failed Sync until the next that succeeds.

	// Only the journal's goroutine uses these fields, or New and Close while it is not running.
	spans    spanLog
	cleaner  cleaner
	unsynced []*durableQueue // unsynced has the queues that wait at a barrier for the next Sync.

	wake    wakeup.Signal
	closing chan struct{}
	wg      sync.WaitGroup

	mu        sync.Mutex
	queues    map[uint64]*durableQueue
	scheduled []*durableQueue // scheduled has the queues with something to write, each once.
	urgent    []*durableQueue // urgent has the queues that have come to a barrier.
	due       moment          // due is when the next round begins.
	hurried   bool            // hurried is set if memory is filling up too quickly to wait for due.
}

// A round is one visit of the scheduled queues.
type round struct {
	now     moment
	hurried bool
	final   bool // final is set if everything is to be written, however new.
}

func newJournal(log QueueLog, budget *queueBudget, maxBytes int64) *journal {
	j := &journal{
		log: log, budget: budget, spans: spanLog{log: log, maxBytes: maxBytes, epoch: budget.started},
		gaps: map[uint64]uint64{}, queues: map[uint64]*durableQueue{}, due: never,
		wake: wakeup.New(), closing: make(chan struct{}),
	}
	j.cleaner = cleaner{spans: &j.spans, journal: j}
	return j
}

func (j *journal) add(q *durableQueue) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queues[q.id] = q
}

func (j *journal) remove(q *durableQueue) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.queues, q.id)
}

// queue returns nil if the session with this queue has ended.
func (j *journal) queue(id uint64) *durableQueue {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.queues[id]
}

func (j *journal) allQueues() []*durableQueue {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Collect(maps.Values(j.queues))
}

// schedule has q visited by a round that begins no later than due.
func (j *journal) schedule(q *durableQueue, due moment) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.scheduled = append(j.scheduled, q)
	if due < j.due {
		j.due = due
		j.wake.Notify()
	}
}

// writeNow has the state of q written without delay.
func (j *journal) writeNow(q *durableQueue) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.urgent = append(j.urgent, q)
	j.wake.Notify()
}

// checkMemory begins a round early if an eighth of the budget has filled up since the last.
func (j *journal) checkMemory() {
	switch used, baseline := int64(j.budget.used()), j.baseline.Load(); {
	case used < baseline:
		j.baseline.Store(used)
	case used-baseline >= int64(j.budget.limits.MaxQueuedBytes/8):
		j.baseline.Store(used)
		j.hurry()
	}
}

func (j *journal) hurry() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.hurried = true
	j.wake.Notify()
}

func (j *journal) start() { j.wg.Go(j.run) }

// close writes everything, unless the log fails. The sessions must have no connections.
func (j *journal) close() {
	close(j.closing)
	j.wg.Wait()
	j.flush()
}

// flush writes everything, unless the log fails. The goroutine must not be running.
func (j *journal) flush() {
	for j.sync() && j.untilRound() != never {
		if _, err := j.cleaner.step(); err != nil {
			return
		}
		j.writeRound(true)
	}
	j.discardIfUnneeded()
}

func (j *journal) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-j.closing:
			return
		case <-j.wake:
		case <-timer.C:
		}
		failed := j.work()
		j.discardIfUnneeded() // On a full disk this may be what makes room.
		if wait := j.untilRound(); wait != never {
			timer.Reset(wait)
		}
		if failed {
			select {
			case <-j.closing:
			case <-time.After(retryDelay):
				j.wake.Notify()
			}
		}
	}
}

// work does what is due, and reports whether the log failed. While it fails nothing more
// is appended, so messages stay in the outboxes, where the budget bounds them.
func (j *journal) work() (failed bool) {
	if !j.sync() {
		return true
	}
	j.writeUrgent()
	if j.untilRound() <= 0 {
		j.writeRound(false)
	}
	if !j.sync() {
		return true
	}
	j.discardIfUnneeded()
	more, err := j.cleaner.step()
	if more {
		j.wake.Notify()
	}
	return err != nil
}

func (j *journal) untilRound() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.hurried:
		return 0
	case j.due == never:
		return never
	}
	return j.due - j.budget.now()
}

func (j *journal) takeUrgent() []*durableQueue {
	j.mu.Lock()
	defer j.mu.Unlock()
	urgent := j.urgent
	j.urgent = nil
	return urgent
}

func (j *journal) writeUrgent() {
	for _, q := range j.takeUrgent() {
		q.writeForBarrier(&j.spans)
		j.unsynced = append(j.unsynced, q)
	}
}

func (j *journal) writeRound(final bool) {
	j.mu.Lock()
	queues, r := j.scheduled, round{now: j.budget.now(), hurried: j.hurried, final: final}
	j.scheduled, j.due, j.hurried = nil, never, false
	j.mu.Unlock()

	j.spans.endSpanIfFull()
	// writers counts the sessions of this round that have added messages to the current span.
	writers := 0
	for _, q := range queues {
		due, before := r.now, j.spans.current.messages
		if !j.failing.Load() {
			due = q.write(&j.spans, r)
		}
		if j.spans.current.messages > before {
			writers++
		}
		// Sessions that share their messages stay in one span, or each would need a copy. A span
		// that grows with the messages of several is ended, or it could outgrow the log.
		if writers > 1 && j.spans.current.bytes >= j.cleaner.headroom()/4 {
			j.spans.endSpanIfFull()
			writers = 0
		}
		if due != never {
			j.schedule(q, due)
		}
		if int64(j.spans.unsynced) >= j.spans.spanBytes() && !j.failing.Load() && j.sync() {
			j.cleaner.keepPace()
		}
	}
	j.baseline.Store(int64(j.budget.used()))
}

// sync reports whether all that has been appended is on disk. If not, the sessions go on
// without waiting at their barriers, and the log reports what is wrong.
func (j *journal) sync() bool {
	err := j.spans.sync()
	j.failing.Store(err != nil)
	if err != nil {
		j.unsynced = append(j.unsynced, j.takeUrgent()...)
	}
	for _, q := range j.unsynced {
		q.liftBarrier(err != nil)
	}
	j.unsynced = nil
	return err == nil
}

func (j *journal) discardIfUnneeded() {
	if last := j.spans.current.last; last > j.spans.discarded && j.neededBytes.Load() == 0 {
		j.spans.discard(last)
	}
}

// A recoveredQueue is what the log says of one durableQueue.
type recoveredQueue struct {
	queueState
	stateRecord, lastPage uint64
	firstPosition         uint64 // firstPosition is that of the oldest message in any page.
}

// recover reads the whole log, and returns what it has of the queues with these ids.
func (j *journal) recover(ids map[uint64]bool) (map[uint64]*recoveredQueue, error) {
	queues := map[uint64]*recoveredQueue{}
	find := func(id uint64) *recoveredQueue {
		if queues[id] == nil {
			queues[id] = &recoveredQueue{firstPosition: math.MaxUint64}
		}
		return queues[id]
	}
	var cleaned uint64
	err := j.log.Scan(0, func(number uint64, record []byte) bool {
		j.spans.count(number, record)
		if s := decodeState(record); s != nil && ids[s.queue] {
			q := find(s.queue)
			q.queueState, q.stateRecord = *s, number
		} else if p := decodePage(record); p != nil && ids[p.queue] {
			q := find(p.queue)
			if p.previous > q.lastPage && q.lastPage != 0 {
				j.gaps[p.previous] = q.lastPage
			}
			if p.end.position > q.tail.position {
				q.tail = p.end
			}
			q.lastPage, q.firstPosition = number, min(q.firstPosition, p.first())
		} else if r := openRecord(record, cleanedRecord); r != nil {
			cleaned = min(r.Uint(), number)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	j.spans.discard(cleaned)
	return queues, nil
}
