package accounts

import (
	"strings"
	"unsafe"

	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/wire"
)

// An id with a % in it has several spellings in a topic: 50% is both 50%25 and
// 50%. So ids are compared as [wire.Unescape] reads them, but in place, since
// this runs for each message delivered.

const (
	devicesPrefix  = "devices/"
	presencePrefix = wire.PresenceRoot + "/"
)

// namesID reports whether the second level of topic is a device id.
func namesID(topic string) bool {
	return strings.HasPrefix(topic, devicesPrefix) || strings.HasPrefix(topic, presencePrefix)
}

// cutByte returns the first byte that s spells, and the rest of s.
func cutByte(s string) (b byte, rest string) {
	if s[0] == '%' && len(s) >= 3 {
		switch s[1:3] {
		case "2F":
			return '/', s[3:]
		case "2B":
			return '+', s[3:]
		case "23":
			return '#', s[3:]
		case "25":
			return '%', s[3:]
		}
	}
	return s[0], s[1:]
}

// cutSpelling cuts any spelling of id from the front of s, within one level.
func cutSpelling(s, id string) (rest string, ok bool) {
	for i := range len(id) {
		if s == "" || s[0] == '/' {
			return "", false
		}
		var b byte
		b, s = cutByte(s)
		if b != id[i] {
			return "", false
		}
	}
	return s, true
}

// spells reports whether level names id. Nothing names the id "".
func spells(level, id string) bool {
	rest, ok := cutSpelling(level, id)
	return ok && rest == "" && id != ""
}

// spellsAny reports whether level names an id that fits one of globs.
func spellsAny(level string, globs []string) bool {
	if len(globs) == 0 {
		return false
	}
	var id [wire.MaxID]byte
	n := 0
	for ; level != "" && n < len(id); n++ {
		id[n], level = cutByte(level)
	}
	// A conversion would allocate. The string does not outlive the call.
	return n > 0 && level == "" && glob.MatchAny(globs, unsafe.String(&id[0], n))
}
