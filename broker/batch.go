package broker

import (
	"math"
	"sync"

	"example.com/rollcall/broker/internal/codec"
	"example.com/rollcall/internal/topic"
)

const (
	// batchBytes is the size at which a batch is full, and is written.
	batchBytes = 32 << 10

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
	window   int

	packets  []byte
	sent     uint64 // sent counts the messages in packets that were never sent before.
	tooLarge uint64 // tooLarge counts the messages that exceeded the client's Maximum Packet Size.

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

func (b *batch) full() bool { return len(b.packets) >= batchBytes }

// room returns how many more messages the client may be sent before it acknowledges one.
func (b *batch) room() int { return b.outbox.room(b.window) }

// step adds a few messages, and reports whether it made progress. The queue and the
// Feed take turns, so that neither starves the other.
func (b *batch) step() (progress bool, err error) {
	if b.outbox.resending() {
		return b.resend(), nil
	}
	if b.room() <= 0 {
		return false, nil
	}
	if r := b.outbox.frontReplay(); r != nil {
		return true, b.continueReplay(r)
	}
	// Each gets half of the room. If there is room for one message, they alternate.
	for range min(stepMessages, (b.room()+int(b.outbox.nextNumber%2))/2) {
		added := b.addQueued()
		if !added {
			break
		}
		progress = true
	}
	changes, err := b.addFeedChanges(math.MaxUint64)
	if !progress && changes == 0 {
		return b.addQueued(), err
	}
	return true, err
}

// resend repeats a message that an earlier connection left unacknowledged, and
// reports whether the window had room for it.
func (b *batch) resend() bool {
	f, ok := b.outbox.takeResend(b.window)
	if !ok {
		return false
	}
	if f.released {
		b.packets = b.encoder.AppendAck(b.packets, codec.Ack{Type: codec.TypePubrel, PacketID: f.packetID()})
		return true
	}
	sent := b.peer.MayRead(f.msg.Topic) && b.appendPublish(f.msg, f.delivery, f.packetID(), true)
	if !sent {
		b.outbox.complete(f.packetID())
	}
	return true
}

// addQueued takes the front of the queue, if that is a message and there is room,
// and reports whether it did.
func (b *batch) addQueued() bool {
	if b.room() <= 0 || b.full() {
		return false
	}
	m, d := b.outbox.popMessage()
	if m == nil {
		return false
	}
	if !m.expired() {
		b.add(m, inflight{msg: m, delivery: d})
	}
	return true
}

// addFeedChanges adds the Feed's changes up to a Seq, and returns how many it read.
func (b *batch) addFeedChanges(upTo uint64) (int, error) {
	changes := b.feed.changes()
	if changes == nil {
		return 0, nil
	}
	entries, err := b.read(changes, upTo)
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
	if r.fromFeed {
		// The changes for the session's other filters go first, because they would be
		// stale after the current values.
		changes, err := b.addFeedChanges(r.upTo)
		if changes > 0 || err != nil {
			return err
		}
	}
	entries, err := b.read(r.cursor, r.upTo)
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
			if m := b.retained.decode(e); m != nil {
				d.qos = min(r.sub.qos, m.QoS)
				b.add(m, inflight{msg: m, delivery: d})
			}
		}
	}
	return err
}

// read returns no more entries than there is room to send.
func (b *batch) read(c Cursor, upTo uint64) ([]Entry, error) {
	room := min(b.room(), len(b.entries))
	if room <= 0 {
		return nil, nil
	}
	n, err := c.Next(b.entries[:room], upTo)
	return b.entries[:n], err
}

func (b *batch) addFeedEntry(e Entry, f inflight) {
	if !b.peer.MayRead(e.Topic) {
		return
	}
	b.payload, f.feedSeq = b.feed.source.AppendPayload(b.payload[:0], e), e.Seq
	b.addAllowed(&Message{Topic: e.Topic, Payload: b.payload}, f)
}

// add adds m if the client may read it. Its rights may have changed since m was queued.
func (b *batch) add(m *Message, f inflight) {
	if b.peer.MayRead(m.Topic) {
		b.addAllowed(m, f)
	}
}

// addAllowed encodes m for the first time. Above QoS 0, f then awaits the acknowledgement.
func (b *batch) addAllowed(m *Message, f inflight) {
	fits := b.appendPublish(m, f.delivery, b.outbox.nextPacketID(), false)
	if !fits {
		b.tooLarge++
		return
	}
	b.sent++
	if f.delivery.qos > 0 {
		b.outbox.track(f)
	}
}

func (b *batch) appendPublish(m *Message, d delivery, packetID uint16, dup bool) (fits bool) {
	b.packets, fits = b.encoder.AppendPublish(b.packets, &codec.Publish{
		Topic: m.Topic, Payload: m.Payload, Properties: m.properties, Expiry: m.remainingLifetime(),
		QoS: d.qos, Retain: d.retain, SubscriptionIDs: d.subscriptionIDs, PacketID: packetID, Dup: dup,
	})
	return fits
}
