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
func HasWildcard(s string) bool { return strings.ContainsAny(s, "+#") }

// Match reports whether filter matches topic.
func Match(filter, topic string) bool {
	if hidden(topic) && filter != "" && HasWildcard(filter[:1]) {
		return false
	}
	for {
		want, filterRest, filterMore := strings.Cut(filter, "/")
		level, topicRest, topicMore := strings.Cut(topic, "/")
		switch {
		case want == "#":
			return true
		case want != "+" && want != level:
			return false
		case !topicMore:
			return !filterMore || filterRest == "#" // a/# matches a
		case !filterMore:
			return false
		}
		filter, topic = filterRest, topicRest
	}
}

// hidden reports whether a wildcard in the first level passes topic by.
func hidden(topic string) bool { return strings.HasPrefix(topic, "$") }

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
