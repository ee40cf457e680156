package uplink

import (
	"errors"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/internal/backoff"
)

const (
	// maxAuditPause caps the pause after an audit that has failed, which doubles from a second.
	maxAuditPause = time.Hour

	// maxFirstAudits is how many audits may fail before records no longer wait for one.
	maxFirstAudits = 3
)

var (
	errCutShort = errors.New("its replay is cut short; on Mosquitto, raise max_queued_messages above the number of records")
	errNoReplay = errors.New("it replays nothing")
)

// An auditor repeats audits until one shows the whole of the centre, and no stray there.
type auditor struct {
	*recordSender
	audited  bool   // audited is set while the centre is known to hold no stray.
	running  *audit // running is nil unless an audit is under way.
	outdated bool   // outdated is set if the table has lost deletions since that audit began.

	// While first is set, records wait for an audit. That is the cheap moment to prove that a
	// new centre is empty: a later replay of all the records may be more than it can send.
	first bool

	earlier map[string]struct{} // earlier holds the last audit's strays.
}

// An auditHistory is what failed audits leave to later ones, also on other connections.
type auditHistory struct {
	failures int       // failures counts the audits that have failed in a row.
	after    time.Time // No audit starts before this time, which spares a centre that cannot bear one.
	resume   bool      // resume makes the next audit use readResuming.
}

// fail delays the next audit, and switches it to the other way of reading.
func (h *auditHistory) fail() {
	h.after, h.resume = time.Now().Add(backoff.Doubled(time.Second, h.failures, maxAuditPause)), !h.resume
	h.failures++
}

// replaying reports whether an audit is using the session's connection. Meanwhile as little as
// possible is sent, since a Mosquitto that cuts the replay short drops its answers too.
func (a *auditor) replaying() bool { return a.running != nil && !a.running.resumes }

// exclusive reports whether records and forwarded messages have to wait for an audit.
func (a *auditor) exclusive() bool { return a.first && a.cursor != nil || a.replaying() }

// startOver calls for a new audit, after the table has lost deletions that the centre may
// need.
func (a *auditor) startOver() { a.audited, a.outdated = false, true }

func (a *auditor) step() {
	if a.running != nil {
		if len(a.running.done) > 0 {
			a.finish(<-a.running.done)
		}
		return
	}
	if a.stopping.Err() != nil {
		a.first = false
		return
	}
	ready := a.first || a.keepingUp && len(a.due)+a.retrying == 0
	if a.audited || !ready || !a.verifier.began || a.verifier.running != nil || time.Now().Before(a.carried.audits.after) {
		return
	}
	started := newAudit(a.verifier.inbox, a.seq, a.carried.audits.resume && !a.first)
	a.running, a.outdated = started, false
	a.goroutines.Go(func() {
		started.done <- started.run()
		a.wake.Notify()
	})
}

func (a *auditor) finish(err error) {
	ended, wasFirst := a.running, a.first
	if err != nil && !ended.resumes && !errors.Is(err, mqttclient.ErrRefused) && !errors.Is(err, errNotShown) {
		a.end(err)
		return
	}
	a.running, a.first = nil, false
	a.wake.Notify()
	if a.stopping.Err() != nil {
		return // The stop may have cut the replay short.
	}

	strays, missing := ended.findings(a.stale)
	fresh, undeleted := a.deleteStrays(strays)
	empty := ended.shown.Load() == 0
	for _, r := range missing {
		a.recheck(r) // If the centre has really lost the record, this sends it again.
	}
	switch {
	case wasFirst:
		a.audited, a.carried.audits = err == nil && empty && !a.outdated, auditHistory{}
	case fresh:
		// Deleting the strays makes room in the replay for others.
	case err != nil && ended.resumes && empty && a.cfg.Protocol == mqttclient.MQTT311:
		// The centre may well lack MQTT 5, so this attempt does not lengthen the pause.
		a.cfg.Log.Debug("cannot audit the centre over MQTT 5", "error", err)
		a.carried.audits.resume = false
	case err != nil:
		a.fail(err)
	case empty && len(missing) > 0 && !ended.resumes:
		// RabbitMQ replays nothing to a wildcard. The audit counts, since no other subscriber
		// to a wildcard is shown a stray there either.
		a.cfg.Log.Warn("cannot audit the centre, so records of forgotten devices may remain", "error", errNoReplay)
		a.audited = !a.outdated
	case len(missing) > 0:
		a.fail(errCutShort)
	case undeleted:
		a.fail(errors.New("it still replays records that were deleted"))
	default:
		a.audited, a.carried.audits = !a.outdated, auditHistory{}
	}
}

// deleteStrays queues a deletion for each stray. It reports whether any is new since the last
// audit, and whether any is still replayed although its deletion has been read back.
func (a *auditor) deleteStrays(strays map[string]struct{}) (fresh, undeleted bool) {
	for topic := range strays {
		_, known := a.earlier[topic]
		_, pending := a.stale[topic]
		fresh, undeleted = fresh || !known, undeleted || known && !pending
		a.resendNow(topic)
	}
	a.earlier = strays
	return fresh, undeleted
}

func (a *auditor) fail(cause error) {
	if a.carried.audits.failures > 0 {
		a.cfg.Log.Warn("cannot audit the centre, so records of forgotten devices may remain, and the site has not caught up", "error", cause)
	}
	a.carried.audits.fail()
}

// abandon puts off the next audit if connections keep ending during one.
func (a *auditor) abandon() {
	if a.running != nil {
		a.carried.audits.fail()
	}
}
