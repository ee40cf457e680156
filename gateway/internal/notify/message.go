package notify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"example.com/rollcall/internal/report"
)

const (
	// These cap the parts of a message, so that every service takes it whole.
	maxTitleBytes = 140
	maxLineBytes  = 600

	// maxNamedDevices and maxSummaryLines cap the lists in a message. It counts the rest.
	maxNamedDevices = 5
	maxSummaryLines = 15
)

// A place says where messages come from.
type place struct {
	site, publicURL string
	location        *time.Location
}

// A message is what one attempt sends: a notification, a summary or a refresh.
type message struct {
	place place
	id    string

	// entry is nil for a summary, which only channels for people get, and for a refresh.
	entry *entry

	// refresh holds the open incidents of which Alertmanager is told again.
	refresh []*entry

	// The rest is for people. The title and each line are free of control characters.
	title    string
	lines    []string
	link     string
	severity report.Severity
	isOver   bool // Nothing in the message calls for action.
}

func (m message) body() string { return strings.Join(m.lines, "\n") }

// message puts one notification into words.
func (p place) message(e *entry) message {
	n, in := e.Notification, e.Notification.Data
	m := message{
		place: p, id: e.ID, entry: e, title: p.title(headline(n)), link: p.link(in.ID), severity: in.Severity,
		isOver: n.Type == report.IncidentResolved || n.Type == report.IncidentAcknowledged,
	}
	m.addLine("", in.Summary)
	switch since := cmp.Or(in.Since, in.Opened); n.Type {
	case report.IncidentResolved:
		end := cmp.Or(in.Resolved, n.Timestamp)
		m.addLine("Began: ", p.clock(since))
		m.addLine("Resolved: ", p.clock(end)+lasted(since, end))
	case report.IncidentOpened, report.Test:
		m.addLine("Since: ", p.clock(since))
	default:
		m.addLine("Since: ", p.clock(since)+lasted(since, n.Timestamp))
	}
	m.addLine("Likely cause: ", in.Cause)
	m.addLine("Acknowledged by: ", in.AcknowledgedBy)
	m.addLine("Devices: ", deviceList(in))
	if in.ID == 0 {
		m.addLine("Site: ", p.site)
	} else {
		m.addLine("", fmt.Sprintf("Incident %d at %s, %s", in.ID, p.site, in.Severity))
	}
	return m
}

// summary puts many notifications into one message, with the open incidents first.
func (p place) summary(batch []*entry) message {
	latest := make(map[string]*entry)
	for _, e := range batch {
		latest[e.Alert] = e
	}
	m := message{place: p, id: notificationID(batch[0].ID, batch[len(batch)-1].ID), link: p.link(0), severity: report.Info}
	var open, resolved []*entry
	for _, e := range batch {
		switch {
		case latest[e.Alert] != e:
		case e.resolves():
			resolved = append(resolved, e)
		default:
			open = append(open, e)
		}
	}
	slices.SortStableFunc(open, func(a, b *entry) int {
		return urgency(b.Notification.Data.Severity) - urgency(a.Notification.Data.Severity)
	})
	m.isOver = len(open) == 0
	if !m.isOver {
		m.severity = open[0].Notification.Data.Severity
	}
	m.title = p.title(fmt.Sprintf("Incidents: %d open, %d resolved", len(open), len(resolved)))
	m.addLine("", fmt.Sprintf("This stands for %d notifications since %s.", len(batch), p.clock(batch[0].Notification.Timestamp)))
	all := slices.Concat(open, resolved)
	for _, e := range all[:min(len(all), maxSummaryLines)] {
		in := e.Notification.Data
		when := "since " + p.clock(cmp.Or(in.Since, in.Opened))
		if e.resolves() {
			when = p.clock(cmp.Or(in.Resolved, e.Notification.Timestamp))
		}
		m.addLine("- ", fmt.Sprintf("%s, %s (incident %d)", clip(oneLine(headline(e.Notification)), 100), when, in.ID))
	}
	if len(all) > maxSummaryLines {
		m.addLine("", fmt.Sprintf("There are %d more, which \"rollcall incidents\" lists.", len(all)-maxSummaryLines))
	}
	return m
}

func (m *message) addLine(label, text string) {
	if text != "" {
		m.lines = append(m.lines, label+clip(oneLine(text), maxLineBytes))
	}
}

func urgency(s report.Severity) int {
	return slices.Index([]report.Severity{report.Info, report.Warning, report.Critical}, s)
}

func (p place) title(headline string) string {
	return clip(oneLine("["+p.site+"] "+headline), maxTitleBytes)
}

// link returns the address of an incident's page, or for the id 0 that of the list.
func (p place) link(id uint64) string {
	switch {
	case p.publicURL == "":
		return ""
	case id == 0:
		return p.publicURL + "/#/incidents"
	}
	return fmt.Sprintf("%s/#/incidents/%d", p.publicURL, id)
}

func (p place) clock(t time.Time) string { return t.In(p.location).Format("Mon 2 Jan 15:04 MST") }

// headline says what happened, in as few words as a lock screen shows.
func headline(n report.Notification) string {
	in := n.Data
	what := cmp.Or(in.Name, in.Subject)
	switch in.Kind {
	case report.KindHub:
		what = cmp.Or(what, "a hub") // A channel is not told the name of a hub whose rule does not name it.
		// A hub that the incident does not hold may well be there, so it is not called down.
		switch holdsHub := slices.Contains(in.Devices, in.Subject); {
		case in.Down > 1 && holdsHub:
			what += fmt.Sprintf(" (%d devices)", in.Down)
		case in.Down > 1:
			what = fmt.Sprintf("%d devices behind %s", in.Down, what)
		case len(in.Devices) == 1 && in.Subject == "":
			what = in.Devices[0] + " behind " + what
		}
	case report.KindMass:
		what = "many devices"
		if in.Down > 1 {
			what = fmt.Sprintf("%d devices", in.Down)
		}
	case report.KindRemote, report.KindSite, report.KindGateway:
		what = string(in.Kind) + " " + what
	}
	trouble := "down"
	if in.Kind == report.KindGateway {
		trouble = "in trouble"
	}
	switch n.Type {
	case report.Test:
		return "Test notification"
	case report.IncidentResolved:
		return "Resolved: " + what
	case report.IncidentAcknowledged:
		return "Acknowledged: " + what
	case report.IncidentRepeated:
		return "Still " + trouble + ": " + what
	}
	return strings.ToUpper(trouble[:1]) + trouble[1:] + ": " + what
}

// deviceList names the first devices, unless the title has already named the only one.
func deviceList(in report.Incident) string {
	if len(in.Devices) == 0 || in.Kind == report.KindDevice && in.Name == "" {
		return ""
	}
	named := in.Devices[:min(len(in.Devices), maxNamedDevices)]
	list := clip(strings.Join(named, ", "), maxLineBytes/2)
	if rest := max(in.Down, len(in.Devices)) - len(named); rest > 0 {
		list += fmt.Sprintf(" and %d more", rest)
	}
	return list
}

// lasted gives the time between two moments, or "" if a step of the clock has reversed them.
func lasted(from, to time.Time) string {
	d := to.Sub(from)
	switch minutes := int(d.Minutes()); {
	case d <= 0:
		return ""
	case minutes == 0:
		return fmt.Sprintf(" (%d s)", int(d.Seconds()))
	case minutes < 60:
		return fmt.Sprintf(" (%d min)", minutes)
	case minutes < 48*60:
		return fmt.Sprintf(" (%d h %d min)", minutes/60, minutes%60)
	default:
		return fmt.Sprintf(" (%d days)", minutes/(24*60))
	}
}

// oneLine replaces what could start a line, drive a terminal or reverse the text by a space.
func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			return ' '
		}
		return r
	}, s)
}

// clip cuts valid UTF-8 to at most limit bytes, and marks the cut.
func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit - len("…")
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + "…"
}
