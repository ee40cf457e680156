package wire

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// A Reason says why a record reads as it does.
type Reason uint8

// The numbers are stored on disk: add new reasons at the end.
const (
	Bound Reason = iota
	Unbound
	Disconnected
	ConnectionLost
	KeepaliveTimeout
	Kicked
	HubLost
	LeaseExpired
	Silent
	Strategy
	StrategyError
	Overloaded
	Shutdown
	Restart
	NeverSeen
	Blocked
	RemoteLost
	SiteLost

	// Reasons is the number of reasons.
	Reasons = iota
)

var reasonNames = [Reasons]string{
	"bound", "unbound", "disconnected", "connection_lost", "keepalive_timeout", "kicked", "hub_lost",
	"lease_expired", "silent", "strategy", "strategy_error", "overloaded", "shutdown", "restart",
	"never_seen", "blocked", "remote_lost", "site_lost",
}

func (r Reason) String() string { return reasonNames[r] }

// Undecided reports whether the device's evaluation was rejected or failed.
func (r Reason) Undecided() bool { return r == Overloaded || r == StrategyError }

// Unseen reports whether the reason says only that the gateway cannot see the device.
func (r Reason) Unseen() bool { return r == RemoteLost || r == SiteLost }

// StateUnknown reports whether the reason is trouble of the gateway's own, so that the device may well be
// there. Such time counts neither as up nor as down.
func (r Reason) StateUnknown() bool { return r.Undecided() || r.Unseen() }

// MarshalText returns the reason's name on the wire.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads a reason's name.
func (r *Reason) UnmarshalText(name []byte) error {
	i := slices.Index(reasonNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("unknown reason %q", name)
	}
	*r = Reason(i)
	return nil
}

// Attributes is a compact JSON object, or empty for none. It is a string so
// that records can share and compare it.
type Attributes string

// MarshalJSON returns the object itself.
func (a Attributes) MarshalJSON() ([]byte, error) {
	if a == "" {
		return []byte("{}"), nil
	}
	return []byte(a), nil
}

// UnmarshalJSON keeps the object as it is written.
func (a *Attributes) UnmarshalJSON(object []byte) error {
	*a = Attributes(object)
	return nil
}

// A Record is the payload of presence/<id>. The tags serve decoding;
// [Record.AppendJSON] is the only encoder.
type Record struct {
	Device      string     `json:"device"`
	IsReporting bool       `json:"isReporting"`
	IsBound     bool       `json:"isBound"`
	Reason      Reason     `json:"reason"`
	Seq         uint64     `json:"seq"`
	Since       time.Time  `json:"since"`
	Time        time.Time  `json:"time"`
	Via         string     `json:"via"`
	Attributes  Attributes `json:"attributes"`
	Flapping    bool       `json:"flapping"`

	// Origin is not published.
	Origin Origin `json:"-"`

	// Of the listing, only the name, the labels and whether it is retired are published.
	Listing
}

// MarshalJSON returns the record as it is published.
func (r Record) MarshalJSON() ([]byte, error) { return r.AppendJSON(nil), nil }

// AppendJSON appends the record as it is published. Records are stored in a
// compact form and encoded for each subscriber, so this does not allocate.
func (r Record) AppendJSON(b []byte) []byte {
	b = appendString(append(b, `{"device":`...), r.Device)
	b = strconv.AppendBool(append(b, `,"isReporting":`...), r.IsReporting)
	b = strconv.AppendBool(append(b, `,"isBound":`...), r.IsBound)
	b = appendString(append(b, `,"reason":`...), r.Reason.String())
	b = strconv.AppendUint(append(b, `,"seq":`...), r.Seq, 10)
	b = appendTimes(b, r.Since, r.Time)
	if r.Via != "" {
		b = appendString(append(b, `,"via":`...), r.Via)
	}
	if r.Attributes != "" {
		b = append(append(b, `,"attributes":`...), r.Attributes...)
	}
	if r.Flapping {
		b = append(b, `,"flapping":true`...)
	}
	if r.Name != "" {
		b = appendString(append(b, `,"name":`...), r.Name)
	}
	if r.Labels != "" {
		b = r.Labels.appendJSON(append(b, `,"labels":`...))
	}
	if r.Retired {
		b = append(b, `,"retired":true`...)
	}
	return append(b, '}')
}

func appendString(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(s) // a string always encodes
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), s...), '"')
}

// appendTimes writes the fields since and time. They are equal in most records, and copying
// a time is much cheaper than formatting it.
func appendTimes(b []byte, since, changed time.Time) []byte {
	b = append(b, `,"since":`...)
	start := len(b)
	b = appendTime(b, since)
	formatted := b[start:]
	b = append(b, `,"time":`...)
	if changed.Equal(since) {
		return append(b, formatted...)
	}
	return appendTime(b, changed)
}

// appendTime writes milliseconds by hand: package time has a fast path for
// plain RFC 3339 only.
func appendTime(b []byte, t time.Time) []byte {
	b = t.UTC().AppendFormat(append(b, '"'), time.RFC3339)
	ms := t.Nanosecond() / 1e6
	return append(b[:len(b)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z', '"')
}
