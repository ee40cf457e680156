package sources

import (
	"fmt"
	"slices"
	"strings"

	"example.com/rollcall/internal/topic"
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
	kind   Kind    // kind is set for the pattern of a document.
	levels []level // as written, for checking
	steps  []step  // steps is the pattern compiled for matching.
}

// A step is a piece of an ordinary topic filter, which may be empty, and the placeholder
// that follows it. The last step has no placeholder.
type step struct {
	piece       string
	placeholder *level
}

func stepsOf(levels []level) []step {
	steps := []step{{}}
	for i := range levels {
		last := &steps[len(steps)-1]
		if i > 0 {
			last.piece += "/"
		}
		if l := &levels[i]; l.isPlaceholder() {
			last.placeholder = l
			steps = append(steps, step{})
		} else {
			last.piece += l.text
		}
	}
	return steps
}

type level struct {
	kind levelKind
	text string // the level as written, or the name of a placeholder
	slot int    // a placeholder's place in captures; -1 if it is no part of the id
}

func (l *level) isPlaceholder() bool { return l.kind == oneLevel || l.kind == manyLevels }

type levelKind uint8

const (
	literal    levelKind = iota
	anyLevel             // +
	anyRest              // #
	oneLevel             // <name>
	manyLevels           // <name...>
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
	p.steps = stepsOf(p.levels)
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
		return level{kind: anyLevel, text: word}
	case "#":
		return level{kind: anyRest, text: word}
	case "<" + name + ">":
		return level{kind: oneLevel, text: name}
	case "<" + name + "...>":
		return level{kind: manyLevels, text: name}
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
		case l.kind == manyLevels:
			spans++
		}
	}
	// More than one would be ambiguous, and would make matching quadratic.
	if spans > 1 {
		return "must have at most one placeholder that spans levels"
	}
	return ""
}

func (p pattern) checkNames(names []string) (problem string) {
	held := map[string]int{}
	for _, l := range p.levels {
		if l.isPlaceholder() {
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
	name := wire.DeviceTopic("id", last.text)
	return last.kind == literal && reserved(name) && p.match(name, nil)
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

// match reports whether a topic fits p, and fills c unless it is nil.
func (p pattern) match(name string, c *captures) bool {
	// A placeholder in the first level is a wildcard too, and so matches no system topic.
	if topic.IsSystem(name) && p.levels[0].kind != literal {
		return false
	}
	return matchSteps(p.steps, name, c)
}

func matchSteps(steps []step, name string, c *captures) bool {
	name, ok := topic.Cut(steps[0].piece, name)
	l := steps[0].placeholder
	if !ok || l == nil {
		return ok && name == ""
	}
	// The placeholder takes as few levels as let the later steps match.
	_, rest := topic.CutLevel(name)
	for !matchSteps(steps[1:], rest, c) {
		if l.kind == oneLevel || rest == "" {
			return false
		}
		_, rest = topic.CutLevel(rest[1:])
	}
	return l.capture(name[:len(name)-len(rest)], c)
}

func (l *level) capture(text string, c *captures) bool {
	if c != nil && l.slot >= 0 {
		c[l.slot] = text
	}
	return text != ""
}
