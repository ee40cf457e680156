package incidents

import (
	"slices"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

// Off is the severity of a rule whose devices open no incident.
const Off report.Severity = "off"

// A Rule says when some devices open an incident, and who is told.
type Rule struct {
	Devices selector.Selector

	// A device opens an incident once it has been down for After, and leaves it once it
	// has been back for ClearAfter.
	After, ClearAfter time.Duration

	Severity report.Severity
	Repeat   time.Duration // Unless this is zero, the channels are told again this often.
	Notify   []string
}

// DefaultRule returns the rule of the devices that no other fits.
func DefaultRule() Rule {
	return Rule{After: time.Minute, ClearAfter: 30 * time.Second, Severity: report.Warning}
}

func (r *Rule) names(channel string) bool { return slices.Contains(r.Notify, channel) }

func (r *Rule) fitsAll() bool {
	return len(r.Devices.Labels) == 0 && (len(r.Devices.Globs) == 0 || slices.Contains(r.Devices.Globs, "*"))
}

// Settings are what a reload can change.
type Settings struct {
	Rules  []Rule   // The first rule that fits a device applies.
	Notify []string // These channels are told of the gateway's own trouble.

	// More than MassAbove devices that are lost within MassWindow are one incident.
	MassAbove  int
	MassWindow time.Duration
}

// normalized returns s with its rules ending in the first that fits every device.
func (s Settings) normalized() Settings {
	s.Rules = append(slices.Clone(s.Rules), DefaultRule())
	s.Rules = s.Rules[:1+slices.IndexFunc(s.Rules, func(r Rule) bool { return r.fitsAll() })]
	return s
}

// The methods below need normalized settings.

// lastRule returns the rule that fits every device. Its times also apply to the gateway's own trouble.
func (s *Settings) lastRule() *Rule { return &s.Rules[len(s.Rules)-1] }

func (s *Settings) ruleFor(id string, labels wire.Labels) *Rule {
	for i := range len(s.Rules) - 1 {
		if s.Rules[i].Devices.Matches(id, labels) {
			return &s.Rules[i]
		}
	}
	return s.lastRule()
}

func (s *Settings) longestAfter() (longest time.Duration) {
	for _, r := range s.Rules {
		longest = max(longest, r.After)
	}
	return longest
}

// rank orders severities by urgency. One that is empty or off comes first.
func rank(s report.Severity) int {
	return slices.Index([]report.Severity{report.Info, report.Warning, report.Critical}, s)
}

func worse(a, b report.Severity) report.Severity {
	if rank(b) > rank(a) {
		return b
	}
	return a
}
