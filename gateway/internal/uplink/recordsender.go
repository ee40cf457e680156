package uplink

import (
	"errors"
	"maps"
	"slices"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/backoff"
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

// A recordSender sends the table's changes in the order of their seq.
type recordSender struct {
	*connection
	verifier *verifier
	auditor  auditor

	cursor   *records.Cursor // cursor is nil while the table is withheld.
	batch    []report.Change
	inFlight int    // inFlight counts the cursor's changes that were sent and have no outcome yet.
	seq      uint64 // Every change up to seq has been read back, or its topic is stale.
	settled  int    // settled counts the cursor's changes that have an outcome.

	// stale holds the topics on which the centre may differ from the table, whatever seq says.
	stale    map[string]struct{}
	due      []string // due lists the stale topics that are to be sent now.
	retrying int      // retrying counts the stale topics that were sent and have no outcome yet.
	retries  int      // retries counts the rounds since a stale topic was last stored.
	retryAt  time.Time

	goal      uint64 // goal was the table's head at the time goalSet.
	goalSet   time.Time
	keepingUp bool // keepingUp is set if seq reached the last goal within maxTrail.
}

// progress is how far the centre has got.
type progress struct {
	seq      uint64
	stale    int
	caughtUp bool
	asOf     time.Time // asOf is when seq last reached its goal.
}

func newRecordSender(c *connection, v *verifier, found checkpoint) *recordSender {
	s := &recordSender{connection: c, verifier: v, stale: map[string]struct{}{}}
	s.auditor = auditor{recordSender: s}
	if found.StoreID == c.cfg.StoreID && found.Seq <= c.carried.highestSent && !c.carried.cleared {
		s.seq, s.auditor.audited = found.Seq, found.Audited
		for _, topic := range found.Except {
			if c.topics.isRecord(topic) {
				s.resendNow(topic)
			}
		}
	}
	s.auditor.first = found.Seq == 0 && !s.auditor.audited && !c.carried.cleared && c.carried.audits.failures < maxFirstAudits
	return s
}

func (s *recordSender) close() {
	if s.cursor != nil {
		s.cursor.Close()
	}
	s.auditor.abandon()
}

// step does what is due, other than sending.
func (s *recordSender) step() {
	if s.cursor == nil {
		if s.cfg.Records.Withheld() {
			return
		}
		s.follow(s.seq)
		s.goal, s.goalSet = s.cfg.Records.Head(), time.Now()
	}
	s.read()
	if len(s.batch) == 0 && s.inFlight == 0 {
		s.advance(s.cursor.Position())
	}
	if inTime := time.Since(s.goalSet) < maxTrail; s.seq >= s.goal {
		head := s.cfg.Records.Head()
		s.keepingUp, s.goal, s.goalSet = inTime || s.seq >= head, head, time.Now()
	} else if !inTime {
		s.keepingUp = false
	}
	if len(s.due)+s.retrying == 0 {
		s.retry()
	}
	s.auditor.step()
}

func (s *recordSender) advance(seq uint64) {
	s.seq = max(s.seq, seq)
	s.carried.highestSent = max(s.carried.highestSent, seq)
}

// follow opens the cursor after a seq, with as many of the later deletions as the
// table still has. If that is not all, only an audit can find the others.
func (s *recordSender) follow(after uint64) {
	horizon := s.cfg.Records.Horizon()
	if after < horizon {
		s.auditor.startOver()
	}
	s.cursor = s.cfg.Records.Follow(records.Position{After: after, DeletedAfter: horizon}, s.wake.Notify)
}

func (s *recordSender) read() {
	for len(s.batch) == 0 {
		changes, err := s.cursor.Next()
		s.batch = changes
		if err == nil {
			return
		}
		s.cursor.Close()
		s.follow(s.cursor.Position())
	}
}

func (s *recordSender) next() *delivery {
	if s.cursor == nil || !s.verifier.hasRoom() {
		return nil
	}
	s.read()
	if len(s.batch) == 0 {
		return s.nextStale()
	}
	change := s.batch[0]
	s.batch = s.batch[1:]
	s.inFlight++
	m, seq := recordMessage(s.topics.record(change.Device), change), change.Seq
	return s.verifier.track(m, func(o outcome) {
		s.inFlight--
		s.settled++
		s.advance(seq)
		s.noteOutcome(m.Topic, o)
	})
}

// nextStale sends a stale topic's current state, but only while the cursor is at
// the head: otherwise the cursor could follow it with an older one.
func (s *recordSender) nextStale() *delivery {
	for ; len(s.due) > 0; s.due = s.due[1:] {
		topic := s.due[0]
		if _, still := s.stale[topic]; !still {
			continue
		}
		r, exists := s.cfg.Records.Get(s.topics.device(topic))
		if s.cursor.Position() < s.cfg.Records.Head() {
			return nil // The cursor will wake the session.
		}
		s.due = s.due[1:]
		s.retrying++
		return s.verifier.track(recordMessage(topic, report.Change{Record: r, Forgotten: !exists}), func(o outcome) {
			s.retrying--
			s.noteOutcome(topic, o)
		})
	}
	return nil
}

// recheck reads back a current record that the centre has shown before.
func (s *recordSender) recheck(r wire.Record) {
	m := retained(s.topics.record(r.Device), r.AppendJSON(nil))
	s.verifier.recheck(m, func(o outcome) { s.noteOutcome(m.Topic, o) })
}

func recordMessage(topic string, c report.Change) message {
	if c.Forgotten {
		return retained(topic, nil)
	}
	return retained(topic, c.AppendJSON(nil))
}

// noteOutcome marks a topic as current if the centre has stored its message, and otherwise as stale.
func (s *recordSender) noteOutcome(topic string, o outcome) {
	switch o {
	case stored:
		if _, mended := s.stale[topic]; mended {
			s.retries = 0
		}
		delete(s.stale, topic)
	case refused:
		s.stale[topic] = struct{}{}
	case lost:
		s.resendNow(topic)
	}
	if len(s.stale) > s.cfg.Records.Len()+maxStale {
		s.end(errTooManyStale)
	}
}

func (s *recordSender) resendNow(topic string) {
	if _, already := s.stale[topic]; !already {
		s.stale[topic] = struct{}{}
		s.due = append(s.due, topic)
	}
}

// retry makes the stale topics due again, after a pause. Call it only while none is due or in
// flight, so that all of them are ones that the centre has refused or lost.
func (s *recordSender) retry() {
	switch {
	case len(s.stale) == 0:
		s.retries, s.retryAt = 0, time.Time{}
	case s.retryAt.IsZero():
		s.retryAt = time.Now().Add(backoff.Doubled(minRetry, s.retries, maxRetry))
	case time.Now().After(s.retryAt):
		s.due, s.retries, s.retryAt = slices.Collect(maps.Keys(s.stale)), s.retries+1, time.Time{}
	}
}

// pending reports whether any record waits for its turn to be sent.
func (s *recordSender) pending() bool { return s.cursor != nil && len(s.batch)+len(s.due) > 0 }

func (s *recordSender) progress() progress {
	return progress{s.seq, len(s.stale), s.keepingUp && len(s.stale) == 0 && s.auditor.audited, s.goalSet}
}

func (s *recordSender) checkpoint() (_ checkpoint, ok bool) {
	if s.cursor == nil || len(s.stale) > maxExcept {
		return checkpoint{}, false
	}
	return checkpoint{s.cfg.StoreID, s.seq, slices.Sorted(maps.Keys(s.stale)), s.auditor.audited}, true
}
