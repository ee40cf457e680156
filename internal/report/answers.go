package report

import "example.com/rollcall/internal/wire"

// A Page is part of a list of devices.
type Page struct {
	Devices []wire.Record `json:"devices"`
	Next    string        `json:"next,omitempty"` // the "after" of the next page; empty on the last
}

// History is a device's latest records, newest first.
type History struct {
	History []wire.Record `json:"history"`
}

// Trend is the chart of devices over time, oldest first.
type Trend struct {
	Samples []Sample `json:"samples"`
}

// Forgotten is the outcome of forgetting the devices that match a selector.
type Forgotten struct {
	Forgotten int `json:"forgotten"`
	Bound     int `json:"bound"`  // counts the devices that were kept, being bound
	Listed    int `json:"listed"` // counts those that were kept, being on the roster or blocked
}

// A Failure is the body of an answer whose status is 400 or more.
type Failure struct {
	Error string `json:"error"`
}
