package sources

import (
	"fmt"
	"slices"
	"strings"

	"example.com/rollcall/internal/wire"
)

// A meaning is what a topic says by matching a pattern.
type meaning uint8

const (
	meansNothing meaning = iota
	meansPayload         // the payload tells the state
	meansOnline
	meansOffline
	meansHeard
)

type pattern struct {
	means  meaning
	levels []level
}

type level struct {
	kind levelKind
	text string // of a literal; the name of a placeholder
	slot int    // of a placeholder in captures; -1 if it is no part of the id
}

type levelKind uint8

const (
	literal  levelKind = iota
	anyLevel           // +
	anyRest            // #
	one                // <name>
	span               // <name...>
)

// parsePattern compiles text for an id that is made of names.
func parsePattern(text string, names []string, means meaning) (p pattern, problem string) {
	p.means = means
	for word := range strings.SplitSeq(text, "/") {
		l := parseLevel(word)
		if l.kind == literal && strings.ContainsAny(word, "<>+#") {
			return p, "must give each placeholder, + and # a whole level"
		}
		l.slot = slices.Index(names, l.text)
		p.levels = append(p.levels, l)
	}
	if problem := p.checkShape(); problem != "" || means == meansNothing {
		return p, problem
	}
	if p.aimsAtGateway() {
		return p, "must stay clear of presence/…, devices/<id>/bind and devices/<id>/unbind"
	}
	return p, p.checkNames(names)
}

func parseLevel(word string) level {
	switch name := strings.TrimSuffix(strings.Trim(word, "<>"), "..."); word {
	case "+":
		return level{kind: anyLevel}
	case "#":
		return level{kind: anyRest}
	case "<" + name + ">":
		return level{kind: one, text: name}
	case "<" + name + "...>":
		return level{kind: span, text: name}
	}
	return level{kind: literal, text: word}
}

func (p pattern) checkShape() (problem string) {
	spans := 0
	for i, l := range p.levels {
		switch {
		case l.kind == anyRest && p.means != meansHeard && p.means != meansNothing:
			return "must do without #"
		case l.kind == anyRest && i < len(p.levels)-1:
			return "must have # only as its last level"
		case l.kind == span:
			spans++
		}
	}
	if spans > 1 { // which would also make matching quadratic
		return "must have at most one placeholder that spans levels"
	}
	return ""
}

func (p pattern) checkNames(names []string) (problem string) {
	held := map[string]int{}
	for _, l := range p.levels {
		if l.kind == one || l.kind == span {
			held[l.text]++
		}
	}
	for _, name := range names {
		if held[name] != 1 {
			return fmt.Sprintf("must hold <%s> once", name)
		}
		delete(held, name)
	}
	if len(held) > 0 {
		return "must use + for a level that is no part of the id"
	}
	return ""
}

// aimsAtGateway reports whether p spells out one of the gateway's own topics.
// A pattern that is merely wide, such as <id>/status, is fine: see [reserved].
func (p pattern) aimsAtGateway() bool {
	first, last := p.levels[0], p.levels[len(p.levels)-1]
	if first.kind == literal && first.text == wire.PresenceRoot {
		return true
	}
	topic := wire.DeviceTopic("id", last.text)
	return last.kind == literal && reserved(topic) && p.match(topic, nil)
}

// reserved reports whether topic has a meaning that no source may change.
func reserved(topic string) bool {
	if strings.HasPrefix(topic, wire.PresenceRoot+"/") {
		return true
	}
	tail, ok := strings.CutPrefix(topic, "devices/")
	if ok {
		_, tail, _ = strings.Cut(tail, "/")
	}
	return ok && (tail == wire.VerbBind || tail == wire.VerbUnbind)
}

// match reports whether topic fits p, and fills c unless it is nil.
func (p pattern) match(topic string, c *captures) bool {
	if first := &p.levels[0]; first.kind == literal {
		if !strings.HasPrefix(topic, first.text) {
			return false // the usual way out
		}
	} else if strings.HasPrefix(topic, "$") {
		return false // as with an MQTT filter
	}
	return matchLevels(p.levels, topic, true, c)
}

// matchLevels takes more to tell an empty last level from the topic's end.
func matchLevels(levels []level, topic string, more bool, c *captures) bool {
	for i := range levels {
		l := &levels[i]
		if l.kind == anyRest || !more {
			return l.kind == anyRest
		}
		var text, rest string
		text, rest, more = strings.Cut(topic, "/")
		switch l.kind {
		case literal:
			if text != l.text {
				return false
			}
		case one:
			if !l.capture(text, c) {
				return false
			}
		case span:
			for !matchLevels(levels[i+1:], rest, more, c) {
				if !more {
					return false
				}
				var next string
				next, rest, more = strings.Cut(rest, "/")
				text = topic[:len(text)+1+len(next)]
			}
			return l.capture(text, c)
		}
		topic = rest
	}
	return !more
}

func (l *level) capture(text string, c *captures) bool {
	if c != nil && l.slot >= 0 {
		c[l.slot] = text
	}
	return text != ""
}
