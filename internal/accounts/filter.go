package accounts

import (
	"strings"

	"example.com/rollcall/internal/topic"
	"example.com/rollcall/internal/wire"
)

// A filter is the topic of an ACL line. Names are compared with the topic and
// never pasted into the filter, so nothing in them can act as a wildcard, and
// all connections share the one copy.
type filter []token

type token struct {
	kind tokenKind
	isID bool   // isID is set in the second level, where some topics have a device id.
	text string // as the ACL file has it
	id   string // id is the unescaped text of an idText token.
}

type tokenKind uint8

const (
	piece    tokenKind = iota // a piece of an ordinary topic filter
	idText                    // literal text in the second level
	clientID                  // %c
	userName                  // %u
)

// compile takes a valid topic filter.
func compile(text string, isPattern bool) filter {
	var f filter
	for i, level := range strings.Split(text, "/") {
		if i > 0 {
			f = f.with(token{kind: piece, text: "/"})
		}
		for level != "" {
			t := firstToken(level, isPattern, i == 1)
			f, level = f.with(t), level[len(t.text):]
		}
	}
	return f
}

// with appends t, and joins adjacent pieces, since "/#" means more than its parts do.
func (f filter) with(t token) filter {
	if last := len(f) - 1; last >= 0 && f[last].kind == piece && t.kind == piece {
		f[last].text += t.text
		return f
	}
	return append(f, t)
}

func firstToken(level string, isPattern, isID bool) token {
	n := 0
	for ; n < len(level); n++ {
		if isPattern && (strings.HasPrefix(level[n:], "%c") || strings.HasPrefix(level[n:], "%u")) {
			break
		}
	}
	switch text := level[:n]; {
	case n == 0 && level[1] == 'c':
		return token{kind: clientID, isID: isID, text: "%c"}
	case n == 0:
		return token{kind: userName, isID: isID, text: "%u"}
	case isID && !topic.HasWildcard(text):
		return token{kind: idText, isID: true, text: text, id: wire.Unescape(text)}
	default:
		return token{kind: piece, text: text}
	}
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
	for _, f := range filters {
		switch {
		case topic.Hides(f[0].text, m.topic):
		case !m.denying && (topic.IsSystem(m.topic) || m.namesID) && f.hasNameInRoot():
			// Otherwise %c/# would give a client called "devices" every device.
		case m.matches(f, m.topic):
			return true
		}
	}
	return false
}

// hasNameInRoot reports whether the first level holds a %c or a %u.
func (f filter) hasNameInRoot() bool {
	return f[0].kind != piece || len(f) > 1 && !strings.Contains(f[0].text, "/")
}

// matches compares the rest of a filter with s, the rest of the topic.
func (m *matcher) matches(f filter, s string) bool {
	for i := range f {
		var ok bool
		switch t := &f[i]; t.kind {
		case piece:
			s, ok = topic.Cut(t.text, s)
		case idText:
			if m.namesID {
				s, ok = cutSpelling(s, t.id)
			} else {
				s, ok = strings.CutPrefix(s, t.text)
			}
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
		case piece, idText:
			b.WriteString(t.text)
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
