package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits of a device's entry on the roster. Sizes are in bytes.
const (
	MaxLabels   = 16
	MaxLabelKey = 64
	// MaxLabelValue also limits a device's name.
	MaxLabelValue = 256
)

// Labels is a set of keys, each with a value. The zero value has none. It is a string so
// that records can share and compare it: each key and each value ends with a zero byte,
// and the keys are in order.
type Labels string

// A Label is one key and its value.
type Label struct{ Key, Value string }

// NewLabels trims the keys and values, puts the keys in lower case, and leaves out the
// labels without a value. It refuses a key that is given twice, and what passes the limits.
func NewLabels(list ...Label) (Labels, error) {
	var kept []Label
	for _, l := range list {
		l = Label{LabelKey(l.Key), strings.TrimSpace(l.Value)}
		if err := CheckLabelKey(l.Key); err != nil {
			return "", err
		}
		if err := CheckText(l.Value); err != nil {
			return "", fmt.Errorf("label %q %w", l.Key, err)
		}
		if l.Value != "" {
			kept = append(kept, l)
		}
	}
	if len(kept) > MaxLabels {
		return "", fmt.Errorf("%d labels are more than the %d allowed", len(kept), MaxLabels)
	}
	slices.SortFunc(kept, func(a, b Label) int { return strings.Compare(a.Key, b.Key) })
	var b []byte
	for i, l := range kept {
		if i > 0 && l.Key == kept[i-1].Key {
			return "", fmt.Errorf("label %q is given twice", l.Key)
		}
		b = append(append(append(append(b, l.Key...), 0), l.Value...), 0)
	}
	return Labels(b), nil
}

// LabelsOf is [NewLabels] for a map of keys to values.
func LabelsOf(values map[string]string) (Labels, error) {
	var list []Label
	for _, key := range slices.Sorted(maps.Keys(values)) {
		list = append(list, Label{key, values[key]})
	}
	return NewLabels(list...)
}

// LabelKey returns a key as it is stored: trimmed, and in lower case.
func LabelKey(key string) string { return strings.ToLower(strings.TrimSpace(key)) }

// CheckLabelKey says why a result of [LabelKey] cannot be a key, or returns nil.
func CheckLabelKey(key string) error {
	switch {
	case key == "" || len(key) > MaxLabelKey:
		return fmt.Errorf("a label's key has 1 to %d bytes, not %d", MaxLabelKey, len(key))
	case !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl):
		return fmt.Errorf("the label key %q is not one line of UTF-8 text", key)
	case strings.Contains(key, "="):
		return fmt.Errorf("the label key %q has an equals sign, which separates a key from its value in a selector", key)
	}
	return nil
}

// CheckText says why text cannot be a name or a label's value, or returns nil. The
// error continues a sentence that starts with what the text is.
func CheckText(text string) error {
	switch {
	case len(text) > MaxLabelValue:
		return fmt.Errorf("has %d bytes, and may have at most %d", len(text), MaxLabelValue)
	case !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0:
		return errors.New("is not UTF-8 text")
	}
	return nil
}

// All yields the keys in order, each with its value.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for rest := string(l); rest != ""; {
			var key, value string
			key, rest, _ = strings.Cut(rest, "\x00")
			value, rest, _ = strings.Cut(rest, "\x00")
			if !yield(key, value) {
				return
			}
		}
	}
}

// Get returns the value of a key, or "" if there is no such label.
func (l Labels) Get(key string) string {
	for k, value := range l.All() {
		if k == key {
			return value
		}
	}
	return ""
}

// String returns the labels for a person, as in "customer=acme, line=north".
func (l Labels) String() string {
	var pairs []string
	for key, value := range l.All() {
		pairs = append(pairs, key+"="+value)
	}
	return strings.Join(pairs, ", ")
}

func (l Labels) appendJSON(b []byte) []byte {
	b = append(b, '{')
	empty := len(b)
	for key, value := range l.All() {
		if len(b) > empty {
			b = append(b, ',')
		}
		b = appendString(append(appendString(b, key), ':'), value)
	}
	return append(b, '}')
}

// MarshalJSON returns an object.
func (l Labels) MarshalJSON() ([]byte, error) { return l.appendJSON(nil), nil }

// UnmarshalJSON reads an object of strings, under the rules of [NewLabels].
func (l *Labels) UnmarshalJSON(object []byte) (err error) {
	var values map[string]string
	if json.Unmarshal(object, &values) != nil {
		return errors.New(`labels must be an object of strings, such as {"customer":"acme"}`)
	}
	*l, err = LabelsOf(values)
	return err
}

// UnmarshalTOML reads a table of strings. In a config, labels select devices, so an empty
// value is refused: leaving that label out would select more devices than was meant.
func (l *Labels) UnmarshalTOML(value any) (err error) {
	table, ok := value.(map[string]any)
	values := map[string]string{}
	for key, v := range table {
		values[key], _ = v.(string)
		ok = ok && strings.TrimSpace(values[key]) != ""
	}
	if !ok {
		return errors.New(`labels are a table with text in quotes for each key, such as { customer = "acme" }`)
	}
	*l, err = LabelsOf(values)
	return err
}

// A Listing is what admins have said of a device. The zero value is that of a device
// that is neither on the roster nor blocked.
type Listing struct {
	// Listed is set if the device is on the roster. Without it, a name, labels and Retired
	// are those that the device has at its site.
	Listed bool `json:"-"`

	Name   string `json:"name"`
	Labels Labels `json:"labels"`

	// Parent is the id of a device that this one depends on, such as its router.
	Parent string `json:"-"`

	Retired bool `json:"retired"`

	// Blocked is set if the id may neither connect nor be bound.
	Blocked bool `json:"-"`

	// Parts is set only for a site's device that is on this gateway's roster too.
	Parts ListingParts `json:"-"`
}
