package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"example.com/rollcall/internal/topic"
)

// A loader brings back the sessions of the last run.
type loader struct {
	*Broker // whose mu is held

	horizon  uint64 // the Feed has the deletions after this Seq
	messages map[uint64]*Message
}

// A storedSession is the entries of one client id.
type storedSession struct {
	id string
	terms
	unreadable    error // its terms
	subscriptions []Entry
}

// load restores the stored sessions, and takes their outboxes off the disk: once
// a message has been delivered, a crash must not bring it back.
func (b *Broker) load() {
	store := b.cfg.Sessions
	before, _ := store.Size()
	if before == 0 {
		return
	}
	b.mu.Lock()
	l := loader{Broker: b, horizon: b.cfg.Feed.Horizon(), messages: map[uint64]*Message{}}
	for _, stored := range readSessions(store) {
		if err := l.session(stored); err != nil {
			b.cfg.Log.Warn("dropped a stored session", "client", stored.id, "error", err)
		}
	}
	for e := range entries(store) {
		if id, _, ok := splitKey(e.Topic); !ok || b.sessions[id] == nil {
			store.Put(e.Topic, "")
		}
	}
	b.mu.Unlock()

	if n := b.dropped.Load(); n > 0 {
		b.cfg.Log.Warn("dropped stored messages: max_queued_messages or max_queued_bytes has been lowered", "messages", n)
	}
	if after, _ := store.Size(); after < before {
		_ = store.Sync() // the store goes on trying, and says what is wrong
	}
}

// splitKey reads the key of a session's terms, which has no filter, or of one of
// its subscriptions.
func splitKey(key string) (id, filter string, ok bool) {
	if rest, ok := strings.CutPrefix(key, subscriptionKey); ok {
		id, filter, _ = strings.Cut(rest, "\x00")
		return id, filter, filter != ""
	}
	id, ok = strings.CutPrefix(key, sessionKey)
	return id, "", ok
}

// readSessions returns first those whose client was seen last.
func readSessions(store Source) []storedSession {
	var all []storedSession
	subscriptions := map[string][]Entry{}
	for e := range entries(store) {
		if id, filter, ok := splitKey(e.Topic); ok && filter != "" {
			subscriptions[id] = append(subscriptions[id], Entry{Topic: filter, Value: e.Value})
		} else if ok {
			t, err := decodeTerms(e.Value)
			all = append(all, storedSession{id: id, terms: t, unreadable: err})
		}
	}
	for i := range all {
		all[i].subscriptions = subscriptions[all[i].id]
	}
	slices.SortStableFunc(all, func(x, y storedSession) int { return cmp.Compare(x.away, y.away) })
	return all
}

// session restores all of a session or none of it. Without some of its
// subscriptions, its client would be told that it need not make them again.
func (l *loader) session(stored storedSession) error {
	limits := &l.cfg.Limits
	expiry := min(stored.expiry, limits.SessionExpiry)
	switch {
	case stored.unreadable != nil:
		return stored.unreadable
	case stored.away >= expiry:
		return nil
	case l.kept >= limits.MaxSessions:
		return &LimitError{"max_sessions", limits.MaxSessions}
	case len(stored.subscriptions) > limits.MaxSubscriptions:
		return &LimitError{"max_subscriptions", limits.MaxSubscriptions}
	}
	s := l.newSessionLocked(stored.id, stored.user)
	s.expiry, s.vacated = expiry, l.timers.Now()-stored.away
	l.keepLocked(s, true)
	if err := l.fill(s, stored.subscriptions); err != nil {
		l.discardLocked(s)
		return err
	}
	l.awaitExpiryLocked(s)
	return nil
}

func (l *loader) fill(s *session, subscriptions []Entry) error {
	l.routes.Lock()
	defer l.routes.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range subscriptions {
		if err := l.subscription(s, e.Topic, e.Value); err != nil {
			return fmt.Errorf("subscription %q: %w", e.Topic, err)
		}
	}
	// Unless an outbox says better, the client may have missed anything, and may
	// be waiting for the PUBREL of any packet id. The first ones are the likeliest.
	s.feed.after, s.feed.deletedAfter, s.count = 0, l.horizon, rand.Uint64N(math.MaxUint16)

	value := l.cfg.Sessions.Get(outboxKey + s.id)
	if value == "" {
		return nil
	}
	o, err := decodeOutbox(value)
	// A horizon beyond the head of that time is the mark of a backup or a salvage.
	// The outbox is then out of date, and so are the numbers in it.
	if err == nil && o.feedHead >= l.horizon {
		err = l.outbox(s, o)
	}
	if err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	return nil
}

func (l *loader) subscription(s *session, filter, value string) error {
	req, since, err := decodeSubscription(filter, value)
	if err != nil {
		return err
	}
	sub, _, err := l.newSubscription(s, req)
	if err != nil {
		return err
	}
	s.addLocked(filter, sub)
	sub.since = since
	return nil
}

func (l *loader) outbox(s *session, o *storedOutbox) error {
	s.feed.after, s.feed.deletedAfter, s.count = o.after, o.deletedAfter, o.count
	s.inbound = newInbound(o.inbound)
	// As at any time, what is in flight counts against the limits but stays.
	for _, f := range o.flights {
		m, err := l.message(f.message)
		if err != nil {
			return err
		}
		s.flights = append(s.flights, flight{number: f.number, msg: m, how: f.how, released: f.released})
		s.chargeLocked(m.size())
	}
	s.unsent = len(s.flights)

	// Whether a message's bytes fit depends on the order of arrival, which is
	// lost. So they are asked about again only if the limit is lower.
	lowered := uint64(l.cfg.Limits.MaxQueuedBytes) < o.maxQueuedBytes
	for _, it := range o.queue {
		if it.filter != "" {
			if err := l.replay(s, it); err != nil {
				return err
			}
			continue
		}
		switch m, err := l.message(it.message); {
		case err != nil:
			return err
		case m.expired():
		case s.waiting >= l.cfg.Limits.MaxQueuedMessages, lowered && !s.fitsLocked(m):
			l.dropped.Add(1)
		default:
			s.pushLocked(m, it.how)
		}
	}
	return nil
}

func (l *loader) replay(s *session, it storedItem) error {
	sub := s.subs[it.filter]
	if sub == nil {
		return errors.New("retained messages are owed to no subscription")
	}
	s.pushReplayLocked(&replay{sub: sub, cursor: l.cfg.Retained.Snapshot(topic.Prefix(sub.filter)), after: it.after, upTo: it.upTo})
	return nil
}

func (l *loader) message(number uint64) (*Message, error) {
	if m := l.messages[number]; m != nil {
		return m, nil
	}
	m, err := decodeMessage(l.cfg.Sessions.Get(keyOfMessage(number)), time.Now())
	if err == nil {
		l.messages[number] = m
	}
	return m, err
}
