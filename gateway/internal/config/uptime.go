package config

import (
	"time"

	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/internal/timezone"
)

// UptimeConfig bounds the history of outages. Past either limit the oldest day goes.
type UptimeConfig struct {
	KeepDays int   `toml:"keep_days"`
	MaxBytes int64 `toml:"max_bytes"`

	// Timezone is the IANA name of the zone in which reports count days, maintenance
	// recurs and notifications give times. Empty is UTC.
	Timezone string `toml:"timezone"`
}

func (u UptimeConfig) validate(v validator) {
	atLeast(v, "keep_days", u.KeepDays, 1)
	atLeast(v, "max_bytes", u.MaxBytes, 1<<20)
	_, err := timezone.Load(u.Timezone)
	v.require(err == nil, "timezone", "%v", err)
}

// ForTimezone returns the site's time zone.
func ForTimezone(c Config) *time.Location {
	zone, err := timezone.Load(c.Uptime.Timezone)
	if err != nil {
		return time.UTC // Validate reports the mistake.
	}
	return zone
}

// ForOutages returns where the outages are kept, and how many.
func ForOutages(c Config) outages.Config {
	return outages.Config{Dir: c.Storage.Path + ".outages", KeepDays: c.Uptime.KeepDays, MaxBytes: c.Uptime.MaxBytes, Zone: ForTimezone(c)}
}
