package accounts

import (
	"strings"

	"example.com/rollcall/internal/topic"
	"example.com/rollcall/internal/wire"
)

// ReadScope returns topics, and prefixes of topics, outside which [Grant.MayReadLabelled]
// allows nothing. A search for what the client may read can keep to them.
func (g *Grant) ReadScope() (topics, prefixes []string) {
	if g.ruleSet == Mosquitto {
		return g.mosquitto().readScope()
	}
	if g.unconfined() {
		return nil, []string{""}
	}
	var s scope
	if g.role == Observer && len(g.devices) == 0 {
		s.addDevice("", false) // Any device may be given the observer's labels.
	}
	s.addDevice(g.user, true)
	if !g.serverAssignedID {
		s.addDevice(g.clientID, true)
	}
	for _, pattern := range g.devices {
		if i := strings.IndexAny(pattern, "*?"); i >= 0 {
			s.addDevice(pattern[:i], false)
		} else {
			s.addDevice(pattern, true)
		}
	}
	if g.sitePrefix != "" {
		s.add(g.sitePrefix, false)
	}
	if g.section != nil {
		s.addFilters(g.section.read, g.names)
	}
	if g.acl != nil {
		s.addFilters(g.acl.patterns.read, g.names)
	}
	return s.topics, s.prefixes
}

type scope struct{ topics, prefixes []string }

func (s *scope) add(start string, whole bool) {
	if whole {
		s.topics = append(s.topics, start)
	} else {
		s.prefixes = append(s.prefixes, start)
	}
}

// addDevice adds the topics of a device or, unless whole is set, of all whose id begins so.
func (s *scope) addDevice(id string, whole bool) {
	if id == "" && whole {
		return
	}
	level, unique := commonSpelling(id)
	whole = whole && unique
	s.add(presencePrefix+level, whole)
	if whole {
		level += "/"
	}
	s.add(devicesPrefix+level, false)
}

func (s *scope) addFilters(filters []filter, n names) {
	for _, f := range filters {
		s.add(f.literalStart(n))
	}
}

// literalStart returns what every topic that f grants begins with, and whether that is
// the whole topic.
func (f filter) literalStart(n names) (start string, whole bool) {
	for _, t := range f {
		text, id := t.text, t.id
		if t.kind == clientID || t.kind == userName {
			text, id = n.of(t.kind), n.of(t.kind)
		}
		switch {
		case t.kind == piece:
			text, whole = topic.Prefix(text)
		case t.isID && namesID(start):
			text, whole = commonSpelling(id)
		default:
			whole = true
		}
		start += text
		if !whole {
			return start, false
		}
	}
	return start, true
}

// commonSpelling returns what every spelling of id begins with, and whether that is its only one.
func commonSpelling(id string) (level string, unique bool) {
	head, _, ambiguous := strings.Cut(id, "%")
	return wire.Escape(head), !ambiguous
}
