package broker

import (
	"cmp"
	"math"
	"math/rand/v2"
)

// stateBytes is roughly what a queueState takes of the log, and entryBytes what each
// packet id or message adds to that or to a page.
const (
	stateBytes = 32
	entryBytes = 8
)

// A durableQueue keeps a persistent session's outbox and unreleased ids in the QueueLog.
// The session's lock guards it. A session without one has a nil durableQueue, on which
// the methods that the session calls do nothing.
type durableQueue struct {
	// id is random, and is stored with the session's terms. So the log cannot give a session
	// the messages of an earlier one under its client id, or of one in another database.
	id      uint64
	session *session
	journal *journal

	used        bool   // used is set if the log may have a record with this id.
	ended       bool   // ended is set once the session has been discarded.
	scheduled   bool   // scheduled is set while a round of the journal is due to visit.
	stateRecord uint64 // stateRecord is the record of the latest queueState, or zero.
	staleSince  moment // staleSince is when that state became out of date, or never.
	neededBytes int64  // neededBytes is how much of the log this queue still needs.
}

// newDurableQueue makes up an id if it is given zero.
func newDurableQueue(s *session, j *journal, id uint64) *durableQueue {
	q := &durableQueue{id: cmp.Or(id, rand.Uint64()|1), session: s, journal: j, staleSince: never}
	j.add(q)
	return q
}

func (q *durableQueue) storedID() uint64 {
	if q == nil {
		return 0
	}
	return q.id
}

// reusableID returns the id of an ended queue for a new session to take, or zero if the log may have records with it.
func (q *durableQueue) reusableID() uint64 {
	if q == nil || q.used {
		return 0
	}
	return q.id
}

// endLocked must be called once the session's outbox has been discarded.
func (q *durableQueue) endLocked() {
	if q == nil {
		return
	}
	q.ended = true
	q.journal.remove(q)
	if q.neededBytes > 0 {
		q.journal.neededBytes.Add(-q.neededBytes)
		q.journal.wake.Notify()
	}
}

// updateLocked schedules what has to be written. Call it after every change of the outbox or of the unreleased ids.
func (q *durableQueue) updateLocked() {
	if q == nil || q.ended {
		return
	}
	o, ids := &q.session.outbox, &q.session.unreleased
	if o.stale {
		o.stale, q.staleSince = false, min(q.staleSince, q.journal.budget.now())
		q.countNeedLocked()
	}
	switch {
	case o.barrier != barrierRaised:
	case q.journal.failing.Load():
		q.liftBarrierLocked()
	default:
		o.barrier = barrierRequested
		q.journal.writeNow(q)
	}
	if o.unlogged > 0 {
		q.journal.checkMemory()
	}
	if !q.scheduled && (q.staleSince != never || o.unlogged > 0 || len(ids.ids) > ids.logged) {
		q.scheduled = true
		q.journal.schedule(q, q.journal.budget.now()+writeDelay)
	}
}

func (q *durableQueue) countNeedLocked() {
	o := &q.session.outbox
	needed := o.backlog.bytes() + entryBytes*int64(o.loggedInflight+q.session.unreleased.logged)
	if needed > 0 || o.backlog.len() > 0 {
		needed += stateBytes
	}
	q.journal.neededBytes.Add(needed - q.neededBytes)
	q.neededBytes = needed
}

// lock reports false, and leaves the session unlocked, if the session has ended.
func (q *durableQueue) lock() bool {
	q.session.mu.Lock()
	if q.ended {
		q.session.mu.Unlock()
		return false
	}
	return true
}

func (q *durableQueue) unlock() { q.session.mu.Unlock() }

// write appends what is due in this round. It returns the moment at which more is due, or never.
func (q *durableQueue) write(log *spanLog, r round) (due moment) {
	if !q.lock() {
		return never
	}
	defer q.unlock()
	o, budget := &q.session.outbox, q.journal.budget
	limit := budget.limits.MaxQueuedBytes
	away := q.session.consumer == nil
	hurried := r.hurried && (away || o.bytes >= limit/16 || budget.used() >= limit/2)
	due = never
	isDue := func(since moment, qos byte) bool {
		// Nothing is gained by waiting for a client that is away. But a QoS 2 message must not
		// be on disk before its publisher's packet id, or a crash could let it be repeated.
		early := hurried || away && qos < 2
		// What came after the round began waits, so that all sessions write it in the same span.
		if age := r.now - since; r.final || age >= minWriteDelay || early && age > 0 {
			return true
		}
		due = min(due, since+writeDelay)
		return false
	}

	newIDs := q.session.unreleased.markLogged(func(since moment) bool { return isDue(since, 2) })
	newInflight := o.logInflight(isDue, log.appendMessage)
	if newIDs || newInflight || q.staleSince != never && isDue(q.staleSince, 0) {
		q.writeStateLocked(log)
	}
	// One session's flood is written a span at a time, so that the cleaner can keep pace.
	items, more := o.takeForLog(isDue, int(log.spanBytes()))
	q.writePagesLocked(log, items)
	q.countNeedLocked()
	if more {
		due = r.now
		if r.hurried {
			q.journal.hurry()
		}
	}
	q.scheduled = due != never
	return due
}

func (q *durableQueue) writePagesLocked(log *spanLog, items []queueItem) {
	if len(items) > 0 && q.stateRecord <= log.discarded {
		q.writeStateLocked(log)
	}
	o := &q.session.outbox
	p := &page{queue: q.id, end: o.backlog.tail}
	for i, item := range items {
		p.messages = append(p.messages, pageEntry{log.appendMessage(item.msg), item.delivery})
		p.end = mark{p.end.position + 1, p.end.bytes + uint64(item.msg.storedSize()+entryBytes)}
		o.release(item.msg)
		if len(p.messages) == maxPageMessages || i == len(items)-1 {
			q.writePageLocked(log, p)
			p.messages = p.messages[:0]
		}
	}
}

func (q *durableQueue) writePageLocked(log *spanLog, p *page) {
	b := &q.session.outbox.backlog
	p.previous = b.lastPage
	b.addPage(p.end, log.append(p.encode()))
}

func (q *durableQueue) writeStateLocked(log *spanLog) {
	o := &q.session.outbox
	state := queueState{
		queue: q.id, head: o.backlog.head, tail: o.backlog.tail, nextNumber: o.nextNumber,
		unreleased: q.session.unreleased.sorted(true),
	}
	for _, f := range o.inflight {
		if f.logged {
			state.inflight = append(state.inflight, storedInflight{f.number, f.record, f.delivery, f.released})
		}
	}
	q.stateRecord, q.staleSince, q.used = log.append(state.encode()), never, true
}

// writeForBarrier appends the state that the outbox waits to have on disk.
func (q *durableQueue) writeForBarrier(log *spanLog) {
	if !q.lock() {
		return
	}
	defer q.unlock()
	if o := &q.session.outbox; o.barrier == barrierRequested {
		q.writeStateLocked(log)
		o.barrier = barrierAppended
	}
}

// liftBarrier lets the outbox send again after a Sync. A barrier that was raised again
// meanwhile stays, unless the Sync failed.
func (q *durableQueue) liftBarrier(failed bool) {
	if !q.lock() {
		return
	}
	defer q.unlock()
	if failed || q.session.outbox.barrier == barrierAppended {
		q.liftBarrierLocked()
	}
}

func (q *durableQueue) liftBarrierLocked() {
	q.session.outbox.barrier = noBarrier
	if c := q.session.consumer; c != nil {
		c.wake()
	}
}

// backlogExtent returns the position of the backlog's head, and the backlog's size.
func (q *durableQueue) backlogExtent() (head uint64, bytes int64) {
	if !q.lock() {
		return math.MaxUint64, 0
	}
	defer q.unlock()
	b := &q.session.outbox.backlog
	return b.head.position, b.bytes()
}

// dropThrough drops the messages of the backlog up to a mark.
func (q *durableQueue) dropThrough(end mark) {
	if !q.lock() {
		return
	}
	q.skipLocked(end)
	first := q.session.outbox.noteDrop()
	q.unlock()
	if first {
		q.session.deps.log.Warn("dropping a session's oldest messages: max_stored_bytes is used up", "client", q.session.id)
	}
}

// skipLocked counts the messages of the backlog up to a mark as dropped.
func (q *durableQueue) skipLocked(to mark) {
	o := &q.session.outbox
	if dropped := o.backlog.advance(to); dropped > 0 {
		q.session.deps.counters.dropped.Add(uint64(dropped))
		o.stale = true
		q.updateLocked()
	}
}

// rewritePage appends the copy of a page, unless its messages have been delivered meanwhile.
func (q *durableQueue) rewritePage(log *spanLog, p *page) {
	if !q.lock() {
		return
	}
	defer q.unlock()
	if p.end.position > q.session.outbox.backlog.head.position {
		q.writePageLocked(log, p)
	}
}

// inflightRecordsUpTo returns the records, up to last, of the messages in flight.
func (q *durableQueue) inflightRecordsUpTo(last uint64) (records []uint64) {
	if !q.lock() {
		return nil
	}
	defer q.unlock()
	for _, f := range q.session.outbox.inflight {
		if f.record != 0 && f.record <= last {
			records = append(records, f.record)
		}
	}
	return records
}

// rewriteState ends the queue's use of the records up to last. The cleaner has already copied
// or dropped its pages there. copies maps the records of its messages in flight to their copies.
func (q *durableQueue) rewriteState(log *spanLog, last uint64, copies map[uint64]uint64) {
	if !q.lock() {
		return
	}
	defer q.unlock()
	o := &q.session.outbox
	if o.backlog.lastPage <= last {
		q.skipLocked(o.backlog.tail) // Any pages that are left were lost by the log.
	}
	moved := false
	for i := range o.inflight {
		if f := &o.inflight[i]; f.record != 0 && f.record <= last {
			f.record, moved = copies[f.record], true
		}
	}
	if moved || q.staleSince != never || q.neededBytes > 0 && q.stateRecord <= last {
		q.writeStateLocked(log)
	}
}

// recoverLocked fills a new session from the log.
func (q *durableQueue) recoverLocked(r *recoveredQueue) {
	o := &q.session.outbox
	q.used, q.stateRecord = true, r.stateRecord
	o.backlog = backlog{head: r.head, tail: r.tail, lastPage: r.lastPage}
	for _, f := range r.inflight {
		o.appendInflight(inflight{number: f.number, delivery: f.delivery, released: f.released, logged: true, record: f.message})
	}
	if len(r.inflight) > 0 {
		// The client may be waiting for the PUBREL of a packet id that was given out after
		// this state was written. Those just above are the most likely, so they are skipped.
		o.nextNumber = min(r.nextNumber+maxWindow+rand.Uint64N(math.MaxUint16/2), r.inflight[0].number+math.MaxUint16)
	}
	for _, id := range r.unreleased {
		q.session.unreleased.put(id, unreleasedID{logged: true, recovered: true})
	}
	o.stale = false
	q.countNeedLocked()
	q.skipLocked(mark{position: min(r.firstPosition, r.tail.position)}) // The pages before this are lost.
}
