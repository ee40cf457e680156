package broker

import (
	"fmt"

	"example.com/rollcall/internal/pack"
)

// retain makes m its topic's retained message. It needs b.retaining.
func (b *Broker) retain(m *Message) error {
	store, limits := b.cfg.Retained, b.cfg.Limits
	old, value := store.Get(m.Topic), ""
	if len(m.Payload) > 0 {
		value = string(m.appendStored(nil))
	}
	if value == old {
		return nil // devices repeat themselves, and flash wears
	}
	topics, bytes := store.Size()
	growth := len(value) - len(old)
	if old == "" {
		growth += len(m.Topic)
		if topics >= limits.MaxRetainedMessages {
			return fmt.Errorf("%w: max_retained_messages (%d) is reached", ErrQuota, limits.MaxRetainedMessages)
		}
	}
	if growth > 0 && bytes+growth > limits.MaxRetainedBytes {
		return fmt.Errorf("%w: max_retained_bytes (%d) is reached", ErrQuota, limits.MaxRetainedBytes)
	}
	store.Put(m.Topic, value)
	return nil
}

// retainedMessage returns nil if e has expired or cannot be read.
func retainedMessage(e Entry) *Message {
	r := pack.NewReader(e.Value)
	m := readStored(&r, e.Topic)
	if m.Retain = true; r.Err() != nil || m.expired() {
		return nil
	}
	return m
}
