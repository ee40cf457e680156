package broker

import (
	"time"
)

// put changes one of the session's stored values, if it differs: devices repeat
// themselves on every connection, and flash wears.
func (s *session) put(key, value string) {
	if store := s.b.cfg.Sessions; store.Get(key) != value {
		store.Put(key, value)
		s.unsynced.Store(true)
	}
}

// sync returns once the session's stored values are on disk. If the disk fails
// the client is served all the same, and the store says what is wrong.
func (s *session) sync() {
	s.syncing.Lock() // an earlier connection may be waiting for the same change
	defer s.syncing.Unlock()
	if s.unsynced.Swap(false) && s.b.cfg.Sessions.Sync() != nil {
		s.unsynced.Store(true)
	}
}

// saveLocked stores the terms of a session whose client has been away so long.
func (b *Broker) saveLocked(s *session, away time.Duration) {
	s.put(sessionKey+s.id, terms{s.user, s.expiry, away}.encode())
}

// eraseLocked takes a session off the disk.
func (b *Broker) eraseLocked(s *session) {
	s.put(sessionKey+s.id, "")
	b.pruneLocked(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	for filter := range s.subs {
		s.put(keyOfSubscription(s.id, filter), "")
	}
}

// pruneLocked erases the former subscriptions that the client has not made again.
func (b *Broker) pruneLocked(s *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, filter := range s.former {
		if s.subs[filter] == nil {
			s.put(keyOfSubscription(s.id, filter), "")
		}
	}
	s.former = nil
}

// saveAll stores what is under way, once the connections are gone. The time
// since the stop began does not count against a session.
func (b *Broker) saveAll(stopped time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w := saver{b: b, now: time.Now(), numbers: map[*Message]uint64{}}
	for _, s := range b.sessions {
		b.saveLocked(s, max(0, stopped-s.vacated))
		w.outbox(s)
	}
}

// A saver stores outboxes, and each of their messages once.
type saver struct {
	b       *Broker
	now     time.Time
	numbers map[*Message]uint64
}

func (w *saver) outbox(s *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := storedOutbox{
		feedHead: w.b.cfg.Feed.Head(), maxQueuedBytes: uint64(w.b.cfg.Limits.MaxQueuedBytes),
		after: s.feed.after, deletedAfter: s.feed.deletedAfter, count: s.count, inbound: unreleased(s.inbound),
	}
	// Detaching has wound the Feed's flights and replays back into its place.
	for _, f := range s.flights {
		o.flights = append(o.flights, storedFlight{f.number, w.message(f.msg), f.how, f.released})
	}
	for _, it := range s.queue {
		if r := it.replay; r != nil {
			o.queue = append(o.queue, storedItem{filter: r.sub.filter, after: r.after, upTo: r.upTo})
		} else if !it.msg.expired() {
			o.queue = append(o.queue, storedItem{message: w.message(it.msg), how: it.how})
		}
	}
	if len(o.inbound)+len(o.flights)+len(o.queue)+len(s.feed.watched) > 0 {
		s.put(outboxKey+s.id, o.encode()) // after its messages, in case the power fails between
	}
}

func (w *saver) message(m *Message) uint64 {
	number, saved := w.numbers[m]
	if !saved {
		number = uint64(len(w.numbers))
		w.numbers[m] = number
		w.b.cfg.Sessions.Put(keyOfMessage(number), encodeMessage(m, w.now))
	}
	return number
}
