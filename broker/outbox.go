package broker

import (
	"math"
	"slices"
	"sync/atomic"
)

// guaranteedQueueBytes is what a session may queue although others have used up
// MaxQueuedBytes, so that stalled subscribers cannot starve one that reads.
const guaranteedQueueBytes = 8 << 10

// A queueBudget is the memory that all outboxes share.
type queueBudget struct {
	limits    *Limits
	usedBytes atomic.Int64
}

// allows reports whether an outbox that holds queuedBytes may take m as well.
func (b *queueBudget) allows(queuedBytes int, m *Message) bool {
	limit := b.limits.MaxQueuedBytes
	return queuedBytes+m.size() <= guaranteedQueueBytes || queuedBytes < limit/4 && b.usedBytes.Load() < int64(limit)
}

// An outbox holds, in order, what a session has yet to be sent or to acknowledge.
// The session's lock guards it.
type outbox struct {
	budget *queueBudget

	queue          []queueItem
	queuedMessages int // queuedMessages counts the items in queue that are not replays.

	inflight   []inflight // inflight is in the order of sending.
	toResend   int        // toResend counts the messages at the end of inflight that this connection has not been sent.
	nextNumber uint64     // nextNumber is the number of the next message to go in flight.

	bytes    int  // bytes is the size of the messages in queue and inflight.
	dropping bool // dropping is set if a message did not fit, and the queue has not emptied since.
}

// A delivery is how a message is sent to one subscriber.
type delivery struct {
	qos             byte
	retain          bool
	subscriptionIDs []int
}

// A queueItem is either a message with its delivery, or a replay.
type queueItem struct {
	msg      *Message
	delivery delivery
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

	// msg is nil for a message of the Feed, which is read again instead of being
	// resent. Only such a message has feedSeq and fromReplay.
	msg        *Message
	feedSeq    uint64
	fromReplay bool
}

func (f inflight) packetID() uint16 { return packetIDOf(f.number) }

// packetIDOf maps the numbers of messages to the ids from 1 to 65,535, over and over.
func packetIDOf(number uint64) uint16 { return uint16(number%math.MaxUint16) + 1 }

func (o *outbox) empty() bool { return len(o.queue) == 0 && len(o.inflight) == 0 }

func (o *outbox) awaitsAck() bool { return len(o.inflight) > 0 }

// offer queues m if the limits allow. If they do not, firstDrop reports whether m is
// the first message to be dropped since the queue was last empty.
func (o *outbox) offer(m *Message, d delivery) (queued, firstDrop bool) {
	if o.atMessageLimit() || !o.budget.allows(o.bytes, m) {
		firstDrop = !o.dropping
		o.dropping = true
		return false, firstDrop
	}
	if o.queuedMessages == 0 {
		o.dropping = false
	}
	o.pushMessage(m, d)
	return true, false
}

func (o *outbox) atMessageLimit() bool { return o.queuedMessages >= o.budget.limits.MaxQueuedMessages }

func (o *outbox) pushMessage(m *Message, d delivery) {
	o.queue = append(o.queue, queueItem{msg: m, delivery: d})
	o.queuedMessages++
	o.addBytes(m.size())
}

// popMessage returns nil unless a message is at the front of the queue.
func (o *outbox) popMessage() (*Message, delivery) {
	if len(o.queue) == 0 || o.queue[0].msg == nil {
		return nil, delivery{}
	}
	item := o.queue[0]
	o.queue = dropFirst(o.queue)
	o.queuedMessages--
	o.addBytes(-item.msg.size())
	return item.msg, item.delivery
}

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

func (o *outbox) nextPacketID() uint16 { return packetIDOf(o.nextNumber) }

// track records that f has been sent under nextPacketID.
func (o *outbox) track(f inflight) {
	f.number = o.nextNumber
	o.nextNumber++
	o.appendInflight(f)
}

func (o *outbox) appendInflight(f inflight) {
	o.inflight = append(o.inflight, f)
	if f.msg != nil {
		o.addBytes(f.msg.size())
	}
}

func (o *outbox) indexOf(packetID uint16) int {
	return slices.IndexFunc(o.inflight, func(f inflight) bool { return f.packetID() == packetID })
}

// markReleased records a PUBREC. It ignores a packet id that is not in flight.
func (o *outbox) markReleased(packetID uint16) {
	if i := o.indexOf(packetID); i >= 0 {
		o.inflight[i].released = true
	}
}

// complete forgets a message in flight, and reports whether there was one with this id.
func (o *outbox) complete(packetID uint16) bool {
	i := o.indexOf(packetID)
	if i < 0 {
		return false
	}
	if m := o.inflight[i].msg; m != nil {
		o.addBytes(-m.size())
	}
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
		if f.msg == nil {
			fromFeed = append(fromFeed, f)
		}
		return f.msg == nil
	})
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

// discard empties the outbox, and returns its bytes to the budget.
func (o *outbox) discard() {
	o.addBytes(-o.bytes)
	*o = outbox{budget: o.budget}
}

func (o *outbox) addBytes(n int) {
	o.bytes += n
	o.budget.usedBytes.Add(int64(n))
}

// save puts the contents of a suspended outbox into stored. It refers to each message
// by the number that numberOf gives it.
func (o *outbox) save(stored *storedOutbox, numberOf func(*Message) uint64) {
	stored.nextNumber = o.nextNumber
	for _, f := range o.inflight {
		stored.inflight = append(stored.inflight, storedInflight{f.number, numberOf(f.msg), f.delivery, f.released})
	}
	for _, item := range o.queue {
		if r := item.replay; r != nil {
			stored.queue = append(stored.queue, storedItem{filter: r.sub.filter, after: r.after, upTo: r.upTo})
		} else if !item.msg.expired() {
			stored.queue = append(stored.queue, storedItem{message: numberOf(item.msg), delivery: item.delivery})
		}
	}
}

// restore is the reverse of save, and returns how many messages no longer fit the limits.
func (o *outbox) restore(stored *storedOutbox, messages map[uint64]*Message, reopen func(storedItem) *replay) (dropped int) {
	o.nextNumber = stored.nextNumber
	// Messages in flight count against the limits, but as at any other time they are never dropped.
	for _, f := range stored.inflight {
		o.appendInflight(inflight{number: f.number, msg: messages[f.message], delivery: f.delivery, released: f.released})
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
		case o.atMessageLimit(), lowered && !o.budget.allows(o.bytes, m):
			dropped++
		default:
			o.pushMessage(m, item.delivery)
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
