package broker

import (
	"context"
	"math"
)

// A QueueLog keeps records on disk in the order in which they are appended. The broker
// puts there what waits for the sessions that outlive their connection. It holds the log
// within [Limits].MaxStoredBytes, but the log may also lose records of its own accord.
// Its methods must be safe for concurrent use.
type QueueLog interface {
	// Append adds records under rising numbers, and returns the last number. It keeps the
	// slices, and never waits for the disk. The records can be read at once.
	Append(records ...[]byte) (last uint64)

	// Sync returns nil once the records so far are on disk. It gives up when ctx ends.
	Sync(ctx context.Context) error

	// Read returns nil if the record is gone. An error means that it may be asked again.
	Read(number uint64) ([]byte, error)

	// Scan shows visit the records after a number, in order, until it returns false.
	Scan(after uint64, visit func(number uint64, record []byte) bool) error

	// Discard lets go of the records up to a number. After a crash the later ones
	// among them may be there again.
	Discard(through uint64)
}

// The first byte of a record gives its kind. A change to these formats is a change to the
// format of Config.Sessions, without which they cannot be read.
//
// A message is in the log once. Each session that waits for it has a page that refers to
// it, and each page refers to the session's previous page. A session can thus find its
// messages without an index in memory, and without reading those of others.
const (
	messageRecord = 'm' // The rest is as appendMessage writes it.
	pageRecord    = 'p' // The rest is a page.
	stateRecord   = 's' // The rest is a queueState, which replaces the queue's earlier ones.
	spanRecord    = 'e' // This ends a span, and has no rest.
	cleanedRecord = 'c' // The rest is the number up to which all records are out of date.
)

// maxPageMessages caps the messages of a page.
const maxPageMessages = 256

// A mark is a place in a backlog: so many messages, of so many bytes, have come before it.
type mark struct{ position, bytes uint64 }

// A page lists some consecutive messages of a backlog.
type page struct {
	queue    uint64 // queue is the id of the durableQueue.
	previous uint64 // previous is the record of the queue's page before this one, or zero.
	end      mark
	messages []pageEntry
}

type pageEntry struct {
	record   uint64
	delivery delivery
}

// first returns the position of the page's first message.
func (p *page) first() uint64 { return p.end.position - uint64(len(p.messages)) }

func (p *page) encode() []byte {
	b := appendUints([]byte{pageRecord}, p.queue, p.previous, p.end.position, p.end.bytes, uint64(len(p.messages)))
	for _, m := range p.messages {
		b = appendDelivery(appendUints(b, m.record), m.delivery)
	}
	return b
}

// openRecord returns a reader of the rest of a record, or nil if it is of another kind.
func openRecord(record []byte, kind byte) *valueReader {
	if len(record) == 0 || record[0] != kind {
		return nil
	}
	return newValueReader(string(record[1:]))
}

// decodePage returns nil unless record is a page.
func decodePage(record []byte) *page {
	r := openRecord(record, pageRecord)
	if r == nil {
		return nil
	}
	p := &page{queue: r.Uint(), previous: r.Uint(), end: mark{r.Uint(), r.Uint()}}
	r.list(min(maxPageMessages, p.end.position), func() {
		m := pageEntry{record: r.Uint(), delivery: readDelivery(r)}
		r.require(m.delivery.qos > 0)
		p.messages = append(p.messages, m)
	})
	if r.err() != nil || len(p.messages) == 0 {
		return nil
	}
	return p
}

// A queueState is how far a session has got with its backlog, and its exchanges that are
// under way in both directions.
type queueState struct {
	queue      uint64
	head, tail mark // A later page may take the tail further.
	nextNumber uint64
	unreleased []uint16
	inflight   []storedInflight // The message of each is the number of its record, or zero.
}

func (s *queueState) encode() []byte {
	b := appendUints([]byte{stateRecord}, s.queue, s.head.position, s.head.bytes, s.tail.position, s.tail.bytes, s.nextNumber)
	return appendInflight(appendPacketIDs(b, s.unreleased), s.inflight)
}

// decodeState returns nil unless record is a queueState.
func decodeState(record []byte) *queueState {
	r := openRecord(record, stateRecord)
	if r == nil {
		return nil
	}
	s := &queueState{queue: r.Uint(), head: mark{r.Uint(), r.Uint()}, tail: mark{r.Uint(), r.Uint()}, nextNumber: r.Uint()}
	s.unreleased = readPacketIDs(r, math.MaxUint16)
	s.inflight = readInflight(r, s.nextNumber)
	if r.err() != nil || s.head.position > s.tail.position {
		return nil
	}
	return s
}
