package uplink

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	"example.com/rollcall/internal/topic"
	"example.com/rollcall/internal/wire"
)

// The site's own topics at the centre, beside presence/.
const (
	statusTopic     = "status"
	checkpointTopic = "checkpoint"
)

// Reserved reports whether a topic of the site would collide at the centre with
// one that the uplink writes. Such a topic crosses in neither direction.
func Reserved(local string) bool {
	root, _, _ := strings.Cut(local, "/")
	return local == statusTopic || local == checkpointTopic || root == wire.PresenceRoot
}

func matchAny(filters []string, name string) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return topic.Match(filter, name) })
}

// topics names a site's topics at the centre.
type topics struct{ prefix, status, checkpoint, presence string }

func newTopics(site string) topics {
	prefix := "sites/" + site + "/"
	return topics{prefix, prefix + statusTopic, prefix + checkpointTopic, prefix + wire.PresenceRoot + "/"}
}

// record returns the topic of a device's record. It escapes what the site does, and
// also the characters that make some brokers hang up, or that they take for a wildcard.
func (t topics) record(id string) string {
	level := wire.Escape(id)
	if level == "*" || level == ">" {
		return t.presence + url.QueryEscape(level)
	}
	b := append(make([]byte, 0, len(t.presence)+len(level)), t.presence...)
	for _, r := range level {
		if unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r) {
			b = append(b, url.PathEscape(string(r))...)
		} else {
			b = append(b, string(r)...)
		}
	}
	return string(b)
}

// device is the inverse of record. It returns "" for a topic that no record has.
func (t topics) device(name string) string {
	id, err := url.PathUnescape(strings.TrimPrefix(name, t.presence))
	if err == nil && t.record(id) == name {
		return id
	}
	return ""
}

func (t topics) isRecord(name string) bool {
	level, ok := strings.CutPrefix(name, t.presence)
	return ok && !strings.ContainsAny(level, "/+#")
}
