package broker

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/rollcall/broker/internal/codec"
)

// A session's subscriptions may take averageSubscriptionSize bytes of memory for each
// of MaxSubscriptions, or for each of minSizedSubscriptions if that is more.
const (
	averageSubscriptionSize = 2 << 10
	minSizedSubscriptions   = 512
)

// A session is what MQTT keeps for a client id, perhaps across connections: its
// subscriptions, and the messages that are on their way. The sessionTable decides
// how long it lasts.
type session struct {
	deps   *sessionDeps
	id     string
	user   string // The table's lock guards user.
	number uint64 // number is unique, and lets the router sort subscriptions by session.
	writer sessionWriter

	// peer belongs to the latest connection. It is nil if that was before a restart.
	peer atomic.Pointer[Peer]

	// durable is nil unless the session is persistent and there is a QueueLog.
	durable *durableQueue

	mu         sync.Mutex
	consumer   consumer                 // consumer is nil until the CONNACK, and between connections.
	subs       map[string]*subscription // subs is keyed by fullFilter, and changes only inside editSubscriptions.
	subBytes   int                      // subBytes is the sum of the sizes in subs.
	outbox     outbox
	unreleased unreleasedIDs
	scope      readScope
	feed       *feedReader // feed is nil until a subscription matches a topic of the Feed.
	listed     bool        // listed is set while the session is among the budget's holders.
	broken     bool        // broken is set if the client may have missed a message that cannot be sent again.
}

// newSession gives a persistent session the durableQueue with queueID, or a new one if that is zero.
func newSession(deps *sessionDeps, id, user string, number uint64, persistent bool, queueID uint64) *session {
	s := &session{
		deps: deps, id: id, user: user, number: number,
		outbox: outbox{budget: deps.budget, resumable: persistent},
	}
	s.writer.session = s
	if persistent && deps.journal != nil {
		s.durable, s.outbox.spills = newDurableQueue(s, deps.journal, queueID), true
	}
	return s
}

func (s *session) feedRoot() string { return s.deps.feed.Root() }

// isProtectedFrom reports whether the session belongs to a user other than this one.
// A session from before a restart is not protected, since its user may be gone.
func (s *session) isProtectedFrom(user string) bool {
	return s.user != "" && s.user != user && s.peer.Load() != nil
}

// mayRead allows everything while the Peer is unknown. Each message is checked again
// before it is sent.
func (s *session) mayRead(topic string) bool {
	peer := s.peer.Load()
	return peer == nil || (*peer).MayRead(topic)
}

func (s *session) connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.consumer != nil
}

// delivering reports whether the client has yet to be sent a message, or to acknowledge one.
func (s *session) delivering() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outbox.awaitsAck() || s.consumer != nil && s.consumer.busy()
}

func (s *session) feedLag(head uint64) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.feed.lag(head)
}

// attach starts delivery to a connection.
func (s *session) attach(c consumer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.consumer = c
	s.scope = readScope{peer: *s.peer.Load()}
	if s.feed != nil {
		s.feed.resume(c.wake)
	}
	if s.durable != nil {
		s.outbox.backlog.startReading()
	}
	if !s.outbox.empty() || s.feed.subscribed() {
		c.wake()
	}
}

// detach keeps what has not been delivered for the next connection, and reports
// whether that is all that the client is missing.
func (s *session) detach() (resumable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.consumer, s.scope = nil, readScope{}
	s.feed.suspend(s.outbox.suspend(), maps.Values(s.subs))
	s.outbox.countTransit()
	replayCutShort := s.outbox.removeFeedReplays()
	if replayCutShort {
		s.feed.rewind()
	}
	return !s.broken
}

// discard takes a session that has no connection out of the index, and frees its outbox.
func (s *session) discard() {
	s.editSubscriptions(func() {
		for _, sub := range s.subs {
			s.deps.index.removeLocked(sub)
		}
		s.outbox.discard()
		s.unlistLocked()
		s.durable.endLocked()
	})
}

// enqueue adds a message to the outbox, or drops it if it does not fit.
func (s *session) enqueue(item queueItem) {
	firstDrop := s.offer(item)
	if firstDrop {
		s.deps.log.Warn("dropping messages: a subscriber's queue is full", "client", s.id)
	}
}

func (s *session) offer(item queueItem) (firstDrop bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.consumer == nil && item.delivery.qos == 0 {
		return false // MQTT keeps no QoS 0 message for a client that is away.
	}
	queued := s.outbox.offer(item)
	if !queued {
		s.deps.counters.dropped.Add(1)
		return s.outbox.noteDrop()
	}
	s.updateLocked()
	if s.consumer != nil {
		s.consumer.wake()
	}
	return false
}

// updateLocked must be called after every change of the outbox or of the unreleased ids.
func (s *session) updateLocked() {
	s.durable.updateLocked()
	s.outbox.countTransit()
	if !s.listed && s.outbox.heldBytes() > 0 {
		s.listed = true
		s.deps.budget.addHolder(s)
	}
}

func (s *session) unlistLocked() {
	if s.listed {
		s.listed = false
		s.deps.budget.removeHolder(s)
	}
}

func (s *session) usage() usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := s.outbox.usage()
	u.holder, u.parked = s, s.consumer == nil && s.durable == nil
	if u.bytes == 0 {
		s.unlistLocked()
	}
	return u
}

// shed drops messages until at most maxBytes are held. Part of a packet cannot be taken
// back, so if the one that is being written is too much, the connection has to end.
func (s *session) shed(maxBytes int) {
	s.mu.Lock()
	dropped := s.outbox.shed(maxBytes)
	firstDrop := dropped > 0 && s.outbox.noteDrop()
	var stalled consumer
	if s.outbox.heldBytes() > maxBytes {
		stalled = s.consumer
		s.outbox.finishWrite()
	}
	s.mu.Unlock()

	s.deps.counters.dropped.Add(uint64(dropped))
	if firstDrop {
		s.deps.log.Warn("dropping a subscriber's messages: max_queued_bytes is used up", "client", s.id)
	}
	if stalled != nil {
		stalled.evict(fmt.Errorf("%w, and the client is slow to read a large message", &LimitError{"max_queued_bytes", s.deps.limits.MaxQueuedBytes}))
	}
}

// finishWrite releases the large message of a batch, once the socket has been given its payload.
func (s *session) finishWrite() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outbox.finishWrite()
}

// fetch reads from the QueueLog what the next batch needs. After an error it may be called again.
func (s *session) fetch(window int) error {
	if s.durable == nil || !s.awaitsFetch(window) {
		return nil
	}
	return fetcher{s.durable, window}.fetch()
}

func (s *session) awaitsFetch(window int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outbox.awaitsFetch(window)
}

// nextBatch encodes the next messages, and reports whether more may be ready. It calls
// queue under the session's lock, which keeps the packets in order with any SUBACK.
func (s *session) nextBatch(encoder codec.Encoder, pace pace, queue func([]byte, codec.Tail)) (more, shared bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.consumer.paused() {
		return false, false, nil
	}
	b := batches.Get().(*batch)
	b.outbox, b.feed, b.retained = &s.outbox, s.feed, s.deps.retained
	b.peer, b.encoder, b.pace = *s.peer.Load(), encoder, pace

	// A panic would lose what the batch has read, so the session counts as broken meanwhile.
	wasBroken := s.broken
	s.broken = true
	more, err = b.fill()
	s.broken = wasBroken || err != nil

	if len(b.packets) > 0 {
		queue(b.packets, b.tail)
		s.deps.counters.sent.Add(b.sent)
	}
	if b.dropped > 0 {
		s.deps.counters.dropped.Add(b.dropped)
	}
	b.recycle()
	s.updateLocked()
	return more || s.outbox.awaitsFetch(pace.window), s.outbox.writing != nil, err
}

// awaitedAck returns the next acknowledgement that a message needs, if it is in flight.
func (s *session) awaitedAck(packetID uint16) (_ codec.Type, inFlight bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch i := s.outbox.indexOf(packetID); {
	case i < 0:
		return 0, false
	case s.outbox.inflight[i].delivery.qos == 1:
		return codec.TypePuback, true
	case s.outbox.inflight[i].released:
		return codec.TypePubcomp, true
	}
	return codec.TypePubrec, true
}

// markReleased records the client's PUBREC for a message, and reports whether the caller
// is to answer it. Otherwise the sender does.
func (s *session) markReleased(packetID uint16) (answer bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.updateLocked()
	return s.outbox.markReleased(packetID)
}

// checkReceived reports whether the client repeats a QoS 2 message that it has not released,
// and whether it has used up its Receive Maximum.
func (s *session) checkReceived(p *codec.Publish) (repeated, full bool) {
	if p.QoS == 0 {
		return false, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return p.QoS == 2 && s.unreleased.repeats(p.PacketID, p.Dup), s.unreleased.full()
}

// awaitRelease records a QoS 2 message that the client published at some moment.
func (s *session) awaitRelease(packetID uint16, since moment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseLocked(packetID)
	s.unreleased.put(packetID, unreleasedID{since: since})
	s.updateLocked()
}

// release records the client's PUBREL, and reports whether a message awaited it.
func (s *session) release(packetID uint16) (known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.updateLocked()
	return s.releaseLocked(packetID)
}

func (s *session) releaseLocked(packetID uint16) (known bool) {
	id, known := s.unreleased.remove(packetID)
	s.outbox.stale = s.outbox.stale || id.logged
	return known
}

// acknowledge records the client's last answer to a message.
func (s *session) acknowledge(packetID uint16) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wasInflight := s.outbox.complete(packetID)
	if wasInflight {
		s.consumer.noteAcknowledgement()
		s.updateLocked()
	}
}

// resendFeed follows a change of the client's rights. It has the Feed's current values sent again.
func (s *session) resendFeed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.consumer == nil {
		s.feed.rewind()
		return
	}
	s.scope = readScope{peer: *s.peer.Load()}
	s.feed.rescope()
	s.outbox.removeFeedReplays()
	for _, sub := range s.subs {
		if sub.retainHandling != codec.SendNoRetained {
			s.replayFeedLocked(sub)
		}
	}
	s.consumer.wake()
}

func (s *session) replayFeedLocked(sub *subscription) {
	if r := s.feed.newReplay(sub); r != nil {
		s.outbox.pushReplay(r)
	}
}

// filters returns the full filter of each subscription.
func (s *session) filters() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.subs))
}

// eraseUnusedFilters erases the stored subscriptions to those of filters that the
// session does not have.
func (s *session) eraseUnusedFilters(filters []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, filter := range filters {
		if s.subs[filter] == nil {
			s.writer.eraseSubscription(filter)
		}
	}
}

// editSubscriptions calls edit with both the index and the session locked, as
// subscribeLocked and unsubscribeLocked need.
func (s *session) editSubscriptions(edit func()) {
	s.deps.index.edit(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		edit()
	})
}

// subscribeLocked adds sub, in place of any subscription to the same filter. It fails
// only with a LimitError.
func (s *session) subscribeLocked(sub *subscription, persistent bool) error {
	old := s.subs[sub.fullFilter()]
	switch limit := s.deps.limits.MaxSubscriptions; {
	case old != nil:
	case len(s.subs) >= limit:
		return &LimitError{"max_subscriptions", limit}
	case (s.subBytes+sub.size())/averageSubscriptionSize >= max(limit, minSizedSubscriptions):
		return fmt.Errorf("%w, by the length of the filters", &LimitError{"max_subscriptions", limit})
	}
	wantsReplay := sub.retainHandling == codec.SendRetained || sub.retainHandling == codec.SendRetainedIfNew && old == nil
	s.addLocked(sub)
	if old != nil {
		// If the old subscription's replay has not ended, the client is still due one.
		wantsReplay = wantsReplay || old.queuedReplays > 0
		sub.feedAfter = old.feedAfter
		s.removeLocked(old)
	}
	if wantsReplay {
		// Messages that are published from now on wait behind the replays.
		s.replayFeedLocked(sub)
		s.outbox.pushReplay(s.deps.retained.newReplay(sub, s.scope.set()))
	}
	if persistent {
		s.writer.putSubscription(sub)
	}
	return nil
}

func (s *session) unsubscribeLocked(filter string) (existed bool) {
	sub := s.subs[filter]
	if sub != nil {
		delete(s.subs, filter)
		s.removeLocked(sub)
	}
	s.writer.eraseSubscription(filter) // It may be stored for a session that this one replaced.
	return sub != nil
}

func (s *session) addLocked(sub *subscription) {
	if s.subs == nil {
		s.subs = map[string]*subscription{}
	}
	sub.session = s
	s.subs[sub.fullFilter()] = sub
	s.subBytes += sub.size()
	s.deps.index.addLocked(sub)
	if _, matches := sub.feedTopic(s.feedRoot()); !matches {
		return
	}
	if s.feed == nil {
		s.feed = &feedReader{source: s.deps.feed, scope: &s.scope}
		if s.consumer != nil {
			s.feed.resume(s.consumer.wake)
		}
	}
	s.feed.add(sub)
}

// removeLocked undoes addLocked for a subscription that is no longer in subs.
func (s *session) removeLocked(sub *subscription) {
	s.subBytes -= sub.size()
	s.deps.index.removeLocked(sub)
	s.feed.remove(sub)
	if sub.queuedReplays > 0 {
		s.outbox.removeReplays(func(r *replay) bool { return r.sub == sub })
	}
}

// save returns what is under way for a session without a connection, or nil if
// nothing is. It refers to each message by the number that numberOf gives it.
func (s *session) save(numberOf func(*Message) uint64) *storedOutbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Detaching has turned the Feed's replays and unacknowledged messages into this position.
	stored := &storedOutbox{unreleased: s.unreleased.sorted(false)}
	if s.feed != nil {
		stored.after, stored.deletedAfter = s.feed.after, s.feed.deletedAfter
	}
	saveOutbox(&s.outbox, stored, numberOf)
	if len(stored.unreleased)+len(stored.inflight)+len(stored.queue) == 0 && !s.feed.subscribed() {
		return nil
	}
	return stored
}

// restore fills a new session from the store, and returns how many of its messages no
// longer fit the limits.
func (s *session) restore(loaded *loadedSession) (dropped int) {
	s.editSubscriptions(func() {
		for _, sub := range loaded.subs {
			feedAfter := sub.feedAfter
			s.addLocked(sub)
			sub.feedAfter = feedAfter
		}
		stored := loaded.outbox
		if stored == nil {
			// The client may have missed anything. It may also be waiting for the PUBREL of
			// any packet id, and of the first ones most likely, so the ids start at random.
			stored = &storedOutbox{deletedAfter: loaded.feedHorizon, nextNumber: rand.Uint64N(math.MaxUint16)}
		}
		if s.feed != nil {
			s.feed.after, s.feed.deletedAfter = stored.after, stored.deletedAfter
		}
		if loaded.logged != nil {
			s.durable.recoverLocked(loaded.logged)
		}
		for _, id := range stored.unreleased {
			s.releaseLocked(id)
			s.unreleased.put(id, unreleasedID{})
		}
		dropped = restoreOutbox(&s.outbox, stored, loaded.messages, func(item storedItem) *replay {
			r := s.deps.retained.newReplay(s.subs[item.filter], s.scope.set())
			r.after, r.upTo = item.after, item.upTo
			return r
		})
		s.updateLocked()
	})
	s.deps.counters.dropped.Add(uint64(dropped))
	return dropped
}
