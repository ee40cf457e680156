// Package timezone finds time zones by name, also on boards that have no time zone data.
package timezone

import (
	"fmt"
	"time"
	_ "time/tzdata" // The system's own data is tried first.
)

// Load returns the zone with the given IANA name, or UTC for an empty name. "Local" is
// refused, since it would mean one thing on the gateway and another to whoever reads a report.
// The text of the error continues the name of the setting.
func Load(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf(`must be the IANA name of a time zone, such as "Europe/Berlin" or "UTC", not %q`, name)
	}
	return zone, nil
}
