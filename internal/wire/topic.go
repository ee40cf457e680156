// Package wire is what rollcall's clients see: topic names, the bind payload
// and the presence record. Other programs depend on every byte of it.
package wire

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// PresenceRoot is the topic level under which only the gateway publishes.
	PresenceRoot = "presence"

	// MaxID is the longest device id, in bytes.
	MaxID = 256

	presencePrefix = PresenceRoot + "/"
	devicesPrefix  = "devices/"
)

// The last level of the topics that change a binding.
const (
	VerbBind   = "bind"
	VerbUnbind = "unbind"
)

var (
	escaper   = strings.NewReplacer("/", "%2F", "+", "%2B", "#", "%23", "%", "%25")
	unescaper = strings.NewReplacer("%2F", "/", "%2B", "+", "%23", "#", "%25", "%")
)

// CheckID says why id cannot name a device, or returns nil.
func CheckID(id string) error {
	switch {
	case id == "" || len(id) > MaxID:
		return fmt.Errorf("a device id has 1 to %d bytes, not %d", MaxID, len(id))
	case !utf8.ValidString(id) || strings.IndexByte(id, 0) >= 0:
		return fmt.Errorf("device id %q is not UTF-8 text", id)
	}
	return nil
}

// Escape returns id as one topic level.
func Escape(id string) string { return escaper.Replace(id) }

// Unescape returns the id that a topic level names. A % that starts none of
// the four escapes is itself.
func Unescape(level string) string {
	if !strings.Contains(level, "%") {
		return level // shares its memory with the topic
	}
	return unescaper.Replace(level)
}

// PresenceTopic returns the topic of a device's record.
func PresenceTopic(id string) string { return presencePrefix + Escape(id) }

// PresenceID returns the device whose record is on topic.
func PresenceID(topic string) (id string, ok bool) {
	level, ok := strings.CutPrefix(topic, presencePrefix)
	if !ok || strings.Contains(level, "/") {
		return "", false
	}
	return Unescape(level), true
}

// DeviceTopic returns devices/<id>/<rest>.
func DeviceTopic(id, rest string) string { return devicesPrefix + Escape(id) + "/" + rest }

// SplitDeviceTopic is the inverse of [DeviceTopic].
func SplitDeviceTopic(topic string) (id, rest string, ok bool) {
	tail, ok := strings.CutPrefix(topic, devicesPrefix)
	if !ok {
		return "", "", false
	}
	level, rest, ok := strings.Cut(tail, "/")
	return Unescape(level), rest, ok
}
