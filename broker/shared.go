package broker

import (
	"sync"
	"sync/atomic"
	"time"
)

// A sharedMessage is a message that any number of outboxes hold. It is in memory once,
// and counts against the queueBudget once.
type sharedMessage struct {
	*Message
	holders atomic.Int32
	record  uint64  // record is the number of the message's latest copy in the QueueLog. Only the journal's goroutine uses it.
	lookup  *lookup // lookup is nil unless the message was read from a store.
}

// A lookup is the one reading of a message from a store, for all who share it.
type lookup struct {
	key  messageID
	once sync.Once
	err  error
}

// A messageID names a message in a store. Only one of its fields is set.
type messageID struct {
	retainedSeq uint64
	record      uint64 // record is a number in the QueueLog.
}

// A messageCache lets all who read a message from a store at about the same time share
// one copy. It has a message only while that has holders.
type messageCache struct {
	mu       sync.Mutex
	messages map[messageID]*sharedMessage
}

// get returns nil if read does. Otherwise the caller must go on to hold the message.
func (c *messageCache) get(key messageID, read func() (*Message, error)) (*sharedMessage, error) {
	m := c.entry(key)
	m.lookup.once.Do(func() { m.Message, m.lookup.err = read() })
	if m.Message == nil {
		c.forget(m)
		return nil, m.lookup.err
	}
	return m, nil
}

func (c *messageCache) entry(key messageID) *sharedMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.messages[key] == nil {
		c.messages[key] = &sharedMessage{lookup: &lookup{key: key}}
	}
	return c.messages[key]
}

func (c *messageCache) forget(m *sharedMessage) {
	if m.lookup == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.messages[m.lookup.key] == m {
		delete(c.messages, m.lookup.key)
	}
}

// A moment is a time on the monotonic clock, in a third of the memory of a time.Time.
type moment = time.Duration
