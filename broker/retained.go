package broker

import (
	"bytes"
	"iter"

	"example.com/rollcall/internal/pack"
)

// Retained yields the retained messages outside the Feed.
func (b *Broker) Retained() iter.Seq[*Message] {
	return func(yield func(*Message) bool) {
		for e := range entries(b.cfg.Retained) {
			if m := b.retainedMessage(e); m != nil && !yield(m) {
				return
			}
		}
	}
}

// Amend shows change the payload that is retained on a topic, which is empty if
// there is none. If it returns another, that is published and retained at QoS 1,
// with no client's in between. Change must not call the broker.
func (b *Broker) Amend(topic string, change func(payload []byte) []byte) error {
	if err := b.checkTopic(topic); err != nil {
		return err
	}
	b.routes.RLock()
	defer b.routes.RUnlock()
	b.retaining.Lock()
	defer b.retaining.Unlock()
	var current []byte
	if m := b.retainedMessage(Entry{Topic: topic, Value: b.cfg.Retained.Get(topic)}); m != nil {
		current = m.Payload
	}
	m := &Message{Topic: topic, Payload: change(current), QoS: 1, Retain: true}
	if bytes.Equal(m.Payload, current) {
		return nil
	}
	if err := b.retain(m); err != nil {
		return err
	}
	b.route(m, nil)
	b.observe(m)
	return nil
}

// retain makes m its topic's retained message. It needs b.retaining.
func (b *Broker) retain(m *Message) error {
	err := b.store(m)
	if err != nil && b.sweepForRoom() {
		err = b.store(m)
	}
	if err == nil {
		b.sweeper.expect(m.expires)
	}
	return err
}

func (b *Broker) store(m *Message) error {
	store, limits := b.cfg.Retained, b.cfg.Limits
	old, value := store.Get(m.Topic), ""
	if len(m.Payload) > 0 {
		value = string(m.appendStored(nil, b.epoch))
	}
	if value == old {
		return nil // devices repeat themselves, and flash wears
	}
	topics, bytes := store.Size()
	growth := len(value) - len(old)
	if old == "" {
		growth += len(m.Topic)
		if topics >= limits.MaxRetainedMessages {
			return &LimitError{"max_retained_messages", limits.MaxRetainedMessages}
		}
	}
	if growth > 0 && bytes+growth > limits.MaxRetainedBytes {
		return &LimitError{"max_retained_bytes", limits.MaxRetainedBytes}
	}
	store.Put(m.Topic, value)
	return nil
}

// retainedMessage returns nil if e has expired or cannot be read.
func (b *Broker) retainedMessage(e Entry) *Message {
	r := pack.NewReader(e.Value)
	m := readStored(&r, e.Topic, b.epoch)
	if m.Retain = true; r.Err() != nil || m.expired() {
		return nil
	}
	return m
}
