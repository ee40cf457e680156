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
	record  uint64 // record is where the journal last wrote it. Only the journal uses that.

	// These fields are set only if the message was read from a store.
	key     messageID
	reading sync.Once
	readErr error
}

// A messageID names a message in a store. The zero messageID names none.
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
	m.reading.Do(func() { m.Message, m.readErr = read() })
	if m.Message == nil {
		c.forget(m)
		return nil, m.readErr
	}
	return m, nil
}

func (c *messageCache) entry(key messageID) *sharedMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.messages[key] == nil {
		c.messages[key] = &sharedMessage{key: key}
	}
	return c.messages[key]
}

func (c *messageCache) forget(m *sharedMessage) {
	if m.key == (messageID{}) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.messages[m.key] == m {
		delete(c.messages, m.key)
	}
}

// A moment is a time on the monotonic clock, in a third of the memory of a time.Time.
type moment = time.Duration
