package accounts

import (
	"strings"

	"example.com/rollcall/internal/wire"
)

// A filter is the topic of an ACL line. Names are compared with the topic and
// never pasted into the filter, so nothing in them can act as a wildcard, and
// all connections share the one copy.
type filter []token

type token struct {
	kind tokenKind
	isID bool   // in the second level, where some topics have a device id
	text string // of a literal
	id   string // text unescaped
}

type tokenKind uint8

const (
	literal   tokenKind = iota // has no slash
	slash                      // between levels
	oneLevel                   // +
	allLevels                  // #
	clientID                   // %c
	userName                   // %u
)

// compile takes a valid topic filter.
func compile(text string, isPattern bool) filter {
	var f filter
	for i, level := range strings.Split(text, "/") {
		if i > 0 {
			f = append(f, token{kind: slash})
		}
		for level != "" {
			var t token
			t, level = cutToken(level, isPattern)
			t.isID = i == 1
			f = append(f, t)
		}
	}
	return f
}

func cutToken(level string, isPattern bool) (t token, rest string) {
	switch level {
	case "+":
		return token{kind: oneLevel}, ""
	case "#":
		return token{kind: allLevels}, ""
	}
	n := 0
	for ; n < len(level); n++ {
		if isPattern && (strings.HasPrefix(level[n:], "%c") || strings.HasPrefix(level[n:], "%u")) {
			break
		}
	}
	switch {
	case n > 0:
		return token{kind: literal, text: level[:n], id: wire.Unescape(level[:n])}, level[n:]
	case level[1] == 'c':
		return token{kind: clientID}, level[2:]
	}
	return token{kind: userName}, level[2:]
}

// names are what %c and %u stand for. A filter that needs an empty one matches nothing.
type names struct{ clientID, user string }

func (n names) of(kind tokenKind) string {
	if kind == clientID {
		return n.clientID
	}
	return n.user
}

// A matcher compares filters with one topic. Where a name could be read in two
// ways, a grant takes the one that is surely the client's, and a deny both.
type matcher struct {
	names
	topic   string
	namesID bool // the topic's second level is a device id
	denying bool
}

func (m *matcher) matchesAny(filters []filter) bool {
	system := strings.HasPrefix(m.topic, "$")
	for _, f := range filters {
		switch {
		case system && (f[0].kind == oneLevel || f[0].kind == allLevels):
			// As in a subscription, a leading wildcard passes $SYS and the like by.
		case !m.denying && (system || m.namesID) && f.hasNameInRoot():
			// Or %c/# would give a client called "devices" every device.
		case m.matches(f, m.topic):
			return true
		}
	}
	return false
}

func (f filter) hasNameInRoot() bool {
	for i := 0; i < len(f) && f[i].kind != slash; i++ {
		if f[i].kind == clientID || f[i].kind == userName {
			return true
		}
	}
	return false
}

// matches compares the rest of a filter with s, the rest of the topic.
func (m *matcher) matches(f filter, s string) bool {
	for i := range f {
		ok := true
		switch t := &f[i]; t.kind {
		case literal:
			if t.isID && m.namesID {
				s, ok = cutSpelling(s, t.id)
			} else {
				s, ok = strings.CutPrefix(s, t.text)
			}
		case slash:
			if s == "" {
				return i+1 < len(f) && f[i+1].kind == allLevels // a/# matches a
			}
			s, ok = strings.CutPrefix(s, "/")
		case oneLevel:
			level, _, _ := strings.Cut(s, "/")
			s = s[len(level):]
		case allLevels:
			return true
		case clientID, userName:
			isID := t.isID && m.namesID
			// A role gives a device the topics of both its ids, so a deny on one
			// must not be dodged by connecting with another client id.
			return m.matchesName(m.of(t.kind), isID, f[i+1:], s) ||
				m.denying && isID && t.kind == clientID && m.user != m.clientID && m.matchesName(m.user, isID, f[i+1:], s)
		}
		if !ok {
			return false
		}
	}
	return s == ""
}

// matchesName reports whether s is name and then what f matches.
func (m *matcher) matchesName(name string, isID bool, f filter, s string) bool {
	if name == "" {
		return false
	}
	afterPlain, plain := strings.CutPrefix(s, name)
	afterEscaped, escaped := cutSpelling(s, name)
	switch {
	case isID:
		// The client a%2Fb is not the device a/b, so only a slash may stand as it is.
		head, _, hasSlash := strings.Cut(name, "/")
		afterHead, ok := cutSpelling(s, head)
		afterPlain, plain = strings.CutPrefix(afterHead, name[len(head):])
		plain = plain && ok && hasSlash && m.denying
	case m.denying:
		plain = plain && (!escaped || len(afterPlain) != len(afterEscaped))
	default:
		plain, escaped = plain && !strings.ContainsAny(name, "+#/"), false
	}
	return plain && m.matches(f, afterPlain) || escaped && m.matches(f, afterEscaped)
}

// expand returns f as a topic filter for one client, with the names in its
// second level escaped or not. It may match topics that f does not grant.
func (f filter) expand(n names, escape bool) string {
	var b strings.Builder
	for _, t := range f {
		switch t.kind {
		case literal:
			b.WriteString(t.text)
		case slash:
			b.WriteByte('/')
		case oneLevel:
			b.WriteByte('+')
		case allLevels:
			b.WriteByte('#')
		case clientID, userName:
			if name := n.of(t.kind); t.isID && escape || strings.ContainsAny(name, "+#/") {
				b.WriteString(wire.Escape(name))
			} else {
				b.WriteString(name)
			}
		}
	}
	return b.String()
}
