package notify

import (
	"maps"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
)

const (
	// maxWaiting caps the notifications that wait for one channel. Past it, those that
	// a later one supersedes go first, and then the oldest.
	maxWaiting = 2000

	// maxFiring caps the open incidents that one channel remembers. Past it the oldest is
	// forgotten, and Alertmanager then lets it time out.
	maxFiring = 5000

	// maxRecent is how many finished notifications a channel remembers, in order to
	// leave them out when they are enqueued again.
	maxRecent = 256

	maxFormerNames = 8

	// giveUpAfter is how long a notification is retried. A restart begins it anew.
	giveUpAfter = 24 * time.Hour

	// attemptsPerTurn is how often a notification fails before other incidents go first.
	attemptsPerTurn = 3
)

// An entry is a notification that waits. Its exported fields are stored, and never change.
type entry struct {
	ID           string              `json:"id"`
	Notification report.Notification `json:"notification"`

	// Alert names the incident at the receiver. It is unique among gateways.
	Alert string `json:"alert"`

	// Before is the incident as Alertmanager was last told of it, if it was.
	Before *report.Incident `json:"before,omitempty"`

	queued   time.Time
	attempts int

	// isRefused is set once a webhook has refused the notification. Its channel had then sent sentBefore others.
	isRefused  bool
	sentBefore uint64
}

// refuse notes a webhook's refusal, and reports whether it is final. Many receivers answer a wrong
// signature with 400, so the fault is known to lie in the notification only once another has gone through.
func (e *entry) refuse(sent uint64) (isFinal bool) {
	if !e.isRefused {
		e.isRefused, e.sentBefore = true, sent
	}
	return sent > e.sentBefore
}

func (e *entry) resolves() bool { return e.Notification.Type == report.IncidentResolved }

// A queue is the state of one channel. The outbox's lock guards it, and its exported fields are stored.
type queue struct {
	Type Type `json:"type"`

	// Destination is a hash of where the channel sends, by which a renamed channel is known.
	Destination string `json:"destination"`

	Waiting []*entry `json:"waiting"` // oldest first
	Recent  []string `json:"recent"`  // the ids of finished notifications, oldest first

	// Firing has the latest notification of each open incident, if the receiver keeps such state.
	Firing map[uint64]*entry `json:"firing,omitempty"`

	// FormerNames are the latest names before a rename. The end of an incident that was
	// told under such a name may still be enqueued under it.
	FormerNames []string `json:"formerNames,omitempty"`

	// notBefore is the time that the receiver last gave in Retry-After.
	notBefore time.Time

	name   string
	wake   wakeup.Signal
	health report.Channel // has the counters and the last error
}

func (q *queue) has(id string) bool {
	return slices.Contains(q.Recent, id) || slices.ContainsFunc(q.Waiting, func(e *entry) bool { return e.ID == id })
}

func (q *queue) add(e *entry) {
	e.queued = time.Now()
	q.Waiting = append(q.Waiting, e)
	incident := e.Notification.Data.ID
	switch {
	case !q.Type.keepsState():
	case e.resolves():
		delete(q.Firing, incident)
	case q.Firing == nil:
		q.Firing = map[uint64]*entry{incident: e}
	default:
		q.Firing[incident] = e
		if len(q.Firing) > maxFiring {
			delete(q.Firing, slices.Min(slices.Collect(maps.Keys(q.Firing))))
		}
	}
}

// remove takes notifications out for good, and returns how many of them were waiting.
func (q *queue) remove(ids []string) int {
	before := len(q.Waiting)
	q.Waiting = slices.DeleteFunc(q.Waiting, func(e *entry) bool { return slices.Contains(ids, e.ID) })
	q.Recent = append(q.Recent, ids...)
	q.Recent = slices.Delete(q.Recent, 0, max(len(q.Recent)-maxRecent, 0))
	return before - len(q.Waiting)
}

// next returns the notification to send, or nil. That is the oldest, unless it keeps
// failing: the fault may lie in that one notification.
func (q *queue) next() (best *entry) {
	seen := make(map[string]bool)
	for _, e := range q.Waiting {
		if !seen[e.Alert] && (best == nil || e.attempts/attemptsPerTurn < best.attempts/attemptsPerTurn) {
			best = e
		}
		if best.attempts < attemptsPerTurn {
			break
		}
		seen[e.Alert] = true
	}
	return best
}

// superseded returns the notifications that a later one of their incident makes needless.
// An opening is needed for as long as its incident is open.
func (q *queue) superseded() (old []*entry) {
	latest := make(map[string]*entry)
	for _, e := range q.Waiting {
		latest[e.Alert] = e
	}
	for _, e := range q.Waiting {
		if last := latest[e.Alert]; last != e && (last.resolves() || e.Notification.Type != report.IncidentOpened) {
			old = append(old, e)
		}
	}
	return old
}

// overtaken returns the refused notifications behind which a later one of their incident waits.
func (q *queue) overtaken() (old []*entry) {
	refused := make(map[string]*entry)
	for _, e := range q.Waiting {
		if earlier := refused[e.Alert]; earlier != nil {
			old = append(old, earlier)
			delete(refused, e.Alert)
		}
		if e.isRefused {
			refused[e.Alert] = e
		}
	}
	return old
}

// outlasts reports whether e never expires, and is dropped last from a full queue. That is so
// for PagerDuty's resolves, since it does not close an alert by itself.
func (q *queue) outlasts(e *entry) bool { return q.Type == PagerDuty && e.resolves() }

// expired returns the notifications that have been retried for long enough.
func (q *queue) expired() (old []*entry) {
	for _, e := range q.Waiting {
		if time.Since(e.queued) < giveUpAfter {
			break
		}
		if !q.outlasts(e) {
			old = append(old, e)
		}
	}
	return old
}

// behind returns for how long the oldest notification has waited.
func (q *queue) behind() time.Duration {
	if len(q.Waiting) == 0 {
		return 0
	}
	return time.Since(q.Waiting[0].queued)
}

// settled returns the open incidents for which nothing waits.
func (q *queue) settled() (entries []*entry) {
	firing := maps.Clone(q.Firing)
	for _, e := range q.Waiting {
		delete(firing, e.Notification.Data.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(firing)) {
		entries = append(entries, firing[id])
	}
	return entries
}
