package uplink

import (
	"net/url"
	"slices"
	"strings"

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
	prefix := wire.SitesRoot + "/" + site + "/"
	return topics{prefix, prefix + statusTopic, prefix + checkpointTopic, prefix + wire.PresenceRoot + "/"}
}

// record returns the topic of a device's record.
func (t topics) record(id string) string {
	return t.presence + wire.EscapeForAnyBroker(id)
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
