package broker

import "sync/atomic"

// minTransitBytes is the transitBudget however low MaxQueuedBytes is.
const minTransitBytes = 4 << 20

// A transitBudget counts the memory that sending takes beside the messages themselves: the bytes
// that wait for a socket, and the entries of messages that await an acknowledgement. That memory
// cannot be taken back. So once the budget is used up, every connection is sent less at a time.
type transitBudget struct {
	maxBytes  int64
	usedBytes atomic.Int64
}

// A pace is how much one connection is sent at a time.
type pace struct {
	window      int // window caps the messages that await the client's acknowledgement.
	batchBytes  int // batchBytes is the size at which a batch is full, and is written.
	readEntries int // readEntries caps the entries that a batch reads from a Source at once.

	// From minSharedBytes on, the properties and payload of a message are not copied for
	// each subscriber. That costs a write of their own.
	minSharedBytes int

	// maxUnwritten is how much may be queued behind a write before the client's own packets
	// are no longer read.
	maxUnwritten int
}

func fullPace() pace {
	return pace{window: maxWindow, batchBytes: batchBytes, readEntries: stepMessages, minSharedBytes: minSharedBytes, maxUnwritten: maxUnwritten}
}

// slowPace holds a stalled connection to a few KiB.
func slowPace() pace {
	return pace{window: 32, batchBytes: 2 << 10, readEntries: 4, minSharedBytes: 2 << 10, maxUnwritten: 1 << 10}
}

func (b *transitBudget) add(bytes int) {
	if bytes != 0 {
		b.usedBytes.Add(int64(bytes))
	}
}

func (b *transitBudget) exhausted() bool { return b.usedBytes.Load() >= b.maxBytes }

func (b *transitBudget) pace() pace {
	if b.exhausted() {
		return slowPace()
	}
	return fullPace()
}
