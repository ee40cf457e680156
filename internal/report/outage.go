package report

import (
	"time"

	"example.com/rollcall/internal/wire"
)

// Outages is a page of devices' outages, newest first.
type Outages struct {
	Outages []DeviceOutage `json:"outages"`
	Next    string         `json:"next,omitempty"` // Next is the "after" of the next page, and empty on the last.
}

// A DeviceOutage is one stretch in which one device was not reporting.
type DeviceOutage struct {
	Device string    `json:"device"`
	Start  Timestamp `json:"start"`
	End    Timestamp `json:"end,omitzero"` // End is zero while the outage lasts.

	// Seconds leaves out the time in which the gateway was stopped or could not tell.
	Seconds int64 `json:"seconds"`

	// Reason and Via are those of the record that began the outage.
	Reason wire.Reason `json:"reason"`
	Via    string      `json:"via,omitempty"`

	// Count is set if this stands for several outages of a flapping device.
	Count int `json:"count,omitempty"`

	// Share is set if a range was asked for.
	*Share
}

// A Share is what an outage adds to the uptime report of a range, in seconds.
type Share struct {
	Down    int64 `json:"down"`
	Planned int64 `json:"planned"`
}

// A Timestamp is a time that is always written with three decimals, as in a record, so that
// its text sorts in order.
type Timestamp struct{ time.Time }

func (t Timestamp) String() string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// MarshalJSON implements [encoding/json.Marshaler].
func (t Timestamp) MarshalJSON() ([]byte, error) { return []byte(`"` + t.String() + `"`), nil }

// OutageArchive is the state of the files that hold the outages.
type OutageArchive struct {
	Since   time.Time `json:"since"` // Since is how far back they reach.
	Bytes   int64     `json:"bytes"`
	Problem string    `json:"problem,omitempty"` // Problem is why they cannot be written.
}
