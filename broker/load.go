package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// A loader restores the sessions from before a restart.
type loader struct {
	store    DurableStore
	feed     Feed
	sessions *sessionTable
	journal  *journal // journal is nil if there is no QueueLog.
	limits   *Limits
	log      *slog.Logger

	feedHorizon uint64
	logged      map[uint64]*recoveredQueue
	messages    map[uint64]*sharedMessage // messages lets the outboxes share what they shared before.
}

// A storedSession is the entries of one client id, of which only the terms are decoded.
type storedSession struct {
	id            string
	terms         sessionTerms
	termsErr      error
	subscriptions []Entry // The Topic of each is its full filter.
}

// A loadedSession is a stored session that has been decoded and checked as a whole.
type loadedSession struct {
	id          string
	terms       sessionTerms
	subs        []*subscription
	outbox      *storedOutbox             // outbox is nil after a crash, or if it is out of date.
	messages    map[uint64]*sharedMessage // messages has every message that outbox refers to.
	logged      *recoveredQueue           // logged is nil if the QueueLog has nothing of the session.
	feedHorizon uint64                    // The Feed has the deletions after the Seq feedHorizon.
}

// load restores the sessions, and takes their outboxes out of the store: once a message has
// been delivered, a crash must not bring it back.
func (l *loader) load() error {
	var sessions []storedSession
	keys, _ := l.store.Size()
	if keys > 0 {
		sessions = readSessions(l.store)
	}
	if err := l.readLog(sessions); err != nil {
		return fmt.Errorf("read the queued messages: %w", err)
	}
	if keys == 0 {
		return nil
	}
	l.feedHorizon, l.messages = l.feed.Horizon(), map[uint64]*sharedMessage{}
	synced, droppedMessages := l.store.Head(), 0
	sync := func() {
		if head := l.store.Head(); head != synced {
			_ = l.store.Sync() // The store goes on trying, and reports what is wrong.
			synced = head
		}
	}
	for _, stored := range sessions {
		dropped, err := l.restore(stored)
		if err != nil {
			l.log.Warn("dropped a stored session", "client", stored.id, "error", err)
		}
		droppedMessages += dropped
	}
	if droppedMessages > 0 {
		l.log.Warn("dropped stored messages: max_queued_messages or max_queued_bytes has been lowered", "messages", droppedMessages)
	}

	if l.journal != nil {
		// The messages go to the log before they leave the store, and their queues' ids go first.
		sync()
		l.journal.flush()
	}
	for e := range entries(l.store) {
		if id, _, ok := splitKey(e.Topic); !ok || !l.sessions.contains(id) {
			l.store.Put(e.Topic, "")
		}
	}
	sync()
	return nil
}

func (l *loader) readLog(sessions []storedSession) (err error) {
	if l.journal == nil {
		return nil
	}
	ids := map[uint64]bool{}
	for _, s := range sessions {
		ids[s.terms.queue] = s.terms.queue != 0
	}
	l.logged, err = l.journal.recover(ids)
	return err
}

// readSessions returns the sessions in the order in which their clients were last seen,
// the most recent first. If MaxSessions has been lowered, those are the ones that stay.
func readSessions(store Source) []storedSession {
	var all []storedSession
	subscriptions := map[string][]Entry{}
	for e := range entries(store) {
		switch id, filter, ok := splitKey(e.Topic); {
		case !ok:
		case filter != "":
			subscriptions[id] = append(subscriptions[id], Entry{Topic: filter, Value: e.Value})
		default:
			terms, err := decodeTerms(e.Value)
			all = append(all, storedSession{id: id, terms: terms, termsErr: err})
		}
	}
	for i := range all {
		all[i].subscriptions = subscriptions[all[i].id]
	}
	slices.SortStableFunc(all, func(x, y storedSession) int { return cmp.Compare(x.terms.away, y.terms.away) })
	return all
}

// restore restores all of a session or none of it. If some of its subscriptions were
// missing, its client would still be told that it need not make them again.
func (l *loader) restore(stored storedSession) (droppedMessages int, err error) {
	loaded := &loadedSession{id: stored.id, terms: stored.terms, messages: l.messages, feedHorizon: l.feedHorizon}
	loaded.logged = l.logged[stored.terms.queue]
	loaded.terms.expiry = min(loaded.terms.expiry, l.limits.SessionExpiry)
	switch {
	case stored.termsErr != nil:
		return 0, stored.termsErr
	case loaded.terms.away >= loaded.terms.expiry:
		return 0, nil
	case len(stored.subscriptions) > l.limits.MaxSubscriptions:
		return 0, &LimitError{"max_subscriptions", l.limits.MaxSubscriptions}
	}
	filters := make(map[string]bool, len(stored.subscriptions))
	for _, e := range stored.subscriptions {
		sub, err := decodeSubscription(e.Topic, e.Value, l.feed.Root())
		if err != nil {
			return 0, fmt.Errorf("subscription %q: %w", e.Topic, err)
		}
		loaded.subs, filters[e.Topic] = append(loaded.subs, sub), true
	}
	loaded.outbox, err = l.readOutbox(stored.id, filters)
	if err != nil {
		return 0, fmt.Errorf("queue: %w", err)
	}
	return l.sessions.restore(loaded)
}

// readOutbox returns the outbox of a session with these filters, or nil if it has none
// that is current. It adds the outbox's messages to l.messages.
func (l *loader) readOutbox(id string, filters map[string]bool) (*storedOutbox, error) {
	value := l.store.Get(outboxPrefix + id)
	if value == "" {
		return nil, nil
	}
	o, err := decodeOutbox(value)
	if err != nil {
		return nil, err
	}
	if o.feedHead < l.feedHorizon {
		// Only a restored backup or a salvage moves the horizon beyond the head of that
		// time. The outbox is then out of date, and so are the numbers in it.
		return nil, nil
	}
	for _, f := range o.inflight {
		if err := l.readMessage(f.message); err != nil {
			return nil, err
		}
	}
	for _, item := range o.queue {
		if !item.isReplay() {
			err = l.readMessage(item.message)
		} else if !filters[item.filter] {
			err = errors.New("a replay of retained messages has no subscription")
		}
		if err != nil {
			return nil, err
		}
	}
	return o, nil
}

func (l *loader) readMessage(number uint64) error {
	if l.messages[number] != nil {
		return nil
	}
	m, err := decodeMessage(l.store.Get(messageKey(number)), time.Now())
	if err != nil {
		return err
	}
	l.messages[number] = &sharedMessage{Message: m}
	return nil
}

// restoreOutbox is the reverse of saveOutbox, and returns how many messages no longer fit
// the limits. It follows the recovery from the log, which has some of stored too if the
// last start crashed after it had moved them there.
func restoreOutbox(o *outbox, stored *storedOutbox, messages map[uint64]*sharedMessage, reopen func(storedItem) *replay) (dropped int) {
	if len(o.inflight) == 0 {
		o.nextNumber = stored.nextNumber
		for _, f := range stored.inflight {
			restored := inflight{number: f.number, delivery: f.delivery, released: f.released}
			if !f.released {
				restored.msg = messages[f.message]
			}
			o.appendInflight(restored)
		}
	}
	o.toResend = len(o.inflight)

	// Whether a message's bytes fit depends on the order in which all sessions got
	// theirs, which is lost. So they are checked again only if the limit is lower.
	lowered := uint64(o.budget.limits.MaxQueuedBytes) < stored.maxQueuedBytes
	position := stored.backlogEnd
	for _, saved := range stored.queue {
		switch item := (queueItem{msg: messages[saved.message], delivery: saved.delivery, place: saved.place}); {
		case saved.isReplay():
			o.pushReplay(reopen(saved))
			o.queue[len(o.queue)-1].place = saved.place
		case item.forLog() && position < o.backlog.tail.position:
			position++
		case item.msg.expired():
		case o.atMessageLimit(), lowered && !o.hasRoomFor(item):
			dropped++
		default:
			o.pushMessage(item)
		}
	}
	return dropped
}
