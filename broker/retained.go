package broker

import (
	"bytes"
	"iter"
	"sync"
	"time"

	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/topic"
)

// A sweep for expired retained messages reads them all, so there is a least time
// between two sweeps. It is shorter if a new message needs the room.
const (
	sweepInterval       = 10 * time.Minute
	urgentSweepInterval = time.Minute
)

// A retainedStore keeps the retained messages outside the Feed within their limits, and
// deletes those that have expired. If none has an expiry, it never sweeps.
type retainedStore struct {
	store  Store
	limits *Limits
	epoch  time.Time // epoch is when the broker started; see [Message.appendStored].

	// mu is held for every change of store. Reading needs no lock.
	mu          sync.Mutex
	firstExpiry time.Time // No message expires before firstExpiry, which is zero if none expires.
	lastSweep   time.Time // lastSweep does not count the sweep at the start.
	timers      *timers.Queue[*retainedStore]
	sweepTimer  timers.Timer[*retainedStore]
}

func newRetainedStore(store Store, limits *Limits) *retainedStore {
	r := &retainedStore{store: store, limits: limits, epoch: time.Now()}
	r.timers, r.sweepTimer.Owner = timers.New(timers.NewClock(0).Start(), &r.mu, (*retainedStore).sweepLocked), r
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deleteExpiredLocked()
	return r
}

func (r *retainedStore) all() iter.Seq[*Message] {
	return func(yield func(*Message) bool) {
		for e := range entries(r.store) {
			if m := r.decode(e); m != nil && !yield(m) {
				return
			}
		}
	}
}

// newReplay returns a replay of the messages that are retained now. Its cursor may also
// yield topics that the filter does not match.
func (r *retainedStore) newReplay(sub *subscription, scope topic.Set) *replay {
	return &replay{sub: sub, cursor: search(r.store, sub.filter, scope), upTo: r.store.Head()}
}

// decode returns nil if e has expired or cannot be read.
func (r *retainedStore) decode(e Entry) *Message {
	value := pack.NewReader(e.Value)
	m := readStored(&value, e.Topic, r.epoch)
	if value.Err() != nil || m.expired() {
		return nil
	}
	m.Retain = true
	return m
}

// retain makes m the retained message of its topic, and then calls route.
func (r *retainedStore) retain(m *Message, route func(*Message)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.retainLocked(m, route)
}

// amend retains the payload that change returns, unless that is the current one.
func (r *retainedStore) amend(topic string, change func(payload []byte) []byte, route func(*Message)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var current []byte
	if m := r.decode(Entry{Topic: topic, Value: r.store.Get(topic)}); m != nil {
		current = m.Payload
	}
	m := &Message{Topic: topic, Payload: change(current), QoS: 1, Retain: true}
	if bytes.Equal(m.Payload, current) {
		return nil
	}
	return r.retainLocked(m, route)
}

func (r *retainedStore) retainLocked(m *Message, route func(*Message)) error {
	err := r.putLocked(m)
	if err != nil && r.maySweepForRoomLocked() {
		r.sweepLocked()
		err = r.putLocked(m)
	}
	if err != nil {
		return err
	}
	r.planSweepLocked(m.expires)
	route(m)
	return nil
}

// putLocked stores m if the limits allow. An empty payload deletes.
func (r *retainedStore) putLocked(m *Message) error {
	old, value := r.store.Get(m.Topic), ""
	if len(m.Payload) > 0 {
		value = string(m.appendStored(nil, r.epoch))
	}
	if value == old {
		return nil // Devices repeat themselves, and every write wears the flash.
	}
	topics, size := r.store.Size()
	growth := len(value) - len(old)
	if old == "" {
		growth += len(m.Topic)
		if topics >= r.limits.MaxRetainedMessages {
			return &LimitError{"max_retained_messages", r.limits.MaxRetainedMessages}
		}
	}
	if growth > 0 && size+growth > r.limits.MaxRetainedBytes {
		return &LimitError{"max_retained_bytes", r.limits.MaxRetainedBytes}
	}
	r.store.Put(m.Topic, value)
	return nil
}

// maySweepForRoomLocked reports whether a sweep may help, and is allowed so soon.
func (r *retainedStore) maySweepForRoomLocked() bool {
	return !r.firstExpiry.IsZero() && time.Until(r.firstExpiry) <= 0 && time.Since(r.lastSweep) >= urgentSweepInterval
}

// planSweepLocked makes sure that a sweep follows a message's expiry, unless that is zero.
func (r *retainedStore) planSweepLocked(expires time.Time) {
	if expires.IsZero() || !r.firstExpiry.IsZero() && !expires.Before(r.firstExpiry) {
		return
	}
	r.firstExpiry = expires
	// The stored expiry is rounded down, so it has passed by then.
	r.timers.Set(&r.sweepTimer, r.timers.Now()+max(time.Until(expires), sweepInterval-time.Since(r.lastSweep)))
}

func (r *retainedStore) sweepLocked() {
	r.timers.Stop(&r.sweepTimer)
	r.firstExpiry, r.lastSweep = time.Time{}, time.Now()
	r.deleteExpiredLocked()
}

// deleteExpiredLocked also deletes what cannot be read, and plans the next sweep.
func (r *retainedStore) deleteExpiredLocked() {
	for e := range entries(r.store) {
		value := pack.NewReader(e.Value)
		m := readStoredHead(&value, r.epoch)
		if value.Err() != nil || m.expired() {
			r.store.Put(e.Topic, "")
		} else {
			r.planSweepLocked(m.expires)
		}
	}
}

// stopSweeping cancels the timer for good.
func (r *retainedStore) stopSweeping() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timers.Close()
}
