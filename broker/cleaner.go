package broker

import (
	"errors"
	"math"
	"slices"
)

// maxHeadroom caps the part of MaxStoredBytes that is kept free for the writes and the
// copies that come before the next span is discarded.
const maxHeadroom = 16 << 20

var errSyncFailed = errors.New("the queue log cannot be written")

// A cleaner frees the oldest span of the QueueLog. What a session still needs of that span
// is either carried, which is to say copied to the end of the log, or dropped.
//
// It is dropped only if the log is full. Copies may then take half of the log, and a
// session's messages are carried if its whole backlog would fit in what is left of that
// half. The shortest backlogs, up to an eighth of the log, are carried whatever is left.
// So long backlogs lose their oldest messages, and short ones stay. The journal's
// goroutine is the only one that uses the cleaner.
type cleaner struct {
	spans   *spanLog
	journal *journal

	// These fields describe the span that is being cleaned.
	full       bool
	allowance  int64             // allowance is how many more bytes may be carried, if full.
	shortBelow int64             // A backlog of fewer bytes than shortBelow is carried even without an allowance.
	copies     map[uint64]uint64 // copies maps the record of a message to that of its copy.
}

func (c *cleaner) headroom() int64 { return min(c.spans.maxBytes/4, maxHeadroom) }

// overfull reports whether half of the headroom is used up too.
func (c *cleaner) overfull() bool {
	bytes, _ := c.spans.total()
	return bytes > c.spans.maxBytes-c.headroom()/2
}

// step cleans a span if the log is full or mostly out of date, and reports whether it did.
// It cleans further spans while the log is overfull, which holds up new writes.
func (c *cleaner) step() (cleaned bool, err error) {
	for {
		bytes, carried := c.spans.total()
		// Copies alone are no reason to clean, or the cleaner could go round for ever.
		fresh, spanBytes := bytes-carried, c.spans.spanBytes()
		full := bytes > c.spans.maxBytes-c.headroom() && fresh > spanBytes
		outdated := fresh > 2*spanBytes+4*c.journal.neededBytes.Load()+carried
		if !full && !outdated {
			return cleaned, nil
		}
		c.spans.endSpanIfFull() // The log has more than a span's bytes, so now one has ended.
		if err := c.cleanOldest(full); err != nil || !c.overfull() {
			return err == nil, err
		}
		cleaned = true
	}
}

// keepPace is called in the middle of a large round. It ends the current span only once
// that is full of copies, or each further session would have its own copy of the messages
// that they share. A larger span of copies would take as much room again to clean.
func (c *cleaner) keepPace() {
	for n := len(c.spans.ended); n > 0 && c.overfull(); n-- {
		if err := c.cleanOldest(true); err != nil {
			return // The next step meets the same error.
		}
		if c.spans.current.carried >= c.spans.spanBytes() {
			c.spans.endSpanIfFull()
		}
	}
}

func (c *cleaner) cleanOldest(full bool) error {
	oldest := c.spans.ended[0]
	_, carried := c.spans.total()
	c.full, c.allowance, c.copies = full, c.spans.maxBytes/2-(carried-oldest.carried), map[uint64]uint64{}
	defer func() { c.copies = nil }()
	if full {
		c.shortBelow = c.shortBacklogLimit()
	}

	var carryErr error
	scanErr := c.spans.log.Scan(oldest.after, func(number uint64, record []byte) bool {
		if p := decodePage(record); p != nil && number <= oldest.last {
			carryErr = c.cleanPage(p)
		}
		return number < oldest.last && carryErr == nil
	})
	if err := errors.Join(scanErr, carryErr); err != nil {
		return err
	}
	for _, q := range c.journal.allQueues() {
		if err := c.cleanState(q, oldest.last); err != nil {
			return err
		}
	}
	c.spans.append(appendUints([]byte{cleanedRecord}, oldest.last))
	if !c.journal.sync() {
		return errSyncFailed
	}
	c.spans.discard(oldest.last)
	return nil
}

// shortBacklogLimit returns the size below which all backlogs together take an eighth of the
// log at most. Otherwise longer ones whose pages come first could use up the allowance.
func (c *cleaner) shortBacklogLimit() int64 {
	var sizes []int64
	for _, q := range c.journal.allQueues() {
		_, bytes := q.backlogExtent()
		sizes = append(sizes, bytes)
	}
	slices.Sort(sizes)
	room := c.spans.maxBytes / 8
	for _, size := range sizes {
		room -= size
		if room < 0 {
			return size
		}
	}
	return math.MaxInt64
}

func (c *cleaner) mayCarry(bytes int64) bool { return !c.full || bytes <= c.allowance }

func (c *cleaner) cleanPage(p *page) error {
	q := c.journal.queue(p.queue)
	if q == nil {
		return nil
	}
	head, backlogBytes := q.backlogExtent()
	if p.end.position <= head {
		return nil
	}
	if !c.mayCarry(backlogBytes) && backlogBytes >= c.shortBelow {
		q.dropThrough(p.end)
		return nil
	}
	p.messages = p.messages[max(head, p.first())-p.first():]
	for i := range p.messages {
		copied, err := c.copyMessage(p.messages[i].record, false)
		if err != nil {
			return err
		}
		p.messages[i].record = copied
	}
	c.carry(func() { q.rewritePage(c.spans, p) })
	return nil
}

// cleanState carries the state of q, and its messages in flight, past a record.
func (c *cleaner) cleanState(q *durableQueue, last uint64) error {
	for _, record := range q.inflightRecordsUpTo(last) {
		if _, err := c.copyMessage(record, true); err != nil {
			return err
		}
	}
	c.carry(func() { q.rewriteState(c.spans, last, c.copies) })
	return nil
}

// copyMessage returns the record of the copy. That is zero if the message is gone, or if
// it is optional and too large for the allowance.
func (c *cleaner) copyMessage(number uint64, optional bool) (copied uint64, err error) {
	if c.copies[number] != 0 {
		return c.copies[number], nil
	}
	if c.spans.unsynced >= maxUnsyncedBytes && !c.journal.sync() {
		return 0, errSyncFailed
	}
	record, err := c.spans.log.Read(number)
	if record != nil && (!optional || c.mayCarry(int64(len(record)))) {
		c.carry(func() { c.copies[number] = c.spans.append(record) })
	}
	return c.copies[number], err
}

// carry counts what write appends as copies.
func (c *cleaner) carry(write func()) {
	before := c.spans.current.bytes
	write()
	bytes := c.spans.current.bytes - before
	c.spans.current.carried += bytes
	c.allowance -= bytes
}
