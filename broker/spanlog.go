package broker

import (
	"context"
	"time"
)

const (
	// recordOverhead is roughly what a QueueLog adds to each record.
	recordOverhead = 8

	// minStoredBytes replaces a lower MaxStoredBytes.
	minStoredBytes = 64 << 10

	// maxSpanBytes caps the size at which a span is ended. Under a low MaxStoredBytes that is less.
	maxSpanBytes = 4 << 20

	// maxUnsyncedBytes is about how much the QueueLog has to hold in memory.
	maxUnsyncedBytes = 4 << 20

	// A Sync that takes syncTimeout counts as failed, though its write goes on.
	syncTimeout = 3 * time.Second
)

// A spanLog is the QueueLog as its one writer sees it: a row of spans, to the last of
// which it appends. No page refers to a message outside its own span, so the oldest span
// can be cleaned without looking at any other.
type spanLog struct {
	log      QueueLog
	maxBytes int64
	epoch    time.Time // epoch is when the broker started; see [Message.appendStored].

	ended     []span // ended has the spans before current, the oldest first.
	current   span
	discarded uint64 // The records up to discarded are gone.
	unsynced  int    // unsynced is the size of the records that no Sync has confirmed.
}

// A span is the records after one number, up to another.
type span struct {
	after, last uint64
	bytes       int64
	messages    int   // messages counts the messages that were appended for a session, and not as copies.
	carried     int64 // carried is the part of bytes that was copied from older spans.
}

func (l *spanLog) spanBytes() int64 { return min(l.maxBytes/32, maxSpanBytes) }

// total returns the sums of the spans' sizes.
func (l *spanLog) total() (bytes, carried int64) {
	bytes, carried = l.current.bytes, l.current.carried
	for _, s := range l.ended {
		bytes, carried = bytes+s.bytes, carried+s.carried
	}
	return bytes, carried
}

func (l *spanLog) append(record []byte) (number uint64) {
	number = l.log.Append(record)
	l.unsynced += len(record) + recordOverhead
	l.count(number, record)
	return number
}

// count notes a record that has just been appended, or was found at the start.
func (l *spanLog) count(number uint64, record []byte) {
	l.current.last = number
	l.current.bytes += int64(len(record)) + recordOverhead
	if len(record) > 0 && record[0] == spanRecord {
		l.ended, l.current = append(l.ended, l.current), span{after: number, last: number}
	}
}

// appendMessage returns the record of m, which it appends unless the current span has it.
func (l *spanLog) appendMessage(m *sharedMessage) (number uint64) {
	if m.record <= l.current.after {
		record := make([]byte, 0, m.size())
		l.current.messages++
		m.record = l.append(appendMessage(append(record, messageRecord), m.Message, l.epoch))
	}
	return m.record
}

func (l *spanLog) endSpanIfFull() {
	if l.current.bytes >= l.spanBytes() {
		l.append([]byte{spanRecord})
	}
}

func (l *spanLog) sync() error {
	if l.unsynced == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), syncTimeout)
	defer cancel()
	if err := l.log.Sync(ctx); err != nil {
		return err
	}
	l.unsynced = 0
	return nil
}

// discard lets go of the spans that end at or before a record.
func (l *spanLog) discard(through uint64) {
	for len(l.ended) > 0 && l.ended[0].last <= through {
		l.ended = dropFirst(l.ended)
	}
	if l.current.last <= through {
		l.current = span{after: through, last: through}
	}
	l.discarded = max(l.discarded, through)
	l.log.Discard(through)
}
