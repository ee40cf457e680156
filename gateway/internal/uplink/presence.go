package uplink

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"example.com/rollcall/storage"
)

const (
	// maxTrail is how far, in time, the centre may trail and still be caught up.
	maxTrail = 5 * time.Second

	// Refused records are sent again after a pause that doubles.
	minRetry = 2 * time.Second
	maxRetry = 10 * time.Minute

	// maxExcept caps the owed topics that a checkpoint lists. With more, the
	// last checkpoint stands.
	maxExcept = 32

	// maxOwed caps the owed topics beyond one for each device. Past it, the
	// connection ends and the next starts from the checkpoint.
	maxOwed = 2 * maxStrays
)

var errOwed = errors.New("the centre has refused too many deletions")

// presence sends the table's changes in the order of their seq.
type presence struct {
	*link
	auditor

	cursor *storage.Cursor // nil while the table is withheld
	batch  []*storage.Entry
	buf    [64]*storage.Entry
	flying int    // of the cursor's entries
	seq    uint64 // the centre has answered all up to here
	taken  int    // answers so far

	// Owed are the topics where the centre may differ, whatever seq says.
	owed     map[string]struct{}
	due      []string // of owed, to be sent now
	retrying int      // of due, on their way
	retries  int      // rounds since nothing was owed
	retryAt  time.Time

	goal    uint64 // the table's head at goalSet
	goalSet time.Time
	level   bool // the last goal was reached in time
}

// progress is how far the centre has got.
type progress struct {
	seq      uint64
	owed     int
	caughtUp bool
}

func newPresence(l *link, in *inbox, found checkpoint) *presence {
	p := &presence{link: l, auditor: auditor{inbox: in}, owed: map[string]struct{}{}}
	if found.StoreID == l.cfg.StoreID && found.Seq <= l.memory.reach && !l.memory.cleared {
		p.seq, p.audited = found.Seq, found.Audited
		for _, topic := range found.Except {
			if l.topics.isRecord(topic) {
				p.oweNow(topic)
			}
		}
	}
	return p
}

func (p *presence) close() {
	if p.cursor != nil {
		p.cursor.Close()
	}
	p.abandonAudit()
}

// step does what is due, other than sending.
func (p *presence) step() {
	if p.cursor == nil {
		if p.cfg.Records.Withheld() {
			return
		}
		p.follow(p.seq)
		p.goal, p.goalSet = p.cfg.Records.Head(), time.Now()
	}
	if p.read(); len(p.batch) == 0 && p.flying == 0 {
		p.advance(p.cursor.Position())
	}
	if inTime := time.Since(p.goalSet) < maxTrail; p.seq >= p.goal {
		head := p.cfg.Records.Head()
		p.level, p.goal, p.goalSet = inTime || p.seq >= head, head, time.Now()
	} else if !inTime {
		p.level = false
	}
	if len(p.due)+p.retrying == 0 {
		p.retry()
	}
	p.stepAudit()
}

func (p *presence) advance(seq uint64) {
	p.seq = max(p.seq, seq)
	p.memory.reach = max(p.memory.reach, seq)
}

// follow opens the cursor after a seq, with as many of the later deletions as the
// table still has. If that is not all, only an audit can find the others.
func (p *presence) follow(after uint64) {
	horizon := p.cfg.Records.Horizon()
	if after < horizon {
		p.startOver()
	}
	p.cursor = p.cfg.Records.Follow(storage.Position{After: after, DeletedAfter: horizon}, p.wake.Notify)
	p.cursor.WatchAll(true)
}

func (p *presence) read() {
	for len(p.batch) == 0 {
		n, err := p.cursor.Next(p.buf[:], math.MaxUint64)
		if p.batch = p.buf[:n]; err == nil {
			return
		}
		p.cursor.Close()
		p.follow(p.cursor.Position())
	}
}

func (p *presence) next() *parcel {
	if p.cursor == nil {
		return nil
	}
	if p.read(); len(p.batch) == 0 {
		return p.nextOwed()
	}
	e := p.batch[0]
	p.batch = p.batch[1:]
	p.flying++
	m := p.message(p.topics.record(e.Key), e)
	return &parcel{message: m, answered: func(refusal error, doubtful bool) {
		p.flying--
		p.taken++
		p.advance(e.Seq)
		if p.settle(m.topic, refusal); refusal == nil && doubtful {
			p.oweNow(m.topic)
		}
	}}
}

// nextOwed sends an owed topic's current state, but only while the cursor is at
// the head: otherwise the cursor could follow it with an older one.
func (p *presence) nextOwed() *parcel {
	for ; len(p.due) > 0; p.due = p.due[1:] {
		topic := p.due[0]
		if _, still := p.owed[topic]; !still {
			continue
		}
		e := p.cfg.Records.Get(p.topics.key(topic))
		if p.cursor.Position() < p.cfg.Records.Head() {
			return nil // and the cursor wakes the session
		}
		p.due = p.due[1:]
		p.retrying++
		return &parcel{message: p.message(topic, e), answered: func(refusal error, _ bool) {
			p.retrying--
			p.settle(topic, refusal)
		}}
	}
	return nil
}

func (p *presence) message(topic string, e *storage.Entry) message {
	if e == nil || e.Value == "" {
		return message{topic: topic, retain: true}
	}
	return message{topic, p.cfg.Encode(e), true}
}

func (p *presence) settle(topic string, refusal error) {
	if refusal == nil {
		delete(p.owed, topic)
		return
	}
	p.owed[topic] = struct{}{}
	if devices, _ := p.cfg.Records.Size(); len(p.owed) > devices+maxOwed {
		p.end(errOwed)
	}
}

func (p *presence) oweNow(topic string) {
	if _, already := p.owed[topic]; !already {
		p.owed[topic] = struct{}{}
		p.due = append(p.due, topic)
	}
}

// retry needs nothing to be due or on its way, so that what is owed was refused.
func (p *presence) retry() {
	switch {
	case len(p.owed) == 0:
		p.retries, p.retryAt = 0, time.Time{}
	case p.retryAt.IsZero():
		p.retryAt = time.Now().Add(doubled(minRetry, p.retries, maxRetry))
	case time.Now().After(p.retryAt):
		p.due, p.retries, p.retryAt = slices.Collect(maps.Keys(p.owed)), p.retries+1, time.Time{}
	}
}

func (p *presence) progress() progress {
	return progress{p.seq, len(p.owed), p.level && len(p.owed) == 0 && (p.audited || p.forbidden)}
}

func (p *presence) checkpoint() (_ checkpoint, ok bool) {
	if p.cursor == nil || len(p.owed) > maxExcept {
		return checkpoint{}, false
	}
	return checkpoint{p.cfg.StoreID, p.seq, slices.Sorted(maps.Keys(p.owed)), p.audited}, true
}
