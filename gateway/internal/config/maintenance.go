package config

import (
	"time"

	"example.com/rollcall/gateway/internal/maintenance"
	"example.com/rollcall/internal/wire"
)

// maxMaintenance caps how long a recurring window lasts.
const maxMaintenance = 31 * 24 * time.Hour

// Maintenance is recurring planned work on the devices whose id fits the glob Match, and
// that have all of the Labels. It needs one of the two.
type Maintenance struct {
	Match  string        `toml:"match"`
	Labels wire.Labels   `toml:"labels"`
	Cron   string        `toml:"cron"` // A window begins at these times, in uptime.timezone.
	For    time.Duration `toml:"for"`
	Note   string        `toml:"note"`
}

func (c Config) validateMaintenance(v validator) {
	for i, m := range c.Maintenance {
		v := v.entry("maintenance", i)
		v.require(m.Match != "" || m.Labels != "", "match", `must be given; "*" matches every device`)
		_, err := maintenance.ParseSchedule(m.Cron)
		v.require(err == nil, "cron", `must be a minute, hour, day, month and weekday, such as "0 2 * * SUN", not %q: %v`, m.Cron, err)
		v.require(0 < m.For && m.For <= maxMaintenance, "for", "must be more than 0s and at most %.0fh, not %v", maxMaintenance.Hours(), m.For)
	}
}

// ForMaintenance returns the recurring windows of a valid config.
func ForMaintenance(c Config) maintenance.Settings {
	s := maintenance.Settings{Zone: ForTimezone(c)}
	for _, m := range c.Maintenance {
		r := maintenance.Recurring{Match: []string{}, Labels: m.Labels, For: m.For, Note: m.Note}
		if m.Match != "" {
			r.Match = append(r.Match, m.Match)
		}
		r.Schedule, _ = maintenance.ParseSchedule(m.Cron)
		s.Recurring = append(s.Recurring, r)
	}
	return s
}
