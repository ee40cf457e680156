package incidents

import (
	"cmp"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// A Filter chooses devices.
type Filter func(id string, labels wire.Labels) bool

// A view shows an incident to a login or a channel, which may know of only some devices.
type view struct {
	b   *board
	inc *incident
	// sees is nil for one who may know everything.
	sees Filter
	// knownSubject is a subject that the viewer has been given before, or "".
	knownSubject string
}

// A count is the part of an incident that is about its devices.
type count struct {
	devices  int
	first    []string // These are the least ids, in order.
	severity report.Severity
	// hasSubject is set if the subject is among the devices.
	hasSubject bool
}

func (c *count) add(id string, of cause) {
	c.devices++
	if of.isAboutDevice() && id == of.Subject {
		c.hasSubject = true
		return
	}
	if i, _ := slices.BinarySearch(c.first, id); i < report.MaxIncidentDevices {
		c.first = slices.Insert(c.first, i, id)
		c.first = c.first[:min(len(c.first), report.MaxIncidentDevices)]
	}
}

// report returns false if the incident holds no device that the viewer may know of, and
// never did. One whose devices have all left reads as resolved, though others may stay.
func (v view) report() (_ report.Incident, concerns bool) {
	inc := v.inc
	in := report.Incident{
		ID: inc.ID, Kind: inc.Kind, Subject: inc.shown().Subject, State: inc.state(), Severity: cmp.Or(inc.Severity, report.Warning),
		Opened: inc.Opened, Since: inc.Since, Acknowledged: inc.Acknowledged, Resolved: inc.Resolved,
	}
	c, lastLeft := v.count()
	if v.sees == nil {
		in.AcknowledgedBy = inc.AcknowledgedBy
	} else {
		in.Severity = cmp.Or(c.severity, in.Severity)
		if inc.isOpen() && !lastLeft.IsZero() {
			in.State, in.Resolved = report.Resolved, lastLeft
		}
	}
	in.Down, in.Devices = c.devices, append([]string{}, c.first...)
	if c.hasSubject {
		in.Devices = slices.Insert(in.Devices, 0, inc.Subject)[:min(len(c.first)+1, report.MaxIncidentDevices)]
	}

	s := story{cause: inc.cause, reason: inc.Reason, resolved: in.State == report.Resolved, devices: c.devices}
	if s.resolved {
		s.outcome = v.outcome(c)
	}
	if inc.isAboutDevice() {
		subject, _ := v.b.fleet.Get(inc.Subject)
		if v.sees == nil || v.sees(inc.Subject, subject.Labels) {
			in.Name, in.Labels = subject.Name, subject.Labels
		} else if v.knownSubject != inc.Subject {
			in.Subject = ""
		}
		s.name, s.isBack = cmp.Or(in.Name, in.Subject), subject.IsReporting
	}
	if inc.Kind == report.KindHub && c.hasSubject {
		s.devices--
	}
	s.renewalsStopped = v.sees == nil && inc.RenewalsStopped && inc.Reason == wire.Bound && len(inc.left) == 0
	isAway := inc.Kind == report.KindHub && !s.isBack && inc.Reason != wire.Bound
	if v.sees == nil && !s.resolved && (isAway || s.renewalsStopped) {
		s.devices += v.b.fleet.ReportingBehind(inc.Subject) // Their leases have yet to run out.
	}
	in.Summary, in.Cause = s.summary(), s.likelyCause()
	if v.sees == nil {
		in.Cause = cmp.Or(inc.Detail, in.Cause)
	}
	return in, v.sees == nil || c.devices > 0
}

// outcome says how the incident ended for the viewer's devices alone, so that it tells nothing of the others.
func (v view) outcome(c count) outcome {
	if v.sees == nil || v.inc.Kind == report.KindDevice {
		return v.inc.Outcome
	}
	for id := range v.inc.formerMembers() {
		r, known := v.b.fleet.Get(id)
		if r.IsReporting || !v.sees(id, r.Labels) {
			continue
		}
		if !known || isExempt(r) {
			return removed
		}
		if v.inc.Outcome == split {
			return split
		}
	}
	if c.devices == 0 {
		return removed
	}
	return recovered
}

// countMembers counts the members that the viewer may know of.
func (v view) countMembers() (c count) {
	for _, d := range v.inc.members.byID {
		if v.sees == nil || v.sees(d.id, d.labels) {
			c.add(d.id, v.inc.cause)
			c.severity = worse(c.severity, d.rule.Severity)
		}
	}
	return c
}

// count is countMembers if that finds any. Otherwise it counts the devices that have left,
// and also returns when the last of them did.
func (v view) count() (c count, lastLeft time.Time) {
	c = v.countMembers()
	if c.devices > 0 || v.sees == nil && v.inc.isOpen() {
		return c, lastLeft
	}
	for id, at := range v.inc.formerMembers() {
		if v.sees != nil {
			r, _ := v.b.fleet.Get(id)
			if !v.sees(id, r.Labels) {
				continue
			}
			c.severity = worse(c.severity, v.b.settings.ruleFor(id, r.Labels).Severity)
		}
		c.add(id, v.inc.cause)
		if left := time.UnixMilli(at).UTC(); left.After(lastLeft) {
			lastLeft = left
		}
	}
	if v.sees == nil {
		c.devices = v.inc.Total
	}
	return c, lastLeft
}

// held reports whether a filter chooses a device that the incident holds or has held.
func (v view) held(chooses Filter) bool {
	for _, d := range v.inc.members.byID {
		if chooses(d.id, d.labels) {
			return true
		}
	}
	for id := range v.inc.formerMembers() {
		if r, _ := v.b.fleet.Get(id); chooses(id, r.Labels) {
			return true
		}
	}
	return false
}
