package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"
)

const (
	// MinTTL and MaxTTL bound the length of a lease.
	MinTTL = time.Second
	MaxTTL = 365 * 24 * time.Hour

	// MaxAttributes is the most bytes of compact JSON that one device may carry.
	MaxAttributes = 4 << 10
)

// A Bind is the payload of devices/<id>/bind.
type Bind struct {
	TTL           time.Duration // zero if none was given
	Attributes    Attributes
	SetAttributes bool // if false, the device keeps its attributes
}

// ParseBind reads a bind payload. One that is not meant as a JSON object, such
// as "1" or "online", counts as empty.
func ParseBind(payload []byte) (Bind, error) {
	// A payload sent from a file may begin with a byte order mark or a blank line.
	payload = bytes.TrimLeft(payload, "\ufeff \t\r\n")
	if !bytes.HasPrefix(payload, []byte("{")) {
		return Bind{}, nil
	}
	// A map is used, since a struct's fields would also match "TTL" and "Attributes".
	var fields map[string]json.RawMessage
	err := json.Unmarshal(payload, &fields)
	if err != nil {
		return Bind{}, fmt.Errorf("payload is not a JSON object: %w", err)
	}
	var b Bind
	if raw := fields["ttl"]; given(raw) {
		b.TTL, err = parseTTL(raw)
		if err != nil {
			return Bind{}, err
		}
	}
	if raw := fields["attributes"]; given(raw) {
		b.Attributes, err = ParseAttributes(raw)
		if err != nil {
			return Bind{}, err
		}
		b.SetAttributes = true
	}
	return b, nil
}

// given treats null as absent, which is how many encoders write an unset field.
func given(raw json.RawMessage) bool { return raw != nil && string(raw) != "null" }

func parseTTL(raw json.RawMessage) (time.Duration, error) {
	s, err := strconv.ParseFloat(string(raw), 64)
	if err != nil || s != math.Trunc(s) || s < MinTTL.Seconds() || s > MaxTTL.Seconds() {
		return 0, fmt.Errorf("ttl must be a whole number of seconds from 1 to %.0f, not %.32s", MaxTTL.Seconds(), raw)
	}
	return time.Duration(s) * time.Second, nil
}

// ParseAttributes checks and compacts the value of a key "attributes", which may be absent.
func ParseAttributes(raw json.RawMessage) (Attributes, error) {
	if !given(raw) {
		return "", nil
	}
	var compact bytes.Buffer
	if raw[0] != '{' || !utf8.Valid(raw) || json.Compact(&compact, raw) != nil {
		return "", errors.New("attributes must be a JSON object in UTF-8")
	}
	switch n := compact.Len(); {
	case n > MaxAttributes:
		return "", fmt.Errorf("attributes take %d bytes; the limit is %d", n, MaxAttributes)
	case n == len("{}"):
		return "", nil
	}
	return Attributes(compact.String()), nil
}
