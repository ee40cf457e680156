package broker

import (
	"time"
)

// absenceStep is how often the time that clients have been away is stored, so
// that sessions also expire on a machine that is only ever switched off.
const absenceStep = time.Hour

// sessionDueLocked does what a session's timer was set for.
func (b *Broker) sessionDueLocked(s *session) {
	switch away := b.timers.Now() - s.vacated; {
	case s.holder != nil:
		b.pruneLocked(s)
	case away >= s.expiry:
		if s.expiry == b.cfg.Limits.SessionExpiry {
			b.refusals.add("session_expiry")
		}
		b.discardLocked(s)
	default:
		if b.publishWillLocked(s); away >= absenceStep {
			b.saveLocked(s, away)
		}
		b.awaitExpiryLocked(s)
	}
}

// awaitExpiryLocked has all sessions take their steps together, in one commit.
func (b *Broker) awaitExpiryLocked(s *session) {
	now := b.timers.Now()
	step := now.Truncate(absenceStep) + absenceStep
	b.timers.Set(&s.timer, now+min(step-now, s.expiry-(now-s.vacated)))
}

// discardLocked ends a session that has no connection.
func (b *Broker) discardLocked(s *session) {
	if delete(b.sessions, s.id); s.kept {
		b.eraseLocked(s)
	}
	b.keepLocked(s, false)
	b.timers.Stop(&s.timer)

	b.routes.Lock()
	s.mu.Lock()
	for _, sub := range s.subs {
		b.subs.Remove(sub.filter, sub)
	}
	b.queuedBytes.Add(-int64(s.bytes))
	s.mu.Unlock()
	b.routes.Unlock()

	b.publishWillLocked(s)
}

func (b *Broker) publishWillLocked(s *session) {
	will := s.will
	if s.will = nil; will == nil || !(*s.peer.Load()).Will(will) {
		return
	}
	if err := b.publish(will, s); err != nil {
		will.Retain = false // there is no room to keep it, and nobody to tell
		_ = b.publish(will, s)
	}
}
