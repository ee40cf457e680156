package eventlog

import (
	"sort"
	"time"
)

// A batch holds events in memory, in the order of their numbers.
type batch struct {
	events []appended
	bytes  int // the sum of their memory
}

type appended struct {
	Event
	at time.Time
}

// memory is roughly what an event costs while it waits.
func (e Event) memory() int { return 96 + len(e.Data) }

func (b *batch) add(e Event, at time.Time) {
	b.events = append(b.events, appended{e, at})
	b.bytes += e.memory()
}

func (b *batch) dropThrough(number uint64) {
	for len(b.events) > 0 && b.events[0].Number <= number {
		b.bytes -= b.events[0].memory()
		b.events[0] = appended{}
		b.events = b.events[1:]
	}
}

func (b *batch) after(number uint64) (Event, bool) {
	i := sort.Search(len(b.events), func(i int) bool { return b.events[i].Number > number })
	if i == len(b.events) {
		return Event{}, false
	}
	return b.events[i].Event, true
}
