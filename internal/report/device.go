package report

import (
	"time"

	"example.com/rollcall/internal/wire"
)

// A Device is a record, and all that explains it.
type Device struct {
	Record      wire.Record `json:"record"`
	Explanation string      `json:"explanation"` // a sentence or two for a person
	Rule        Rule        `json:"rule"`
	Bindings    []Binding   `json:"bindings"`

	// Remote and Site name where the gateway hears of the device, unless that is its own broker.
	Remote string `json:"remote,omitempty"`
	Site   string `json:"site,omitempty"`

	// Roster is the device's entry on the roster, if it has one.
	Roster *RosterEntry `json:"roster,omitempty"`

	// These four are left out where they are not known. Only LastHeard can be from before the gateway's start.
	Address       string     `json:"address,omitempty"` // the address of the connection that last bound it
	LastHeard     time.Time  `json:"lastHeard,omitzero"`
	LastEvaluated time.Time  `json:"lastEvaluated,omitzero"`
	Duplicate     *Duplicate `json:"duplicate,omitempty"`

	Deadlines   []Deadline    `json:"deadlines"` // the running deadlines, soonest first
	StatusTopic string        `json:"statusTopic,omitempty"`
	History     []wire.Record `json:"history"` // the latest 20, newest first

	// Stops has the latest times at which the gateway did not run, newest first. No record speaks for those.
	Stops []Stop `json:"stops,omitempty"`

	// Refusal is the latest that kept the device's client out or closed it, until that is let in.
	Refusal *Refused `json:"refusal,omitempty"`

	// UnknownPayload is set while the device is in the list of that name in the [Status].
	UnknownPayload *UnknownPayload `json:"unknownPayload,omitempty"`
}

// A Stop is a stretch of time in which the gateway did not run.
type Stop struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// A Rule is the [[devices]] entry that applies. Its times are in seconds.
type Rule struct {
	Number       int         `json:"number"` // from 1; 0 is the default
	Match        string      `json:"match"`
	Labels       wire.Labels `json:"labels,omitempty"`
	Strategy     string      `json:"strategy"`
	URL          string      `json:"url,omitempty"` // without credentials or query
	Timeout      float64     `json:"timeout,omitempty"`
	OfflineGrace float64     `json:"offlineGrace,omitempty"`
	TTL          float64     `json:"ttl,omitempty"`
}

// A Binding is one reason that a device is bound.
type Binding struct {
	Kind    string  `json:"kind"` // "direct", "explicit" or "lease"
	Client  string  `json:"client"`
	User    string  `json:"user,omitempty"`
	Address string  `json:"address,omitempty"`
	TTL     float64 `json:"ttl,omitempty"` // the length of a lease, in seconds
}

// A Deadline is when a device will be evaluated, unless something happens first.
type Deadline struct {
	Kind string    `json:"kind"` // "heartbeat", "lease", "grace", "retry" or "flapping"
	At   time.Time `json:"at"`
}

// A Change is a new record, or a deletion, of which only Device and Seq are set.
type Change struct {
	wire.Record
	Forgotten bool
}
