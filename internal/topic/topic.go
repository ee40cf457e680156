// Package topic matches MQTT topics against filters.
package topic

import (
	"errors"
	"fmt"
	"strings"
)

// CheckFilter says why filter is not a valid MQTT topic filter, or returns nil.
func CheckFilter(filter string) error {
	if filter == "" {
		return errors.New("a topic filter cannot be empty")
	}
	for rest, more := filter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if level == "#" && more || len(level) > 1 && HasWildcard(level) {
			return fmt.Errorf("topic filter %q: + must be a whole level, and # the whole last level", filter)
		}
	}
	return nil
}

// HasWildcard reports whether s holds a + or a #.
func HasWildcard(s string) bool { return strings.Contains(s, "+") || strings.Contains(s, "#") }

// Match reports whether a valid filter matches topic.
func Match(filter, topic string) bool {
	rest, ok := Cut(filter, topic)
	return ok && rest == "" && !Hides(filter, topic)
}

// Cut matches a piece of a valid filter with the start of topic, and returns the rest of
// topic. It serves patterns that have placeholders of their own between such pieces.
// They must ask [Hides] about their first piece.
func Cut(piece, topic string) (rest string, ok bool) {
	for i := range len(piece) {
		switch c := piece[i]; {
		case c == '#':
			return "", true
		case c == '+':
			_, topic = CutLevel(topic)
		case topic != "" && topic[0] == c:
			topic = topic[1:]
		default:
			return "", topic == "" && piece[i:] == "/#" // a/# matches a
		}
	}
	return topic, true
}

// CutLevel returns the first level of topic, and the rest from the slash on.
func CutLevel(topic string) (level, rest string) {
	if i := strings.IndexByte(topic, '/'); i >= 0 {
		return topic[:i], topic[i:]
	}
	return topic, ""
}

// IsSystem reports whether topic begins with a $, as $SYS/broker/uptime does.
func IsSystem(topic string) bool { return strings.HasPrefix(topic, "$") }

// Hides reports whether filter begins with a wildcard and topic is a system topic, which
// MQTT does not let such a filter match.
func Hides(filter, topic string) bool {
	return IsSystem(topic) && filter != "" && HasWildcard(filter[:1])
}

// Overlap reports whether some topic matches both of two valid filters. It treats system
// topics like any other.
func Overlap(a, b string) bool {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	for ; len(x) > 0 && len(y) > 0; x, y = x[1:], y[1:] {
		if x[0] == "#" || y[0] == "#" {
			return true
		}
		if x[0] != y[0] && x[0] != "+" && y[0] != "+" {
			return false
		}
	}
	rest := append(x, y...)
	return len(rest) == 0 || rest[0] == "#"
}

// Covers reports whether the valid filter wide matches every topic that narrow does.
func Covers(wide, narrow string) bool {
	if Hides(wide, narrow) {
		return false
	}
	for {
		w, wideRest := CutLevel(wide)
		n, narrowRest := CutLevel(narrow)
		switch {
		case w == "#":
			return true
		case n == "#" || w != n && w != "+":
			return false
		case wideRest == "" || narrowRest == "":
			return wideRest == narrowRest || wideRest == "/#"
		}
		wide, narrow = wideRest[1:], narrowRest[1:]
	}
}

// Prefix returns what all topics that filter matches begin with, and whether
// that is the only one.
func Prefix(filter string) (prefix string, exact bool) {
	i := strings.IndexAny(filter, "+#")
	switch {
	case i < 0:
		return filter, true
	case filter[i] == '#':
		return strings.TrimSuffix(filter[:i], "/"), false
	}
	return filter[:i], false
}
