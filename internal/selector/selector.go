// Package selector chooses devices by their ids and labels. Rules, alerts, maintenance
// windows, observers, reports and the API all use it, so they cannot disagree.
package selector

import (
	"fmt"
	"slices"
	"strings"

	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/wire"
)

// A Selector chooses the devices whose id fits one of its globs, and that have all of
// its labels. The zero value chooses every device.
type Selector struct {
	// Globs apply to the id. Without any, every id fits.
	Globs []string

	// Labels have a glob as their value. A device without the label fits no glob, not even "*".
	Labels []wire.Label
}

// New returns the selector that a config or a JSON body describes. Empty globs are left out.
func New(labels wire.Labels, globs ...string) Selector {
	var s Selector
	for _, g := range globs {
		if g != "" {
			s.Globs = append(s.Globs, g)
		}
	}
	for key, value := range labels.All() {
		s.Labels = append(s.Labels, wire.Label{Key: key, Value: value})
	}
	return s
}

// Parse returns the selector of a query or a command line, where a label is "key=value".
func Parse(globs, labels []string) (Selector, error) {
	s := New("", globs...)
	for _, text := range labels {
		key, value, _ := strings.Cut(text, "=")
		label := wire.Label{Key: wire.LabelKey(key), Value: strings.TrimSpace(value)}
		if label.Key == "" || label.Value == "" {
			return Selector{}, fmt.Errorf("must be a key and a value, such as customer=acme, not %q", text)
		}
		s.Labels = append(s.Labels, label)
	}
	return s, nil
}

// Matches reports whether s chooses a device. It does not allocate.
func (s Selector) Matches(id string, labels wire.Labels) bool {
	return s.MatchesID(id) && s.MatchesLabels(labels)
}

// MatchesID reports whether s would choose a device that had the right labels.
func (s Selector) MatchesID(id string) bool { return len(s.Globs) == 0 || glob.MatchAny(s.Globs, id) }

// MatchesLabels reports whether s would choose a device that had the right id.
func (s Selector) MatchesLabels(labels wire.Labels) bool {
	for _, want := range s.Labels {
		if value := labels.Get(want.Key); value == "" || !glob.Match(want.Value, value) {
			return false
		}
	}
	return true
}

// IsZero reports whether s has neither a glob nor a label.
func (s Selector) IsZero() bool { return len(s.Globs) == 0 && len(s.Labels) == 0 }

// Equal reports whether two selectors are written alike.
func (s Selector) Equal(other Selector) bool {
	return slices.Equal(s.Globs, other.Globs) && slices.Equal(s.Labels, other.Labels)
}

// String describes s for a person, as in "pump-* or valve-*, customer=acme".
func (s Selector) String() string {
	var parts []string
	if len(s.Globs) > 0 {
		parts = append(parts, strings.Join(s.Globs, " or "))
	}
	for _, l := range s.Labels {
		parts = append(parts, l.Key+"="+l.Value)
	}
	if len(parts) == 0 {
		return "*"
	}
	return strings.Join(parts, ", ")
}
