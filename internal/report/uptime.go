package report

// Uptime is how some devices spent a range of days. Dates are YYYY-MM-DD, in UTC.
type Uptime struct {
	From    string         `json:"from"`
	To      string         `json:"to"` // inclusive
	Fleet   Totals         `json:"fleet"`
	Days    []DayUptime    `json:"days"`    // of all these devices together
	Devices []DeviceUptime `json:"devices"` // by id; those first seen later are left out
}

// Totals are seconds, counted from when a device was first seen. Unknown is the
// time in which the gateway was down or could not tell.
type Totals struct {
	Up      int64 `json:"up"`
	Down    int64 `json:"down"`
	Unknown int64 `json:"unknown"`

	// Percent is Up as a share of Up and Down; nil if both are zero.
	Percent *float64 `json:"percent"`
}

// DayUptime is one day's totals.
type DayUptime struct {
	Date string `json:"date"`
	Totals
}

// DeviceUptime is one device's totals.
type DeviceUptime struct {
	Device string `json:"device"`
	Totals
}
