package broker

import (
	"math"
	"time"

	"example.com/rollcall/internal/pack"
)

// sweepInterval is the least time between two searches for expired retained
// messages, each of which reads them all.
const sweepInterval = time.Minute

// retain makes m its topic's retained message. It needs b.retaining.
func (b *Broker) retain(m *Message) error {
	err := b.store(m)
	if err != nil && time.Since(b.swept) >= sweepInterval {
		b.sweep()
		return b.store(m)
	}
	return err
}

// sweep deletes the retained messages that nobody will be sent any more.
func (b *Broker) sweep() {
	b.swept = time.Now()
	all := b.cfg.Retained.Snapshot("", false)
	var entries [64]Entry
	for {
		n, err := all.Next(entries[:], math.MaxUint64)
		if n == 0 || err != nil {
			return
		}
		for _, e := range entries[:n] {
			if retainedMessage(e) == nil {
				b.cfg.Retained.Put(e.Topic, "")
			}
		}
	}
}

func (b *Broker) store(m *Message) error {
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
func retainedMessage(e Entry) *Message {
	r := pack.NewReader(e.Value)
	m := readStored(&r, e.Topic)
	if m.Retain = true; r.Err() != nil || m.expired() {
		return nil
	}
	return m
}
