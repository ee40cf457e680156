package incidents

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// maxPending caps the notices that an incident keeps while the notifier cannot store them.
// Past it the oldest is let go. The notifier still has that one in memory.
const maxPending = 256

// A telling is what a channel last heard of an incident.
type telling struct {
	At       time.Duration   `json:"at"` // This is on the run clock.
	Severity report.Severity `json:"severity"`
	// Subject is the incident's subject, if the channel was given it.
	Subject string `json:"subject,omitempty"`
}

// A notice is a notification for one channel. Its key is the same after a crash.
type notice struct {
	Channel      string              `json:"channel"`
	Key          string              `json:"key"`
	Notification report.Notification `json:"notification"`

	enqueued bool
}

// An interest is why a channel should hear of an incident now.
type interest struct {
	severity report.Severity
	repeat   time.Duration
}

func (i interest) with(severity report.Severity, repeat time.Duration) interest {
	if i.repeat == 0 || repeat != 0 && repeat < i.repeat {
		i.repeat = repeat
	}
	return interest{worse(i.severity, severity), i.repeat}
}

// A teller decides what the channels are told of one incident. It compares what they should
// know with what they were told, so it also sends what a crash or a reload has left untold.
type teller struct {
	b   *board
	inc *incident
}

// update makes the notices that an open incident calls for. It returns when the next repeat
// is due, or zero.
func (t teller) update() (repeatAt time.Duration) {
	inc, now := t.inc, t.b.now.run
	for _, channel := range slices.Sorted(maps.Keys(inc.Told)) {
		if t.isOverFor(channel) {
			t.tell(channel, report.IncidentResolved, inc.Told[channel].Severity)
		}
	}
	interests := t.interests()
	for _, channel := range slices.Sorted(maps.Keys(interests)) {
		want := interests[channel]
		told, wasTold := inc.Told[channel]
		switch {
		case !wasTold:
			t.tell(channel, report.IncidentOpened, want.severity)
		case inc.state() == report.Acknowledged:
			continue
		case inc.widened, rank(want.severity) > rank(told.Severity), want.repeat > 0 && now >= told.At+want.repeat:
			t.tell(channel, report.IncidentRepeated, worse(told.Severity, want.severity))
		}
		if at := inc.Told[channel].At + want.repeat; want.repeat > 0 && (repeatAt == 0 || at < repeatAt) {
			repeatAt = at
		}
	}
	inc.departed, inc.widened = nil, false
	return repeatAt
}

// interests returns the channels that the incident is urgent for, and raises its severity to theirs.
func (t teller) interests() map[string]interest {
	inc, interests, urgent := t.inc, map[string]interest{}, t.inc.ongoing
	for rule, n := range inc.byRule {
		if n.urgent == 0 {
			continue
		}
		urgent = true
		if rank(rule.Severity) > rank(inc.Severity) {
			inc.Severity, t.b.changed[inc] = rule.Severity, true
		}
		for _, channel := range rule.Notify {
			interests[channel] = interests[channel].with(rule.Severity, rule.Repeat)
		}
	}
	if urgent && inc.Kind == report.KindGateway {
		for _, channel := range t.b.settings.Notify {
			interests[channel] = interests[channel].with(inc.Severity, t.b.settings.lastRule().Repeat)
		}
	}
	return interests
}

// isOverFor reports whether the last of a channel's devices has just left, while others stay.
func (t teller) isOverFor(channel string) bool {
	if t.hearsOfGateway(channel) || t.inc.holdsFor(channel) {
		return false
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(t.inc.departed)), func(r *Rule) bool { return r.names(channel) })
}

func (t teller) hearsOfGateway(channel string) bool {
	return t.inc.Kind == report.KindGateway && slices.Contains(t.b.settings.Notify, channel)
}

// tellAll tells each channel that knows of the incident.
func (t teller) tellAll(what report.NotificationType) {
	for _, channel := range slices.Sorted(maps.Keys(t.inc.Told)) {
		t.tell(channel, what, t.inc.Told[channel].Severity)
	}
}

func (t teller) tell(channel string, what report.NotificationType, severity report.Severity) {
	b, inc := t.b, t.inc
	data, _ := view{b: b, inc: inc, sees: t.filter(channel), knownSubject: inc.Told[channel].Subject}.report()
	data.Severity = severity
	if what == report.IncidentResolved {
		delete(inc.Told, channel)
		if data.State != report.Resolved {
			data.State, data.Resolved = report.Resolved, report.Time(b.now.wall)
		}
	} else {
		if inc.Told == nil {
			inc.Told = map[string]telling{}
		}
		inc.Told[channel] = telling{At: b.now.run, Severity: severity, Subject: data.Subject}
	}
	if len(inc.Pending) >= maxPending && inc.Pending[0].enqueued {
		inc.Pending = inc.Pending[1:]
	}
	inc.Notices++
	inc.Pending = append(inc.Pending, &notice{
		// An id can come twice if the disk failed before it was stored, but not with the same date.
		Channel: channel, Key: fmt.Sprintf("%d/%d/%d", inc.ID, inc.Opened.UnixMilli(), inc.Notices),
		Notification: report.Notification{Type: what, Timestamp: report.Time(b.now.wall), Data: data},
	})
	b.changed[inc] = true
}

// filter returns which devices a channel may be told of, or nil for all.
func (t teller) filter(channel string) Filter {
	s := &t.b.settings
	if t.hearsOfGateway(channel) || !slices.ContainsFunc(s.Rules, func(r Rule) bool { return !r.names(channel) }) {
		return nil
	}
	return func(id string, labels wire.Labels) bool { return s.ruleFor(id, labels).names(channel) }
}
