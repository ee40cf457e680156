package report

// Uptime is how some devices spent a range of days. Dates are YYYY-MM-DD.
type Uptime struct {
	From string `json:"from"`
	To   string `json:"to"` // inclusive

	// Timezone is the zone of the days. It is left out for UTC, unless a zone was asked for.
	Timezone string `json:"timezone,omitempty"`

	// UTCDaysThrough is the last day of the range from before outages were kept. It and the days
	// before it begin at midnight in UTC, and have no outages and no planned time. It is set only
	// where that matters: in another zone, or with details.
	UTCDaysThrough string `json:"utc_days_through,omitempty"`

	Fleet   Totals         `json:"fleet"`
	Days    []DayUptime    `json:"days"`            // of all these devices together
	Devices []DeviceUptime `json:"devices"`         // by id; those first seen later are left out
	Groups  []GroupUptime  `json:"groups,omitzero"` // by value, if a label to group by was given

	// Rows is set if a limit was given. It counts the groups, or else the devices, before they were cut to that.
	Rows *int `json:"rows,omitempty"`
}

// Totals are seconds, counted from when a device was first seen. Unknown is the
// time in which the gateway was down or could not tell.
type Totals struct {
	Up      int64 `json:"up"`
	Down    int64 `json:"down"`
	Unknown int64 `json:"unknown"`

	// Percent is Up as a share of Up and Down; nil if both are zero.
	Percent *float64 `json:"percent"`

	// Detail is set if it was asked for.
	*Detail
}

// Detail is the rest of some totals.
type Detail struct {
	// Planned is the seconds down in a maintenance window, which count as neither up nor down.
	Planned int64 `json:"planned"`

	// Outages counts those that touch the time in question, and Longest is the most
	// seconds that one of them added to Down.
	Outages int   `json:"outages"`
	Longest int64 `json:"longest"`
}

// DayUptime is one day's totals.
type DayUptime struct {
	Date string `json:"date"`
	Totals
}

// DeviceUptime is one device's totals.
type DeviceUptime struct {
	Device string `json:"device"`
	Name   string `json:"name,omitempty"` // Name comes with the details.
	Totals
}

// GroupUptime is the totals of the devices that have one value of a label.
type GroupUptime struct {
	Group   string `json:"group"` // Group is empty for the devices without the label.
	Devices int    `json:"devices"`
	Totals
}
