package report

import "time"

// Test is the type of the notification that "rollcall notify test" sends. Its incident has the id 0.
const Test NotificationType = "test"

// A Channel is the state of one [[notify]] entry.
type Channel struct {
	Name string `json:"name"`
	Type string `json:"type"`

	Waiting       int   `json:"waiting"`
	BehindSeconds int64 `json:"behindSeconds"` // how long the oldest has waited, since the start at most
	Stuck         bool  `json:"stuck"`         // it fails, and is five minutes behind

	Error        string    `json:"error,omitempty"` // why the last attempt failed, if it did
	FailingSince time.Time `json:"failingSince,omitzero"`
	LastSent     time.Time `json:"lastSent,omitzero"`

	// Each notification that no longer waits is in one of these four counts.
	Sent       uint64 `json:"sent"`
	Summarized uint64 `json:"summarized"` // a summary or a later notification stood for it
	Refused    uint64 `json:"refused"`    // the receiver would not take it
	Dropped    uint64 `json:"dropped"`    // it waited for a day, or too many waited

	Failures uint64 `json:"failures"` // attempts that failed
}

// A ChannelTest is the outcome of a test notification.
type ChannelTest struct {
	Channel   string `json:"channel"`
	Delivered bool   `json:"delivered"`
	Answer    string `json:"answer"` // what the receiver said, or why it could not be reached
}

// Deadman is the state of the dead man's switch.
type Deadman struct {
	LastPing time.Time `json:"lastPing,omitzero"`
	Error    string    `json:"error,omitempty"` // why the last ping failed or was withheld
}
