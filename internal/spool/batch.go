package spool

import (
	"sort"
	"time"
)

// A batch is messages in memory, by Number.
type batch struct {
	messages []timed
	bytes    int // the sum of their memory
}

type timed struct {
	Message
	put time.Time
}

// memory is roughly what a message costs while it waits.
func (m Message) memory() int { return 96 + len(m.Topic) + len(m.Payload) }

func (b *batch) add(m Message, put time.Time) {
	b.messages = append(b.messages, timed{m, put})
	b.bytes += m.memory()
}

func (b *batch) dropThrough(number uint64) {
	for len(b.messages) > 0 && b.messages[0].Number <= number {
		b.bytes -= b.messages[0].memory()
		b.messages[0] = timed{}
		b.messages = b.messages[1:]
	}
}

func (b *batch) after(number uint64) (Message, bool) {
	i := sort.Search(len(b.messages), func(i int) bool { return b.messages[i].Number > number })
	if i == len(b.messages) {
		return Message{}, false
	}
	return b.messages[i].Message, true
}
