package broker

import (
	"math"
	"slices"

	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/topic"
)

// queueAllowance is what a session may queue although others have used up
// MaxQueuedBytes, so that stalled subscribers cannot starve one that reads.
const queueAllowance = 8 << 10

// An outbox is what a session is owed, in order.
type outbox struct {
	queue   []item
	waiting int      // the items in queue that are messages
	flights []flight // sent and not yet acknowledged, oldest first
	unsent  int      // flights at the end that this connection has not been sent
	count   uint64   // flights ever
	bytes   int      // of the messages in queue and flights

	dropping bool // a message did not fit, and the queue has not emptied since
}

// An item is a message, or a pass over retained ones.
type item struct {
	msg    *Message
	how    delivery
	replay *replay
}

// A replay is a new subscription's first pass over one Source.
type replay struct {
	sub    *subscription
	cursor Cursor
	ofFeed bool

	// What is left of it. A cursor that was opened after a restart has more.
	after, upTo uint64
}

// A flight is a message at QoS 1 or 2 that the client has yet to confirm.
type flight struct {
	number   uint64
	msg      *Message // nil for the Feed's, which are read again instead of resent
	how      delivery
	released bool // QoS 2: PUBREC has come

	seq      uint64 // of the Feed's message
	replayed bool   // which a replay sent
}

// packetID numbers flights round and round from 1 to 65,535.
func packetID(number uint64) uint16 { return uint16(number%math.MaxUint16) + 1 }

func (s *session) connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn != nil
}

// enqueue adds a message to the outbox if it fits.
func (s *session) enqueue(m *Message, how delivery) {
	s.mu.Lock()
	if s.conn == nil && how.qos == 0 {
		s.mu.Unlock()
		return
	}
	fits := s.fitsLocked(m)
	if fits {
		s.pushLocked(m, how)
		if s.conn != nil {
			s.conn.wake()
		}
	}
	first := !fits && !s.dropping
	s.dropping = !fits || s.dropping && s.waiting > 1
	s.mu.Unlock()

	if !fits {
		s.b.dropped.Add(1)
	}
	if first {
		s.b.cfg.Log.Warn("dropping messages: a subscriber's queue is full", "client", s.id)
	}
}

func (s *session) pushLocked(m *Message, how delivery) {
	s.queue = append(s.queue, item{msg: m, how: how})
	s.waiting++
	s.chargeLocked(m.size())
}

func (s *session) fitsLocked(m *Message) bool {
	limits := &s.b.cfg.Limits
	if s.waiting >= limits.MaxQueuedMessages {
		return false
	}
	return s.bytes+m.size() <= queueAllowance ||
		s.bytes < limits.MaxQueuedBytes/4 && s.b.queuedBytes.Load() < int64(limits.MaxQueuedBytes)
}

func (s *session) chargeLocked(bytes int) {
	s.bytes += bytes
	s.b.queuedBytes.Add(int64(bytes))
}

// replayLocked queues sub's first pass. Messages published later wait behind it.
func (s *session) replayLocked(sub *subscription) {
	s.replayFeedLocked(sub)
	retained := s.b.cfg.Retained
	s.pushReplayLocked(&replay{sub: sub, cursor: retained.Snapshot(topic.Prefix(sub.filter)), upTo: retained.Head()})
}

func (s *session) replayFeedLocked(sub *subscription) {
	if name, matches := s.b.feedTopic(sub); matches {
		feed := s.b.cfg.Feed
		head := feed.Head()
		s.pushReplayLocked(&replay{sub: sub, cursor: feed.Snapshot(name, name != ""), ofFeed: true, upTo: head})
	}
}

func (s *session) pushReplayLocked(r *replay) {
	s.queue = append(s.queue, item{replay: r})
	r.sub.replays++
}

func (s *session) dropReplaysLocked(drop func(*replay) bool) {
	s.queue = slices.DeleteFunc(s.queue, func(it item) bool {
		if it.replay == nil || !drop(it.replay) {
			return false
		}
		it.replay.sub.replays--
		return true
	})
}

// roomLocked returns how many more flights the connection may have.
func (s *session) roomLocked() int {
	if len(s.flights) == 0 {
		return s.conn.window
	}
	freeIDs := math.MaxUint16 - int(s.count-s.flights[0].number)
	return min(s.conn.window-(len(s.flights)-s.unsent), freeIDs)
}

// acknowledged handles PUBACK, PUBREC and PUBCOMP.
func (c *conn) acknowledged(pk *packets.Packet) {
	s := c.session.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.flights, func(f flight) bool { return packetID(f.number) == pk.PacketID })
	if pk.FixedHeader.Type == packets.Pubrec && pk.ReasonCode < packets.ErrUnspecifiedError.Code {
		if i >= 0 {
			s.flights[i].released = true
		}
		c.socket.queue(appendPubrel(nil, pk.PacketID))
		return
	}
	if i >= 0 {
		c.freed.Store(true)
		s.landLocked(i)
	}
}

func (s *session) landLocked(i int) {
	if m := s.flights[i].msg; m != nil {
		s.chargeLocked(-m.size())
	}
	if i >= len(s.flights)-s.unsent {
		s.unsent--
	}
	copy(s.flights[1:], s.flights[:i]) // nothing to copy when acknowledgements come in order
	s.flights = dropFirst(s.flights)
}

// dropFirst takes the head off a queue, and lets go of its memory once it is empty.
func dropFirst[T any](queue []T) []T {
	if len(queue) == 1 {
		return nil
	}
	clear(queue[:1])
	return queue[1:]
}
