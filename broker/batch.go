package broker

import (
	"math"
	"sync"

	"example.com/rollcall/broker/internal/codec"
	"example.com/rollcall/internal/topic"
)

const (
	// batchBytes and minSharedBytes apply while the transitBudget has room. See [pace].
	batchBytes     = 32 << 10
	minSharedBytes = 16 << 10

	// maxBatchSteps bounds how long a batch holds its session's lock when most of
	// what it reads is not for this client.
	maxBatchSteps = 1024

	// stepMessages is the most messages that one step takes from one source.
	stepMessages = 64
)

// A batch encodes the next messages of a session, for one write. It is used with the
// session's lock held.
type batch struct {
	outbox   *outbox
	feed     *feedReader
	retained retainedSource
	peer     Peer
	encoder  codec.Encoder
	pace     pace

	packets []byte
	tail    codec.Tail // tail, if there is one, is the end of the last packet. It fills the batch.
	sent    uint64     // sent counts the messages in packets that were never sent before.
	dropped uint64     // dropped counts the messages that were too large for the client, or no longer there to resend.

	// These buffers are kept only to be reused.
	payload []byte
	entries [stepMessages]Entry
	matches []*subscription
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// recycle returns b to the pool, unless a large message has grown its buffer.
func (b *batch) recycle() {
	if cap(b.packets) <= 4*batchBytes {
		clear(b.matches[:cap(b.matches)])
		*b = batch{packets: b.packets[:0], payload: b.payload, matches: b.matches}
		batches.Put(b)
	}
}

// fill encodes messages until the batch is full, and reports whether more may be ready.
func (b *batch) fill() (more bool, err error) {
	more = true
	for steps := 0; more && err == nil && !b.full() && steps < maxBatchSteps; steps++ {
		more, err = b.step()
	}
	return more, err
}

func (b *batch) full() bool { return len(b.packets) >= b.pace.batchBytes || b.tail.Len() > 0 }

// room returns how many more messages the client may be sent before it acknowledges one.
func (b *batch) room() int { return b.outbox.room(b.pace.window) }

// step adds a few messages, and reports whether it made progress. The queue and the
// Feed take turns, so that neither starves the other.
func (b *batch) step() (progress bool, err error) {
	for _, id := range b.outbox.takePubrels() {
		b.appendPubrel(id)
	}
	if b.outbox.resending() {
		return b.resend(), nil
	}
	if b.room() <= 0 {
		return false, nil
	}
	if r := b.outbox.frontReplay(); r != nil {
		if !b.outbox.mayReplay() {
			return false, nil
		}
		return true, b.continueReplay(r)
	}
	// Each gets half of the room. If there is room for one message, they alternate. The
	// Feed goes first, since nothing may follow a message that fills the batch.
	forQueue := min(stepMessages, (b.room()+b.outbox.nextTurn())/2, len(b.outbox.queue)+b.outbox.backlog.len())
	changes, err := b.addFeedChanges(math.MaxUint64, b.room()-forQueue)
	if changes == 0 {
		forQueue = min(b.room(), maxPageMessages)
	}
	if b.outbox.backlogIsNext() {
		taken := b.outbox.takeFromBacklog(forQueue)
		return taken+changes > 0, err
	}
	for range forQueue {
		added := b.addQueued()
		if !added {
			break
		}
		progress = true
		if b.full() {
			break
		}
	}
	return progress || changes > 0, err
}

// resend repeats a message that an earlier connection left unacknowledged, or sends one
// of the backlog. It reports whether it did not have to wait.
func (b *batch) resend() bool {
	f, ok := b.outbox.takeResend(b.pace.window)
	if !ok {
		return false
	}
	if f.logged && f.msg != nil {
		defer b.outbox.release(f.msg)
	}
	switch {
	case f.released:
		b.appendPubrel(f.packetID())
	case f.msg == nil:
		b.dropped++
		b.abandon(f)
	case f.unsent && f.msg.expired(), !b.peer.MayRead(f.msg.Topic):
		b.abandon(f)
	default:
		fits := b.appendPublish(f.msg.Message, f, !f.unsent)
		if !fits {
			b.dropped++
			b.abandon(f)
		} else if f.unsent {
			b.sent++
		}
	}
	return true
}

// abandon gives up a message that cannot be resent. At QoS 2 the client may have had it,
// and would then take the next message under its packet id for a repeat, so it is released.
func (b *batch) abandon(f inflight) {
	if f.delivery.qos < 2 || f.unsent {
		b.outbox.complete(f.packetID())
		return
	}
	answer := b.outbox.markReleased(f.packetID())
	if answer {
		b.appendPubrel(f.packetID())
	}
}

func (b *batch) appendPubrel(packetID uint16) {
	b.packets = b.encoder.AppendAck(b.packets, codec.Ack{Type: codec.TypePubrel, PacketID: packetID})
}

// addQueued takes the front of the queue, if that is a message and there is room,
// and reports whether it did.
func (b *batch) addQueued() bool {
	if b.room() <= 0 {
		return false
	}
	item, ok := b.outbox.popMessage()
	if !ok {
		return false
	}
	defer b.outbox.release(item.msg)
	b.add(inflight{msg: item.msg, delivery: item.delivery, since: item.since})
	return true
}

// addFeedChanges adds at most limit of the Feed's changes up to a Seq, and returns how many it read.
func (b *batch) addFeedChanges(upTo uint64, limit int) (int, error) {
	changes := b.feed.changes()
	if changes == nil {
		return 0, nil
	}
	entries, err := b.read(changes, upTo, limit)
	for _, e := range entries {
		b.matches = b.feed.match(b.matches[:0], e)
		if len(b.matches) > 0 {
			d := mergeDelivery(b.matches, feedQoS, true)
			d.retain = d.retain || b.feed.isCatchingUp(e)
			b.addFeedEntry(e, inflight{delivery: d})
		}
	}
	return len(entries), err
}

// continueReplay adds the next messages of the replay at the front of the queue, and
// takes it off the queue at its end.
func (b *batch) continueReplay(r *replay) error {
	limit := 1 // Any retained message may be large enough to fill the batch.
	if r.fromFeed {
		// The changes for the session's other filters go first, because they would be
		// stale after the current values.
		limit = b.room()
		changes, err := b.addFeedChanges(r.upTo, limit)
		if changes > 0 || err != nil {
			return err
		}
	}
	entries, err := b.read(r.cursor, r.upTo, limit)
	if len(entries) == 0 {
		b.outbox.popReplay()
	}
	d := mergeDelivery([]*subscription{r.sub}, r.sub.qos, false)
	d.retain = true
	for _, e := range entries {
		if e.Seq <= r.after {
			continue
		}
		r.after = e.Seq
		if r.fromFeed {
			d.qos = min(r.sub.qos, feedQoS)
			b.addFeedEntry(e, inflight{delivery: d, fromReplay: true})
		} else if topic.Match(r.sub.filter, e.Topic) {
			b.addRetained(e, d)
		}
	}
	return err
}

// addRetained adds a retained message, at the QoS of d or at its own if that is lower.
func (b *batch) addRetained(e Entry, d delivery) {
	budget := b.outbox.budget
	if kept := b.outbox.resumable && d.qos > 0; !kept && len(e.Value) < b.pace.minSharedBytes {
		// Nothing will hold this message, so there is nothing to share.
		if m := b.retained.decode(e); m != nil && b.peer.MayRead(m.Topic) {
			d.qos = min(d.qos, m.QoS)
			b.addAllowed(m, inflight{delivery: d})
		}
		return
	}
	m, _ := budget.cache.get(messageID{retainedSeq: e.Seq}, func() (*Message, error) { return b.retained.decode(e), nil })
	if m == nil {
		return
	}
	budget.hold(m)
	defer budget.release(m)
	d.qos = min(d.qos, m.QoS)
	b.add(inflight{msg: m, delivery: d, since: budget.now(), replaySize: int32(m.size())})
}

// read returns at most limit entries.
func (b *batch) read(c Cursor, upTo uint64, limit int) ([]Entry, error) {
	if limit <= 0 {
		return nil, nil
	}
	n, err := c.Next(b.entries[:min(limit, b.pace.readEntries)], upTo)
	return b.entries[:n], err
}

func (b *batch) addFeedEntry(e Entry, f inflight) {
	var send bool
	if peer, ok := b.peer.(FeedPeer); ok {
		b.payload, send = peer.AppendFeedPayload(b.payload[:0], e, f.fromReplay)
	} else if b.peer.MayRead(e.Topic) {
		b.payload, send = b.feed.source.AppendPayload(b.payload[:0], e), true
	}
	if send {
		f.feedSeq = e.Seq
		b.addAllowed(&Message{Topic: e.Topic, Payload: b.payload}, f)
	}
}

// add adds the message of f, if it has not expired and the client may read it. Its rights
// may have changed since the message was queued.
func (b *batch) add(f inflight) {
	if !f.msg.expired() && b.peer.MayRead(f.msg.Topic) {
		b.addAllowed(f.msg.Message, f)
	}
}

// addAllowed encodes m for the first time. Above QoS 0, f then awaits the acknowledgement.
func (b *batch) addAllowed(m *Message, f inflight) {
	f.number = b.outbox.nextNumber
	fits := b.appendPublish(m, f, false)
	if !fits {
		b.dropped++
		return
	}
	b.sent++
	if f.delivery.qos > 0 {
		b.outbox.track(f)
	}
}

// appendPublish encodes m as f says. It copies a large message only if f has no msg to hold.
func (b *batch) appendPublish(m *Message, f inflight, dup bool) (fits bool) {
	var tail codec.Tail
	d := f.delivery
	b.packets, tail, fits = b.encoder.AppendPublishHead(b.packets, &codec.Publish{
		Topic: m.Topic, Payload: m.Payload, Properties: m.properties, Expiry: m.remainingLifetime(),
		QoS: d.qos, Retain: d.retain, SubscriptionIDs: d.subscriptionIDs(), PacketID: f.packetID(), Dup: dup,
	})
	if f.msg != nil && tail.Len() >= b.pace.minSharedBytes {
		b.tail = tail
		b.outbox.startWrite(f.msg)
	} else {
		b.packets = tail.Append(b.packets)
	}
	return fits
}
