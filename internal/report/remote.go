package report

import (
	"time"

	"example.com/rollcall/internal/wire"
)

// A Remote is someone else's broker, which the gateway reads as a client.
type Remote struct {
	Name      string    `json:"name"`
	URL       string    `json:"url"` // the address in use or last tried, without credentials
	Connected bool      `json:"connected"`
	Since     time.Time `json:"since"`           // when Connected last changed
	Error     string    `json:"error,omitempty"` // why it is not connected

	// CaughtUp is set once this connection has read the retained messages that it was given.
	CaughtUp bool `json:"caughtUp"`

	// Refused lists the topic filters that the broker does not grant. CutShort lists those
	// whose retained messages it has not sent in full. Devices may be missing for either.
	Refused  []string `json:"refused"`
	CutShort []string `json:"cutShort"`

	DeviceCounts

	// Sources counts the devices of which each source has spoken since the gateway started, most first.
	Sources []SourceCount `json:"sources"`

	Received  uint64 `json:"received"`
	Rejected  uint64 `json:"rejected"`  // messages that were malformed, or that met a limit
	Published uint64 `json:"published"` // records that the broker has taken, under publish = true
}

// DeviceCounts counts the devices of a remote or a site that are not retired.
type DeviceCounts struct {
	Devices      int `json:"devices"`
	Reporting    int `json:"reporting"`
	NotReporting int `json:"notReporting"`
	Unseen       int `json:"unseen"` // those of NotReporting that read remote_lost or site_lost
}

// Count adds a record or, with a sign of -1, takes it back.
func (c *DeviceCounts) Count(reporting bool, reason wire.Reason, sign int) {
	c.Devices += sign
	if reporting {
		c.Reporting += sign
	} else {
		c.NotReporting += sign
	}
	if reason.Unseen() {
		c.Unseen += sign
	}
}

// Add adds other's counts.
func (c *DeviceCounts) Add(other DeviceCounts) {
	c.Devices += other.Devices
	c.Reporting += other.Reporting
	c.NotReporting += other.NotReporting
	c.Unseen += other.Unseen
}

// A SourceCount is how many devices a source has found. A preset goes by its name, a custom
// source by its topic, and the bind topics by "bind".
type SourceCount struct {
	Source  string `json:"source"`
	Devices int    `json:"devices"`
}

// A Conflict is an id of which two brokers or sites have spoken.
type Conflict struct {
	Device string    `json:"device"`
	Holder string    `json:"holder"` // the one that the record follows, in words
	Other  string    `json:"other"`
	Time   time.Time `json:"time"` // when that last happened
}

// The states of a [Site].
const (
	SiteOnline     = "online"
	SiteCatchingUp = "catching_up" // It is online, but the centre may lack some of its changes.
	SiteOffline    = "offline"
	SiteUnknown    = "unknown" // The remote that it is read from cannot be reached.
)

// A Site is another gateway, whose uplink this one reads.
type Site struct {
	Name   string `json:"name"`
	Remote string `json:"remote,omitempty"` // empty on the gateway's own broker
	State  string `json:"state"`

	// Reason is shutdown or connection_lost for a site that is offline, if its status says so.
	Reason wire.Reason `json:"reason,omitzero"`

	// Since is when the gateway saw the site go online, offline or out of sight.
	Since time.Time `json:"since"`

	// LastContact is now for a site that is online. Otherwise it is when the gateway last
	// knew it to be, and is left out if that was before the gateway started.
	LastContact time.Time `json:"lastContact,omitzero"`

	StoreID string `json:"storeId,omitempty"`

	DeviceCounts
}

// Sites is the list of sites, by name.
type Sites struct {
	Sites []Site `json:"sites"`
}

// SiteCounts counts the sites. One that is catching up is online.
type SiteCounts struct {
	Online  int `json:"online"`
	Offline int `json:"offline"`
	Unknown int `json:"unknown"`
}
