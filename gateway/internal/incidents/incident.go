package incidents

import (
	"iter"
	"time"

	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
)

const (
	// maxLeft caps the devices that an open incident remembers after they have left it, and
	// maxRollBytes the ids that a resolved one keeps. Past either, a search for one of the
	// others does not find the incident.
	maxLeft      = 250_000
	maxRollBytes = 2 << 20
)

// A cause is what an incident is about.
type cause struct {
	Kind    report.IncidentKind `json:"kind"`
	Subject string              `json:"subject,omitempty"`
}

// These are the gateway's own troubles.
var (
	poolCause    = cause{report.KindGateway, "pool"}
	storageCause = cause{report.KindGateway, "storage"}
	uplinkCause  = cause{report.KindGateway, "uplink"}
	restartCause = cause{report.KindGateway, "restart"}

	// outboxCause is a failure to write the notifier's log. Users see it as "storage" too,
	// but it has a cause of its own since it hides no device.
	outboxCause = cause{report.KindGateway, "outbox"}
)

var massCause = cause{Kind: report.KindMass}

func hubCause(id string) cause { return cause{report.KindHub, id} }

// shown returns the cause as users know it.
func (c cause) shown() cause {
	if c == outboxCause {
		return storageCause
	}
	return c
}

// isAboutDevice reports whether the subject is a device's id.
func (c cause) isAboutDevice() bool { return c.Kind == report.KindDevice || c.Kind == report.KindHub }

// An outcome says how an incident ended.
type outcome string

const (
	recovered outcome = ""
	removed   outcome = "removed" // Its last device was retired, blocked, forgotten or turned off.
	split     outcome = "split"   // The cause is over, and some devices stay down.
)

// A header is all of an incident that is stored but its devices. Its size does not depend on them.
type header struct {
	ID uint64 `json:"id"`
	cause
	Severity report.Severity `json:"severity"`

	// Reason is why the subject was lost. It is Bound for a hub that stayed while its devices went.
	Reason wire.Reason `json:"reason"`
	// RenewalsStopped is set if the hub was blamed because it no longer renews its leases.
	RenewalsStopped bool `json:"renewalsStopped,omitempty"`
	// Detail is the error behind the gateway's own trouble.
	Detail string `json:"detail,omitempty"`

	Since          time.Time `json:"since"`
	Opened         time.Time `json:"opened"`
	Acknowledged   time.Time `json:"acknowledged,omitzero"`
	AcknowledgedBy string    `json:"acknowledgedBy,omitempty"`
	Resolved       time.Time `json:"resolved,omitzero"`
	Outcome        outcome   `json:"outcome,omitempty"`
	// Total counts the devices that a resolved incident held.
	Total int `json:"total,omitempty"`

	// LastLoss is when the latest of its devices was lost, on the run clock.
	LastLoss time.Duration `json:"lastLoss"`

	// Told has the channels that were told of the opening, and not yet of the end.
	Told map[string]telling `json:"told,omitempty"`
	// Pending holds the notices that the notifier has yet to store, oldest first.
	// Notices counts all that were ever made.
	Pending []*notice `json:"pending,omitempty"`
	Notices uint64    `json:"notices,omitempty"`
}

// An incident is a header with its devices.
type incident struct {
	header

	// members are the devices that an open incident holds, and byRule counts them.
	members deviceSet
	byRule  map[*Rule]tally
	// left has the Unix millisecond at which each former member left.
	left map[string]int64
	// lastLeft is when the latest did, on the run clock.
	lastLeft time.Duration
	// returnGap is a moving average of the time between two members that came back.
	returnGap time.Duration
	// roll has the packed ids of all former members. It replaces members and left once the incident is resolved.
	roll string

	// isNew is set until the opening has been logged.
	isNew bool
	// ongoing is set while the gateway's own trouble keeps the incident open.
	ongoing bool
	// under is the hub or parent under which the grouper has filed the incident, or "".
	under string
	// departed has the rules of the members that have left since the last step, and
	// widened is set if the incident has got another subject since then.
	departed map[*Rule]bool
	widened  bool

	timer timers.Timer[*incident]
}

type tally struct{ members, urgent int }

func newIncident(h header) *incident {
	inc := &incident{header: h}
	inc.timer.Owner = inc
	if inc.isOpen() {
		inc.byRule, inc.left = map[*Rule]tally{}, map[string]int64{}
	}
	return inc
}

func (h *header) isOpen() bool { return h.Resolved.IsZero() }

func (h *header) state() report.IncidentState {
	switch {
	case !h.isOpen():
		return report.Resolved
	case !h.Acknowledged.IsZero():
		return report.Acknowledged
	}
	return report.Open
}

// count adds a member to the tallies, or takes it out of them.
func (inc *incident) count(d *device, in bool) {
	t, n := inc.byRule[d.rule], 1
	if !in {
		n = -1
	}
	t.members += n
	if d.urgent() {
		t.urgent += n
	}
	inc.byRule[d.rule] = t
	if t.members == 0 {
		delete(inc.byRule, d.rule)
	}
}

// holdsFor reports whether the rule of a member names a channel.
func (inc *incident) holdsFor(channel string) bool {
	for rule := range inc.byRule {
		if rule.names(channel) {
			return true
		}
	}
	return false
}

// formerMembers yields the devices that have left, each with the Unix millisecond at which it did.
func (inc *incident) formerMembers() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for id, at := range inc.left {
			if !yield(id, at) {
				return
			}
		}
		for r := pack.NewReader(inc.roll); r.More(); {
			if !yield(r.String(), inc.Resolved.UnixMilli()) {
				return
			}
		}
	}
}
