package sources

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"example.com/rollcall/internal/wire"
)

// A rule is a compiled [Source].
type rule struct {
	Source
	id       template // unused with an IDField
	hub      template
	kind     Kind
	dialect  dialect
	patterns []pattern // the first that matches decides
}

// match returns the first pattern that fits a topic, or nil.
func (r *rule) match(topic string, c *captures) *pattern {
	for i := range r.patterns {
		if p := &r.patterns[i]; p.match(topic, c) {
			return p
		}
	}
	return nil
}

// signal reads a message whose topic has matched.
func (r *rule) signal(p *pattern, c *captures, payload []byte) Signal {
	sig := Signal{Kind: cmp.Or(p.kind, r.kind)}
	if r.IDField == "" {
		sig.ID = r.id.fill(c)
	} else {
		sig.ID, _ = field(payload, r.IDField)
	}
	if sig.ID == "" {
		return Signal{}
	}
	sig.ID = r.IDPrefix + sig.ID
	if r.Hub != "" {
		sig.Hub = r.IDPrefix + r.hub.fill(c)
	}
	if wire.CheckID(sig.ID) != nil {
		return Signal{}
	}
	if sig.Hub != "" && (sig.Hub == sig.ID || wire.CheckID(sig.Hub) != nil) {
		sig.Hub = ""
	}
	switch p.means {
	case meansPayload:
		sig.State, sig.Status = r.state(payload), r.IDField == ""
	case meansOnline:
		sig.State = Online
	case meansOffline:
		sig.State = Offline
	case meansHeard:
		sig.State = Heard
	}
	if sig.State == Offline && r.TakesChildren {
		sig.Takes = sig.ID + "/"
	}
	return sig
}

func (r *rule) state(payload []byte) State {
	if r.dialect != nil {
		if state := r.dialect.state(payload); state != None {
			return state
		}
	}
	payload = trim(payload)
	if r.Field == "" || isBare(payload) {
		return r.stateOf(string(payload))
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(payload, &object) != nil {
		return None
	}
	value, present := object[r.Field]
	if !present {
		return r.stateOf(r.Absent)
	}
	word, _ := scalar(value)
	return r.stateOf(word)
}

// trim takes off the space around a payload, and the NUL that ends a string in C.
func trim(payload []byte) []byte { return bytes.TrimSpace(bytes.TrimRight(payload, "\x00")) }

func (r *rule) stateOf(word string) State {
	switch {
	case slices.Contains(r.Online, word):
		return Online
	case slices.Contains(r.Offline, word):
		return Offline
	case slices.Contains(r.Asleep, word):
		return Asleep
	}
	return None
}

// spell returns the payload for Online or Offline, in the same form (such as bare or JSON) as the payload like.
func (r *rule) spell(state State, like []byte) []byte {
	if r.dialect != nil {
		if payload := r.dialect.spell(state, like); payload != nil {
			return payload
		}
	}
	word := r.Offline[0]
	if state == Online {
		word = r.Online[0]
	}
	if r.Field == "" || isBare(like) {
		return []byte(word)
	}
	// The new value keeps the JSON type of the old one: a literal or a string. Strings always marshal.
	key, _ := json.Marshal(r.Field)
	_, wasLiteral := field(like, r.Field)
	if _, isLiteral := scalar([]byte(word)); wasLiteral && isLiteral {
		return fmt.Appendf(nil, "{%s:%s}", key, word)
	}
	value, _ := json.Marshal(word)
	return fmt.Appendf(nil, "{%s:%s}", key, value)
}

func isBare(payload []byte) bool {
	payload = trim(payload)
	return len(payload) > 0 && payload[0] != '{'
}

// field returns the [scalar] under key in a JSON object.
func field(payload []byte, key string) (text string, isLiteral bool) {
	var object map[string]json.RawMessage
	if json.Unmarshal(trim(payload), &object) != nil {
		return "", false
	}
	return scalar(object[key])
}

// scalar returns the text of a JSON string, or of a literal: a number, true or
// false. Anything else gives "".
func scalar(value []byte) (text string, isLiteral bool) {
	if json.Unmarshal(value, &text) == nil { // a string or null
		return text, false
	}
	if !json.Valid(value) || value[0] == '{' || value[0] == '[' {
		return "", false
	}
	return string(value), true
}
