package uplink

import (
	"errors"
	"maps"
	"slices"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const (
	// maxTrail is how far, in time, the centre may trail and still be caught up.
	maxTrail = 5 * time.Second

	// Records that are refused, or lost twice, are sent again after a pause that doubles.
	minRetry = 2 * time.Second
	maxRetry = 10 * time.Minute

	// maxExcept caps the stale topics that a checkpoint lists. With more, the
	// last checkpoint stands.
	maxExcept = 32

	// maxStale caps the stale topics beyond one for each device. Past it, the
	// connection ends and the next starts from the checkpoint.
	maxStale = 2 * maxStrays
)

var errTooManyStale = errors.New("the centre has refused or lost too many deletions")

// presence sends the table's changes in the order of their seq.
type presence struct {
	*link
	verifier *verifier
	auditor  auditor

	cursor   *records.Cursor // nil while the table is withheld
	batch    []report.Change
	inFlight int    // counts the cursor's entries that have yet to be settled
	seq      uint64 // every change up to here has been read back, or its topic is stale
	settled  int    // counts the cursor's entries that have been settled

	// stale holds the topics on which the centre may differ from the table, whatever seq says.
	stale    map[string]struct{}
	due      []string // the stale topics that are to be sent now
	retrying int      // how many of those have yet to be settled
	retries  int      // the rounds of retries since a stale topic was last mended
	retryAt  time.Time

	goal      uint64 // the table's head at goalSet
	goalSet   time.Time
	keepingUp bool // is set if the last goal was reached in time
}

// progress is how far the centre has got.
type progress struct {
	seq      uint64
	stale    int
	caughtUp bool
}

func newPresence(l *link, v *verifier, found checkpoint) *presence {
	p := &presence{link: l, verifier: v, stale: map[string]struct{}{}}
	p.auditor = auditor{presence: p}
	if found.StoreID == l.cfg.StoreID && found.Seq <= l.carried.highestSent && !l.carried.cleared {
		p.seq, p.auditor.audited = found.Seq, found.Audited
		for _, topic := range found.Except {
			if l.topics.isRecord(topic) {
				p.resendNow(topic)
			}
		}
	}
	p.auditor.first = found.Seq == 0 && !p.auditor.audited && !l.carried.cleared && l.carried.audits.failures < maxFirstAudits
	return p
}

func (p *presence) close() {
	if p.cursor != nil {
		p.cursor.Close()
	}
	p.auditor.abandon()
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
	p.read()
	if len(p.batch) == 0 && p.inFlight == 0 {
		p.advance(p.cursor.Position())
	}
	if inTime := time.Since(p.goalSet) < maxTrail; p.seq >= p.goal {
		head := p.cfg.Records.Head()
		p.keepingUp, p.goal, p.goalSet = inTime || p.seq >= head, head, time.Now()
	} else if !inTime {
		p.keepingUp = false
	}
	if len(p.due)+p.retrying == 0 {
		p.retry()
	}
	p.auditor.step()
}

func (p *presence) advance(seq uint64) {
	p.seq = max(p.seq, seq)
	p.carried.highestSent = max(p.carried.highestSent, seq)
}

// follow opens the cursor after a seq, with as many of the later deletions as the
// table still has. If that is not all, only an audit can find the others.
func (p *presence) follow(after uint64) {
	horizon := p.cfg.Records.Horizon()
	if after < horizon {
		p.auditor.startOver()
	}
	p.cursor = p.cfg.Records.Follow(records.Position{After: after, DeletedAfter: horizon}, p.wake.Notify)
}

func (p *presence) read() {
	for len(p.batch) == 0 {
		changes, err := p.cursor.Next()
		p.batch = changes
		if err == nil {
			return
		}
		p.cursor.Close()
		p.follow(p.cursor.Position())
	}
}

func (p *presence) next() *delivery {
	if p.cursor == nil || !p.verifier.hasRoom() {
		return nil
	}
	p.read()
	if len(p.batch) == 0 {
		return p.nextStale()
	}
	change := p.batch[0]
	p.batch = p.batch[1:]
	p.inFlight++
	m, seq := recordMessage(p.topics.record(change.Device), change), change.Seq
	return p.verifier.track(m, func(o outcome) {
		p.inFlight--
		p.settled++
		p.advance(seq)
		p.noteOutcome(m.topic, o)
	})
}

// nextStale sends a stale topic's current state, but only while the cursor is at
// the head: otherwise the cursor could follow it with an older one.
func (p *presence) nextStale() *delivery {
	for ; len(p.due) > 0; p.due = p.due[1:] {
		topic := p.due[0]
		if _, still := p.stale[topic]; !still {
			continue
		}
		r, exists := p.cfg.Records.Get(p.topics.device(topic))
		if p.cursor.Position() < p.cfg.Records.Head() {
			return nil // the cursor will wake the session
		}
		p.due = p.due[1:]
		p.retrying++
		return p.verifier.track(recordMessage(topic, report.Change{Record: r, Forgotten: !exists}), func(o outcome) {
			p.retrying--
			p.noteOutcome(topic, o)
		})
	}
	return nil
}

// recheck reads back a current record that the centre has shown before.
func (p *presence) recheck(r wire.Record) {
	m := retained(p.topics.record(r.Device), r.AppendJSON(nil))
	p.verifier.recheck(m, func(o outcome) { p.noteOutcome(m.topic, o) })
}

func recordMessage(topic string, c report.Change) message {
	if c.Forgotten {
		return retained(topic, nil)
	}
	return retained(topic, c.AppendJSON(nil))
}

// noteOutcome marks a topic as current if the centre has stored its message, and otherwise as stale.
func (p *presence) noteOutcome(topic string, o outcome) {
	switch o {
	case stored:
		if _, mended := p.stale[topic]; mended {
			p.retries = 0
		}
		delete(p.stale, topic)
	case refused:
		p.stale[topic] = struct{}{}
	case lost:
		p.resendNow(topic)
	}
	if len(p.stale) > p.cfg.Records.Len()+maxStale {
		p.end(errTooManyStale)
	}
}

func (p *presence) resendNow(topic string) {
	if _, already := p.stale[topic]; !already {
		p.stale[topic] = struct{}{}
		p.due = append(p.due, topic)
	}
}

// retry makes the stale topics due again, after a pause. Call it only while none is due or in
// flight, so that all of them are ones that the centre has refused or lost.
func (p *presence) retry() {
	switch {
	case len(p.stale) == 0:
		p.retries, p.retryAt = 0, time.Time{}
	case p.retryAt.IsZero():
		p.retryAt = time.Now().Add(doubled(minRetry, p.retries, maxRetry))
	case time.Now().After(p.retryAt):
		p.due, p.retries, p.retryAt = slices.Collect(maps.Keys(p.stale)), p.retries+1, time.Time{}
	}
}

// pending reports whether any record waits for its turn to be sent.
func (p *presence) pending() bool { return p.cursor != nil && len(p.batch)+len(p.due) > 0 }

func (p *presence) progress() progress {
	return progress{p.seq, len(p.stale), p.keepingUp && len(p.stale) == 0 && p.auditor.audited}
}

func (p *presence) checkpoint() (_ checkpoint, ok bool) {
	if p.cursor == nil || len(p.stale) > maxExcept {
		return checkpoint{}, false
	}
	return checkpoint{p.cfg.StoreID, p.seq, slices.Sorted(maps.Keys(p.stale)), p.auditor.audited}, true
}
