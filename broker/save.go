package broker

import (
	"sync/atomic"
	"time"
)

// A sessionWriter keeps the stored values of one session current.
type sessionWriter struct {
	session *session

	// changes counts the values that have been put, and synced those that are known to be on disk.
	changes, synced atomic.Uint64
}

// inherit takes over the stored values of an earlier session under the same client id.
func (w *sessionWriter) inherit(old *sessionWriter) {
	if old.dirty() {
		w.changes.Add(1)
	}
}

// dirty reports whether a value has changed, and may not be on disk.
func (w *sessionWriter) dirty() bool { return w.synced.Load() < w.changes.Load() }

func (w *sessionWriter) putTerms(t sessionTerms) { w.put(termsPrefix+w.session.id, t.encode()) }

func (w *sessionWriter) eraseTerms() { w.put(termsPrefix+w.session.id, "") }

func (w *sessionWriter) putSubscription(sub *subscription) {
	w.put(subscriptionKey(w.session.id, sub.fullFilter()), encodeSubscription(sub))
}

func (w *sessionWriter) eraseSubscription(filter string) {
	w.put(subscriptionKey(w.session.id, filter), "")
}

func (w *sessionWriter) putOutbox(o *storedOutbox) { w.put(outboxPrefix+w.session.id, o.encode()) }

// put writes a value only if it differs. Devices repeat themselves on every connection,
// and every write wears the flash.
func (w *sessionWriter) put(key, value string) {
	if w.session.deps.store.Get(key) != value {
		w.session.deps.store.Put(key, value)
		w.changes.Add(1)
	}
}

// sync returns once the session's values are on disk. If the disk fails, the client is
// served all the same, and the store reports what is wrong.
func (w *sessionWriter) sync() {
	// If two connections' calls cross, the lower count may be stored last. That costs
	// only a needless Sync.
	if changes := w.changes.Load(); w.dirty() && w.session.deps.store.Sync() == nil {
		w.synced.Store(changes)
	}
}

// A saver stores the sessions' outboxes when the broker is closed.
type saver struct {
	store  Store
	feed   Feed
	limits *Limits
}

// save stores a message only once, however many outboxes hold it.
func (w *saver) save(sessions []*session) {
	now, numbers := time.Now(), map[*Message]uint64{}
	numberOf := func(m *Message) uint64 {
		number, saved := numbers[m]
		if !saved {
			number = uint64(len(numbers))
			numbers[m] = number
			w.store.Put(messageKey(number), string(appendMessage(nil, m, now)))
		}
		return number
	}
	for _, s := range sessions {
		// An outbox is written after its messages, in case the power fails in between.
		o := s.save(numberOf)
		if o != nil {
			o.feedHead, o.maxQueuedBytes = w.feed.Head(), uint64(w.limits.MaxQueuedBytes)
			s.writer.putOutbox(o)
		}
	}
}

// saveOutbox puts what the log lacks of a suspended outbox into stored. It refers to each
// message by the number that numberOf gives it.
func saveOutbox(o *outbox, stored *storedOutbox, numberOf func(*Message) uint64) {
	stored.nextNumber, stored.backlogEnd = o.nextNumber, o.backlog.tail.position
	for _, f := range o.inflight {
		switch {
		case f.logged:
		case f.msg != nil:
			stored.inflight = append(stored.inflight, storedInflight{f.number, numberOf(f.msg.Message), f.delivery, false})
		case f.delivery.qos == 2:
			// Only its PUBREL is left to send, but the format wants a message.
			stored.inflight = append(stored.inflight, storedInflight{f.number, numberOf(&Message{Topic: "released"}), f.delivery, true})
		}
	}
	for _, item := range o.queue {
		if r := item.replay; r != nil {
			stored.queue = append(stored.queue, storedItem{filter: r.sub.filter, after: r.after, upTo: r.upTo, place: item.place})
		} else if !item.msg.expired() {
			stored.queue = append(stored.queue, storedItem{message: numberOf(item.msg.Message), delivery: item.delivery, place: item.place})
		}
	}
}
