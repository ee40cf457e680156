// Package report is what the gateway tells operators: the JSON of the HTTP API,
// which the dashboard and the command line also read. Other programs depend on
// every name in it.
package report

import (
	"time"

	"example.com/rollcall/internal/wire"
)

// MaxListed caps each list of hubs or clients in a [Status].
const MaxListed = 100

// Status is the gateway at one moment. Its counters begin at Started.
type Status struct {
	Version   string     `json:"version"`
	StoreID   string     `json:"storeId"`
	Started   time.Time  `json:"started"`
	Now       time.Time  `json:"now"`
	Timezone  string     `json:"timezone"`          // the zone of reports that ask for none
	Problem   string     `json:"problem,omitempty"` // why commits or writes to the queue log fail
	Listeners []Listener `json:"listeners"`

	Devices    Census      `json:"devices"`
	Outages    []Outage    `json:"outages"`    // the 100 largest
	Duplicates []Duplicate `json:"duplicates"` // at most 100
	Tools      []Tool      `json:"tools"`      // the latest 100, newest first

	// UnknownPayloads holds the latest of each of the last 100 devices that sent one, newest first.
	UnknownPayloads []UnknownPayload `json:"unknownPayloads"`

	Pool    Pool    `json:"pool"`
	Broker  Broker  `json:"broker"`
	Storage Storage `json:"storage"`
	Uplink  *Uplink `json:"uplink,omitempty"`

	OutageArchive *OutageArchive `json:"outageArchive,omitempty"`

	Incidents IncidentCounts `json:"incidents"`
	Channels  []Channel      `json:"channels,omitempty"`
	Deadman   *Deadman       `json:"deadman,omitempty"`

	Remotes []Remote    `json:"remotes,omitempty"`
	Sites   *SiteCounts `json:"sites,omitempty"` // left out unless the source "sites" is on

	// Conflicts holds the last 100 ids of which two brokers or sites have spoken, newest
	// first. ConflictCount counts each such message.
	Conflicts     []Conflict `json:"conflicts,omitempty"`
	ConflictCount uint64     `json:"conflictCount,omitempty"`
}

// A Listener is where MQTT clients connect.
type Listener struct {
	Type      string `json:"type"`
	Address   string `json:"address"`
	Anonymous bool   `json:"anonymous"` // it admits clients that do not log in
}

// A Census counts the records. Those of retired devices are counted only in Retired.
type Census struct {
	Total        int                 `json:"total"`
	Max          int                 `json:"max"`
	Reporting    int                 `json:"reporting"`
	NotReporting int                 `json:"notReporting"`
	Flapping     int                 `json:"flapping"`
	Listed       int                 `json:"listed"` // counts those of Total that are on the roster
	Retired      int                 `json:"retired"`
	Reasons      map[wire.Reason]int `json:"reasons"` // counts those not reporting; a count of zero is left out
}

// An Outage is the devices that read hub_lost for one hub, while that hub is away.
type Outage struct {
	Hub     string    `json:"hub"` // empty for a tool
	Devices int       `json:"devices"`
	Since   time.Time `json:"since"` // when the latest of them was lost
}

// A Duplicate is a client id that two connections keep taking from each other.
type Duplicate struct {
	Client    string    `json:"client"`
	Addresses [2]string `json:"addresses"`
}

// A Tool is a client that got no record. Those with an assigned id are listed
// once for each host and user.
type Tool struct {
	Client    string    `json:"client"`
	User      string    `json:"user,omitempty"`
	Address   string    `json:"address"`
	Why       string    `json:"why"` // "assigned_id", "home_assistant", "ignore_clients", "role" or "uplink"
	Connected bool      `json:"connected"`
	Time      time.Time `json:"time"` // when it last connected
}

// MaxUnknownPayload is how many bytes of an [UnknownPayload] are kept.
const MaxUnknownPayload = 128

// An UnknownPayload is one on a device's status topic that its source does not understand.
type UnknownPayload struct {
	Device  string    `json:"device"` // which need not have a record
	Topic   string    `json:"topic"`
	Payload string    `json:"payload"` // its start, with U+FFFD for what is not UTF-8
	Bytes   int       `json:"bytes"`   // its whole size
	Count   uint64    `json:"count"`   // how many the device has sent since it entered the list
	Time    time.Time `json:"time"`
}

// Pool is the evaluation pool beside its limits.
type Pool struct {
	Workers             int  `json:"workers"`
	MinWorkers          int  `json:"minWorkers"`
	MaxWorkers          int  `json:"maxWorkers"`
	Running             int  `json:"running"`
	Ready               int  `json:"ready"`
	MaxQueued           int  `json:"maxQueued"`
	Blocked             int  `json:"blocked"`
	MaxBlocked          int  `json:"maxBlocked"`
	MaxBlockedPerDevice int  `json:"maxBlockedPerDevice"`
	Rejecting           bool `json:"rejecting"` // the pool has rejected an event, and has not had room since

	// NearRejecting is set while a queue whose limit would reject is half full.
	NearRejecting bool       `json:"nearRejecting"`
	LastRejection *Rejection `json:"lastRejection,omitempty"`

	Completed uint64     `json:"completed"`
	Rejected  Rejections `json:"rejected"`
}

// A Rejection is one time that the pool had no room, with its cause and what to change.
type Rejection struct {
	Time       time.Time `json:"time"`
	Limit      string    `json:"limit"`                // Limit is the setting that was met.
	Device     string    `json:"device,omitempty"`     // Device is the one whose event was rejected.
	SlowDevice string    `json:"slowDevice,omitempty"` // SlowDevice is the one for which the http strategy waited longest.
	Why        string    `json:"why"`
	Fix        string    `json:"fix"`
}

// Rejections counts rejected evaluations by the limit that they met.
type Rejections struct {
	MaxQueued           uint64 `json:"maxQueued"`
	MaxBlocked          uint64 `json:"maxBlocked"`
	MaxBlockedPerDevice uint64 `json:"maxBlockedPerDevice"`
	MaxAttributeBytes   uint64 `json:"maxAttributeBytes"`
}

// Broker is the MQTT side.
type Broker struct {
	Connections    int `json:"connections"`
	MaxConnections int `json:"maxConnections"`
	Sessions       int `json:"sessions"`

	Received     uint64 `json:"received"`
	Sent         uint64 `json:"sent"`
	Dropped      uint64 `json:"dropped"`
	Throttled    uint64 `json:"throttled"`
	StaleUnbinds uint64 `json:"staleUnbinds"`
	DuplicateIDs uint64 `json:"duplicateIds"`

	// UnknownPayloads counts those on status topics that no source understood.
	UnknownPayloads uint64 `json:"unknownPayloads"`

	// SubscriberLag is how far, in seq, the slowest connected subscriber trails.
	SubscriberLag uint64    `json:"subscriberLag"`
	Refusals      []Refusal `json:"refusals"` // by kind
}

// A Refusal counts one kind: a setting whose limit was reached, or another cause.
type Refusal struct {
	Kind  string `json:"kind"`
	Count uint64 `json:"count"`
}

// Storage is the database.
type Storage struct {
	Seq      uint64 `json:"seq"`
	Bytes    int64  `json:"bytes"`
	Commits  uint64 `json:"commits"`
	Failures uint64 `json:"failures"`
	Backlog  int    `json:"backlog"` // changes that wait for a commit
}

// Uplink is the link to a central broker.
type Uplink struct {
	Site      string    `json:"site"`
	URL       string    `json:"url"` // the address in use or last tried, without credentials
	Connected bool      `json:"connected"`
	Since     time.Time `json:"since"`           // when Connected last changed
	Error     string    `json:"error,omitempty"` // why it is not connected
	CaughtUp  bool      `json:"caughtUp"`
	Lag       uint64    `json:"lag"` // how far, in seq, the centre trails

	// RecordsBehind counts the devices whose latest change the centre is not known to have.
	RecordsBehind int `json:"recordsBehind"`
	// BehindSince is when the centre last had every record, or else the gateway's start. It is left out while CaughtUp is set.
	BehindSince time.Time `json:"behindSince,omitzero"`

	SpoolMessages int    `json:"spoolMessages"`
	SpoolBytes    int64  `json:"spoolBytes"`
	MaxSpoolBytes int64  `json:"maxSpoolBytes"`
	Forwarded     uint64 `json:"forwarded"` // messages that the centre has taken
	Received      uint64 `json:"received"`
	Dropped       uint64 `json:"dropped"` // messages that did not fit in the spool
	Refused       uint64 `json:"refused"` // messages that the centre refused
	Expired       uint64 `json:"expired"` // messages whose expiry passed while they waited
}

// A Sample is a point of the chart of devices over time.
type Sample struct {
	Time      time.Time `json:"time"`
	Reporting int       `json:"reporting"`
	Total     int       `json:"total"`
}
