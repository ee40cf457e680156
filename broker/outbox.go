package broker

import (
	"math"
	"slices"
)

const (
	// inflightBytes is roughly the memory of an entry of inflight, with the slice's spare room.
	inflightBytes = 96

	// inflightStep is how many such entries are counted at a time, so that the count seldom changes.
	inflightStep = 16
)

// An outbox holds, in order, what a session has yet to be sent or to acknowledge.
// The session's lock guards it.
type outbox struct {
	budget *queueBudget

	// resumable is set if the session outlives its connection. Otherwise nothing is ever
	// resent, so a message is let go as soon as it has been written.
	resumable bool

	// spills is set if the session has a durableQueue. That moves the messages above QoS 0
	// from the queue to the backlog, so they are not held to the session's share of the budget.
	spills bool

	stale    bool  // stale is set if the state in the log is out of date, until the durableQueue has noted that.
	dropping bool  // dropping is set if a message has been dropped, and the queue has not emptied since.
	turn     uint8 // turn is 0 or 1; see nextTurn.

	// While there is a barrier, no message is resent and the PUBRELs in heldPubrels wait.
	barrier     barrier
	heldPubrels []uint16

	backlog backlog

	queue          []queueItem
	queuedMessages int // queuedMessages counts the items in queue that are not replays.

	inflight      []inflight  // inflight is in the order of sending.
	inflightArray *[]inflight // inflightArray is the pooled array that inflight is a part of, if it is long.
	toResend      int         // toResend counts the messages at the end of inflight that this connection has not been sent.
	nextNumber    uint64      // nextNumber is the number of the next message to go in flight.
	transitSteps  int         // transitSteps is the size of inflight as the transitBudget knows it.

	unlogged       int // unlogged counts the messages in queue and inflight that are for the log, and not in it.
	loggedInflight int // loggedInflight counts the messages in inflight that are logged.

	// writing is the message whose payload the socket is being given, since writingSince.
	writing      *sharedMessage
	writingSince moment

	bytes       int // bytes is the size of the messages in queue and inflight.
	replayBytes int // replayBytes is the sum of replaySize over inflight.
}

// A barrier holds back a step of a QoS 2 exchange until the log knows that it may have been
// taken. Otherwise a crash could bring the message back, and it would be delivered twice.
// A message that the log never had needs none.
type barrier uint8

const (
	noBarrier        barrier = iota
	barrierRaised            // The outbox has changed.
	barrierRequested         // The journal has been told.
	barrierAppended          // The journal has appended the change, and has yet to sync.
)

func (o *outbox) empty() bool { return len(o.queue)+len(o.inflight)+o.backlog.len() == 0 }

func (o *outbox) awaitsAck() bool { return len(o.inflight) > 0 }

// offer queues a message, and reports whether the limits allowed that.
func (o *outbox) offer(item queueItem) bool {
	if o.atMessageLimit() || !o.hasRoomFor(item) {
		return false
	}
	if o.queuedMessages+o.backlog.len() == 0 {
		o.dropping = false
	}
	o.pushMessage(item)
	return true
}

// noteDrop reports whether a message is the first to be dropped since the queue was last empty.
func (o *outbox) noteDrop() (first bool) {
	first, o.dropping = !o.dropping, true
	return first
}

func (o *outbox) atMessageLimit() bool {
	return o.queuedMessages+o.backlog.len() >= o.budget.limits.MaxQueuedMessages
}

func (o *outbox) hasRoomFor(item queueItem) bool {
	return o.spills && item.forLog() || o.budget.allows(o.bytes, item.msg.Message)
}

func (o *outbox) pushMessage(item queueItem) {
	o.queue = append(o.queue, item)
	o.countQueued(item, +1)
	o.hold(item.msg)
}

func (o *outbox) countQueued(item queueItem, sign int) {
	o.queuedMessages += sign
	if item.forLog() {
		o.unlogged += sign
	}
}

func (o *outbox) countInflight(f inflight, sign int) {
	o.replayBytes += sign * int(f.replaySize)
	if f.logged {
		o.loggedInflight += sign
		o.stale = true
	} else if !f.fromFeed() {
		o.unlogged += sign
	}
}

// backlogIsNext reports whether the backlog has a message that comes before the queue's front.
func (o *outbox) backlogIsNext() bool {
	if o.backlog.len() == 0 {
		return false
	}
	return len(o.queue) == 0 || o.queue[0].place == 0 || o.backlog.head.position+1 < o.queue[0].place
}

// takeFromBacklog puts at most n messages of the backlog in flight as unsent, and returns how many.
func (o *outbox) takeFromBacklog(n int) (taken int) {
	for ; taken < n && o.backlogIsNext(); taken++ {
		entry, ok := o.backlog.pop()
		if !ok {
			break
		}
		o.track(inflight{delivery: entry.delivery, logged: true, record: entry.record, unsent: true})
		o.toResend++
		if entry.delivery.qos == 2 {
			o.barrier = barrierRaised
		}
	}
	return taken
}

// unfetched returns the next messages to resend that have to be read from the log first.
func (o *outbox) unfetched(window int) (found []inflight) {
	next := len(o.inflight) - o.toResend
	for i := next; i < min(len(o.inflight), window, next+maxPageMessages); i++ {
		if f := o.inflight[i]; f.awaitsFetch() {
			found = append(found, f)
		}
	}
	return found
}

// setFetched gives f its message, which is nil if the log has lost it.
func (o *outbox) setFetched(f *inflight, m *sharedMessage) {
	if m == nil {
		f.record = 0
		return
	}
	o.hold(m)
	f.msg, f.since = m, o.budget.now()
}

// awaitsFetch reports whether the next message could be sent, if it were read from the log.
func (o *outbox) awaitsFetch(window int) bool {
	if o.resending() {
		i := len(o.inflight) - o.toResend
		return i < window && o.inflight[i].awaitsFetch()
	}
	return o.backlogIsNext() && o.backlog.reading.front == nil
}

// logInflight calls write for each message in flight that is due, and reports whether there were any.
func (o *outbox) logInflight(due func(since moment, qos byte) bool, write func(*sharedMessage) (record uint64)) bool {
	before := o.loggedInflight
	for i := range o.inflight {
		f := &o.inflight[i]
		if f.logged || f.fromFeed() || !due(f.since, f.delivery.qos) {
			continue
		}
		if f.msg != nil {
			f.record = write(f.msg)
			o.dropCopy(f)
		}
		f.logged = true
		o.unlogged--
		o.loggedInflight++
	}
	return o.loggedInflight > before
}

// takeForLog takes about maxBytes of the messages that are due off the queue, and reports
// whether more are. The caller must add them to the backlog, and release them.
func (o *outbox) takeForLog(due func(since moment, qos byte) bool, maxBytes int) (taken []queueItem, more bool) {
	placed, bytes := 0, 0
	for i, item := range o.queue {
		if !item.forLog() {
			continue
		}
		if !due(item.since, item.delivery.qos) {
			break
		}
		if bytes >= maxBytes {
			more = true
			break
		}
		for ; placed < i; placed++ {
			if passed := &o.queue[placed]; passed.place == 0 {
				passed.place = o.backlog.tail.position + uint64(len(taken)) + 1
			}
		}
		taken, bytes, o.queue[i].msg = append(taken, item), bytes+item.msg.storedSize(), nil
		o.countQueued(item, -1)
	}
	if len(taken) > 0 {
		o.compactQueue()
	}
	return taken, more
}

// popMessage takes the front of the queue, if that is a message. The caller must release it.
func (o *outbox) popMessage() (item queueItem, ok bool) {
	if len(o.queue) == 0 || o.queue[0].msg == nil || o.backlogIsNext() {
		return queueItem{}, false
	}
	item = o.queue[0]
	o.queue = dropFirst(o.queue)
	o.countQueued(item, -1)
	return item, true
}

// mayReplay reports whether a replay may send another retained message before the client
// acknowledges one. A replay takes at most half of the session's share of the budget,
// which leaves room for the messages that wait behind it.
func (o *outbox) mayReplay() bool { return o.replayBytes <= o.budget.limits.MaxQueuedBytes/8 }

func (o *outbox) pushReplay(r *replay) {
	o.queue = append(o.queue, queueItem{replay: r})
	r.sub.queuedReplays++
}

// frontReplay returns nil unless a replay is at the front of the queue.
func (o *outbox) frontReplay() *replay {
	if len(o.queue) == 0 || o.backlogIsNext() {
		return nil
	}
	return o.queue[0].replay
}

func (o *outbox) popReplay() {
	o.queue[0].replay.sub.queuedReplays--
	o.queue = dropFirst(o.queue)
}

// removeReplays takes the replays that match off the queue, and reports whether there were any.
func (o *outbox) removeReplays(match func(*replay) bool) bool {
	before := len(o.queue)
	o.queue = slices.DeleteFunc(o.queue, func(item queueItem) bool {
		if item.replay == nil || !match(item.replay) {
			return false
		}
		item.replay.sub.queuedReplays--
		return true
	})
	return len(o.queue) < before
}

func (o *outbox) removeFeedReplays() bool {
	return o.removeReplays(func(r *replay) bool { return r.fromFeed })
}

// room returns how many more messages may be in flight on a connection with this window.
func (o *outbox) room(window int) int {
	if len(o.inflight) == 0 {
		return window
	}
	freeIDs := math.MaxUint16 - int(o.nextNumber-o.inflight[0].number)
	return min(window-(len(o.inflight)-o.toResend), freeIDs)
}

// nextTurn returns 1 and 0 in turn, by which the queue and the Feed share an odd place in the window.
func (o *outbox) nextTurn() int {
	o.turn = 1 - o.turn
	return int(o.turn)
}

// track records that f has been sent under nextNumber.
func (o *outbox) track(f inflight) {
	f.number = o.nextNumber
	o.nextNumber++
	o.appendInflight(f)
}

func (o *outbox) appendInflight(f inflight) {
	if !o.resumable {
		f.msg, f.replaySize = nil, 0
	}
	if f.msg != nil {
		o.hold(f.msg)
	}
	if n := len(o.inflight); n >= inflightStep && n == cap(o.inflight) {
		o.moveInflight()
	}
	o.inflight = append(o.inflight, f)
	o.countInflight(f, +1)
}

// countTransit tells the transitBudget of the memory of inflight. A slice keeps its memory as it
// gets shorter, so the count falls only when the entries are moved to a smaller one.
func (o *outbox) countTransit() {
	steps := len(o.inflight) / inflightStep
	switch {
	case steps*4 < o.transitSteps:
		o.moveInflight()
	case steps <= o.transitSteps:
		return
	}
	o.budget.transit.add((steps - o.transitSteps) * inflightStep * inflightBytes)
	o.transitSteps = steps
}

// dropCopy lets go of the message that is kept for resending f.
func (o *outbox) dropCopy(f *inflight) {
	if f.msg != nil {
		o.release(f.msg)
		f.msg = nil
	}
}

func (o *outbox) indexOf(packetID uint16) int {
	return slices.IndexFunc(o.inflight, func(f inflight) bool { return f.packetID() == packetID })
}

// markReleased records a PUBREC, and reports whether its PUBREL may be sent at once. If not,
// it is left to a batch. Of a packet id that is not in flight nothing is recorded.
func (o *outbox) markReleased(packetID uint16) (answer bool) {
	i := o.indexOf(packetID)
	if i < 0 {
		return true
	}
	f := &o.inflight[i]
	if f.released {
		return !slices.Contains(o.heldPubrels, packetID)
	}
	f.released, f.record = true, 0
	o.dropCopy(f)
	if f.logged {
		o.stale, o.barrier = true, barrierRaised
	} else if len(o.heldPubrels) == 0 {
		return true
	}
	o.heldPubrels = append(o.heldPubrels, packetID) // PUBRELs have to keep the order of their PUBRECs.
	return false
}

// takePubrels returns the packet ids whose PUBREL need wait no longer.
func (o *outbox) takePubrels() (ids []uint16) {
	if o.barrier == noBarrier {
		ids, o.heldPubrels = o.heldPubrels, nil
	}
	return ids
}

// complete forgets a message in flight, and reports whether there was one with this id.
func (o *outbox) complete(packetID uint16) bool {
	i := o.indexOf(packetID)
	if i < 0 {
		return false
	}
	o.dropCopy(&o.inflight[i])
	o.countInflight(o.inflight[i], -1)
	if i >= len(o.inflight)-o.toResend {
		o.toResend--
	}
	copy(o.inflight[1:], o.inflight[:i]) // There is nothing to copy when acknowledgements come in order.
	o.inflight = dropFirst(o.inflight)
	if len(o.inflight) == 0 {
		o.moveInflight() // An idle session keeps no array.
	}
	return true
}

// suspend prepares for the next connection, which is resent the messages in flight.
// Those of the Feed are not resent: they are removed and returned.
func (o *outbox) suspend() (fromFeed []inflight) {
	o.inflight = slices.DeleteFunc(o.inflight, func(f inflight) bool {
		if f.fromFeed() {
			fromFeed = append(fromFeed, f)
		}
		return f.fromFeed()
	})
	for i := range o.inflight {
		if f := &o.inflight[i]; f.logged {
			o.dropCopy(f)
		}
	}
	o.finishWrite()
	o.toResend, o.heldPubrels, o.backlog.reading = len(o.inflight), nil, nil
	return fromFeed
}

func (o *outbox) resending() bool { return o.toResend > 0 }

// takeResend returns the next message to resend, unless it has to wait. If the log has the
// message, the outbox no longer holds it, and the caller must release it.
func (o *outbox) takeResend(window int) (f inflight, ok bool) {
	i := len(o.inflight) - o.toResend
	if i >= window || o.barrier != noBarrier || o.inflight[i].awaitsFetch() {
		return inflight{}, false
	}
	o.toResend--
	f, o.inflight[i].unsent = o.inflight[i], false
	if f.logged {
		o.inflight[i].msg = nil
	}
	return f, true
}

// startWrite keeps m in the budget until finishWrite.
func (o *outbox) startWrite(m *sharedMessage) {
	o.budget.hold(m)
	o.writing, o.writingSince = m, o.budget.now()
}

func (o *outbox) finishWrite() {
	if o.writing != nil {
		o.budget.release(o.writing)
		o.writing = nil
	}
}

// heldBytes returns the size of all the messages that the outbox keeps in memory.
func (o *outbox) heldBytes() int {
	if o.writing != nil {
		return o.bytes + o.writing.size()
	}
	return o.bytes
}

// usage leaves it to the caller to say who the holder is.
func (o *outbox) usage() usage {
	u := usage{bytes: o.heldBytes(), since: math.MaxInt64}
	count := func(m *sharedMessage, since moment) {
		if m != nil {
			u.cost += holdBytes + m.size()/int(m.holders.Load())
			u.since = min(u.since, since)
		}
	}
	count(o.writing, o.writingSince)
	for _, f := range o.inflight {
		count(f.msg, f.since)
	}
	for _, item := range o.queue {
		count(item.msg, item.since)
	}
	return u
}

// shed drops the newest messages of the queue, and then the copies of those in flight,
// until at most maxBytes are held. It returns how many it took off the queue.
func (o *outbox) shed(maxBytes int) (dropped int) {
	for i := len(o.queue) - 1; i >= 0 && o.heldBytes() > maxBytes; i-- {
		if item := &o.queue[i]; item.msg != nil {
			o.countQueued(*item, -1)
			o.release(item.msg)
			item.msg = nil
			dropped++
		}
	}
	if dropped > 0 {
		o.compactQueue()
	}
	for i := len(o.inflight) - 1; i >= 0 && o.heldBytes() > maxBytes; i-- {
		o.dropCopy(&o.inflight[i])
	}
	return dropped
}

// compactQueue removes the items whose message has been taken away, and frees their memory.
func (o *outbox) compactQueue() {
	kept := slices.DeleteFunc(o.queue, func(item queueItem) bool { return item.msg == nil && item.replay == nil })
	o.queue = append([]queueItem(nil), kept...)
}

// discard empties the outbox, and returns its memory to the budget.
func (o *outbox) discard() {
	o.finishWrite()
	o.shed(0)
	o.inflight, o.inflightArray = nil, nil
	o.countTransit()
	*o = outbox{budget: o.budget}
}

func (o *outbox) hold(m *sharedMessage) {
	o.bytes += m.size()
	o.budget.hold(m)
}

func (o *outbox) release(m *sharedMessage) {
	o.bytes -= m.size()
	o.budget.release(m)
}

// dropFirst takes the front off a queue, and frees its memory once it is empty.
func dropFirst[T any](queue []T) []T {
	if len(queue) == 1 {
		return nil
	}
	clear(queue[:1])
	return queue[1:]
}
