package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/incidents"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

// maxAlertTime caps each time of an alert rule, which keeps sums of them from overflowing.
const maxAlertTime = 365 * 24 * time.Hour

// An Alert says when the devices open an incident whose id fits the glob Match, and that
// have all of the Labels, and who is told. With neither, it applies to every device.
type Alert struct {
	Match  string      `toml:"match"`
	Labels wire.Labels `toml:"labels"`

	// After is how long a device must be down, and ClearAfter how long it must then be back.
	// Nil means one minute and 30 seconds.
	After      *time.Duration `toml:"after"`
	ClearAfter *time.Duration `toml:"clear_after"`

	Severity string        `toml:"severity"` // It is "critical", "warning", "info" or "off". Empty means "warning".
	Repeat   time.Duration `toml:"repeat"`   // Unless this is 0, the channels are told again this often.
	Notify   []string      `toml:"notify"`   // These are names of channels.
}

// IncidentsConfig holds what is the same for all incidents.
type IncidentsConfig struct {
	// Notify names the channels that are told of the gateway's own trouble.
	Notify []string `toml:"notify"`

	// More than MassAbove devices that are lost within MassWindow are one incident.
	MassAbove  int           `toml:"mass_above"`
	MassWindow time.Duration `toml:"mass_window"`
}

func (c Config) validateIncidents(v validator) {
	channels := c.channelNames()
	for i, a := range c.Alerts {
		v, rule := v.entry("alerts", i), a.rule()
		v.alertTime("after", rule.After)
		v.alertTime("clear_after", rule.ClearAfter)
		v.alertTime("repeat", rule.Repeat)
		v.require(a.Repeat <= 0 || a.Repeat >= time.Second, "repeat", "must be at least 1s, or 0s for off, not %v", a.Repeat)
		known := slices.Contains([]report.Severity{report.Critical, report.Warning, report.Info, incidents.Off}, rule.Severity)
		v.require(known, "severity", `must be "critical", "warning", "info" or "off", not %q`, a.Severity)
		v.channels(a.Notify, channels)
	}
	v = v.table("incidents")
	v.channels(c.Incidents.Notify, channels)
	atLeast(v, "mass_above", c.Incidents.MassAbove, 1)
	v.alertTime("mass_window", c.Incidents.MassWindow)
}

func (v validator) alertTime(key string, d time.Duration) {
	v.require(0 <= d && d <= maxAlertTime, key, "must be from 0s to %.0fh, not %v", maxAlertTime.Hours(), d)
}

func (v validator) channels(named, known []string) {
	for _, name := range named {
		v.require(slices.Contains(known, name), "notify", "names %q, which is no [[notify]] entry; the config has %s",
			name, cmp.Or(strings.Join(known, ", "), "none"))
	}
}

func (a Alert) rule() incidents.Rule {
	r := incidents.DefaultRule()
	r.Devices, r.Repeat, r.Notify = selector.New(a.Labels, a.Match), a.Repeat, a.Notify
	r.Severity = cmp.Or(report.Severity(a.Severity), r.Severity)
	r.After, r.ClearAfter = *cmp.Or(a.After, &r.After), *cmp.Or(a.ClearAfter, &r.ClearAfter)
	return r
}

// ForIncidents returns the alert rules, and how devices are grouped.
func ForIncidents(c Config) incidents.Settings {
	s := incidents.Settings{Notify: c.Incidents.Notify, MassAbove: c.Incidents.MassAbove, MassWindow: c.Incidents.MassWindow}
	for _, a := range c.Alerts {
		s.Rules = append(s.Rules, a.rule())
	}
	return s
}
