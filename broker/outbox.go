package broker

import (
	"math"
	"slices"
)

// An outbox holds, in order, what a session has yet to be sent or to acknowledge.
// The session's lock guards it.
type outbox struct {
	budget *queueBudget

	// resumable is set if the session outlives its connection. Otherwise nothing is ever
	// resent, so a message is let go as soon as it has been written.
	resumable bool

	queue          []queueItem
	queuedMessages int // queuedMessages counts the items in queue that are not replays.

	inflight   []inflight // inflight is in the order of sending.
	toResend   int        // toResend counts the messages at the end of inflight that this connection has not been sent.
	nextNumber uint64     // nextNumber is the number of the next message to go in flight.

	turn int // turn is 0 or 1; see nextTurn.

	// writing is the message whose payload the socket is being given, since writingSince.
	writing      *sharedMessage
	writingSince moment

	bytes       int  // bytes is the size of the messages in queue and inflight.
	replayBytes int  // replayBytes is the sum of replaySize over inflight.
	dropping    bool // dropping is set if a message has been dropped, and the queue has not emptied since.
}

// A delivery is how a message is sent to one subscriber.
type delivery struct {
	qos             byte
	retain          bool
	subscriptionIDs []int
}

// A queueItem is either a message with its delivery, or a replay.
type queueItem struct {
	msg      *sharedMessage
	delivery delivery
	since    moment // since is when the message was queued.
	replay   *replay
}

// A replay sends a new subscription the messages that were retained before it, from
// one Source. It reads them only when their turn comes.
type replay struct {
	sub      *subscription
	cursor   Cursor
	fromFeed bool

	// The entries that are left have a Seq above after, and at most upTo. A cursor
	// that was opened after a restart yields others too.
	after, upTo uint64
}

// An inflight is a message at QoS 1 or 2 that the client has yet to acknowledge.
type inflight struct {
	number   uint64
	delivery delivery
	released bool // released is set once the PUBREC of a QoS 2 message has come.

	// msg is kept only while it may have to be resent, and there is room for it.
	msg   *sharedMessage
	since moment // since is when the message was queued, or read for a replay.

	// replaySize is the size of a retained message that a replay has sent to a resumable session.
	replaySize int

	// Only a message of the Feed, which is read again instead of being resent, has these.
	feedSeq    uint64
	fromReplay bool
}

func (f inflight) fromFeed() bool { return f.feedSeq != 0 }

func (f inflight) packetID() uint16 { return packetIDOf(f.number) }

// packetIDOf maps the numbers of messages to the ids from 1 to 65,535, over and over.
func packetIDOf(number uint64) uint16 { return uint16(number%math.MaxUint16) + 1 }

func (o *outbox) empty() bool { return len(o.queue) == 0 && len(o.inflight) == 0 }

func (o *outbox) awaitsAck() bool { return len(o.inflight) > 0 }

// offer queues a message, and reports whether the limits allowed that.
func (o *outbox) offer(item queueItem) bool {
	if o.atMessageLimit() || !o.budget.allows(o.bytes, item.msg.Message) {
		return false
	}
	if o.queuedMessages == 0 {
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

func (o *outbox) atMessageLimit() bool { return o.queuedMessages >= o.budget.limits.MaxQueuedMessages }

func (o *outbox) pushMessage(item queueItem) {
	o.queue = append(o.queue, item)
	o.queuedMessages++
	o.hold(item.msg)
}

// popMessage takes the front of the queue, if that is a message. The caller must release it.
func (o *outbox) popMessage() (item queueItem, ok bool) {
	if len(o.queue) == 0 || o.queue[0].msg == nil {
		return queueItem{}, false
	}
	item = o.queue[0]
	o.queue = dropFirst(o.queue)
	o.queuedMessages--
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
	if len(o.queue) == 0 {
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
	return o.turn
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
	o.inflight = append(o.inflight, f)
	o.replayBytes += f.replaySize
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

// markReleased records a PUBREC. It ignores a packet id that is not in flight.
func (o *outbox) markReleased(packetID uint16) {
	if i := o.indexOf(packetID); i >= 0 {
		o.inflight[i].released = true
		o.dropCopy(&o.inflight[i])
	}
}

// complete forgets a message in flight, and reports whether there was one with this id.
func (o *outbox) complete(packetID uint16) bool {
	i := o.indexOf(packetID)
	if i < 0 {
		return false
	}
	o.dropCopy(&o.inflight[i])
	o.replayBytes -= o.inflight[i].replaySize
	if i >= len(o.inflight)-o.toResend {
		o.toResend--
	}
	copy(o.inflight[1:], o.inflight[:i]) // There is nothing to copy when acknowledgements come in order.
	o.inflight = dropFirst(o.inflight)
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
	o.finishWrite()
	o.toResend = len(o.inflight)
	return fromFeed
}

func (o *outbox) resending() bool { return o.toResend > 0 }

// takeResend returns the next message to resend, unless the window is full.
func (o *outbox) takeResend(window int) (f inflight, ok bool) {
	i := len(o.inflight) - o.toResend
	if i >= window {
		return inflight{}, false
	}
	o.toResend--
	return o.inflight[i], true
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
			o.release(item.msg)
			item.msg = nil
			dropped++
		}
	}
	if dropped > 0 {
		o.queuedMessages -= dropped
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

// save puts the contents of a suspended outbox into stored. It refers to each message
// by the number that numberOf gives it.
func (o *outbox) save(stored *storedOutbox, numberOf func(*Message) uint64) {
	stored.nextNumber = o.nextNumber
	for _, f := range o.inflight {
		switch {
		case f.msg != nil:
			stored.inflight = append(stored.inflight, storedInflight{f.number, numberOf(f.msg.Message), f.delivery, false})
		case f.delivery.qos == 2:
			// Only its PUBREL is left to send, but the format wants a message.
			stored.inflight = append(stored.inflight, storedInflight{f.number, numberOf(&Message{Topic: "released"}), f.delivery, true})
		}
	}
	for _, item := range o.queue {
		if r := item.replay; r != nil {
			stored.queue = append(stored.queue, storedItem{filter: r.sub.filter, after: r.after, upTo: r.upTo})
		} else if !item.msg.expired() {
			stored.queue = append(stored.queue, storedItem{message: numberOf(item.msg.Message), delivery: item.delivery})
		}
	}
}

// restore is the reverse of save, and returns how many messages no longer fit the limits.
func (o *outbox) restore(stored *storedOutbox, messages map[uint64]*sharedMessage, reopen func(storedItem) *replay) (dropped int) {
	o.nextNumber = stored.nextNumber
	for _, f := range stored.inflight {
		restored := inflight{number: f.number, delivery: f.delivery, released: f.released}
		if !f.released {
			restored.msg = messages[f.message]
		}
		o.appendInflight(restored)
	}
	o.toResend = len(o.inflight)

	// Whether a message's bytes fit depends on the order in which all sessions got
	// theirs, which is lost. So they are checked again only if the limit is lower.
	lowered := uint64(o.budget.limits.MaxQueuedBytes) < stored.maxQueuedBytes
	for _, item := range stored.queue {
		switch m := messages[item.message]; {
		case item.isReplay():
			o.pushReplay(reopen(item))
		case m.expired():
		case o.atMessageLimit(), lowered && !o.budget.allows(o.bytes, m.Message):
			dropped++
		default:
			o.pushMessage(queueItem{msg: m, delivery: item.delivery})
		}
	}
	return dropped
}

// dropFirst takes the front off a queue, and frees its memory once it is empty.
func dropFirst[T any](queue []T) []T {
	if len(queue) == 1 {
		return nil
	}
	clear(queue[:1])
	return queue[1:]
}
