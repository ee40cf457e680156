package outages

import "time"

// Midnight returns when a day begins in a zone, also where daylight saving skips that hour.
func Midnight(year int, month time.Month, day int, zone *time.Location) time.Time {
	t := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if t.Day() != time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Day() {
		_, t = t.ZoneBounds()
	}
	return t
}

// A dayCache keeps the bounds of the last day that was looked up, since every record needs its midnight.
type dayCache struct{ begins, ends time.Time }

// midnightBefore returns when the day of t began in its zone, in Unix milliseconds.
func (c *dayCache) midnightBefore(t time.Time) int64 {
	if zone := t.Location(); zone != c.begins.Location() || t.Before(c.begins) || !t.Before(c.ends) {
		year, month, day := t.Date()
		c.begins, c.ends = Midnight(year, month, day, zone), Midnight(year, month, day+1, zone)
	}
	return c.begins.UnixMilli()
}
