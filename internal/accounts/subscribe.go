package accounts

import (
	"slices"
	"strings"

	"example.com/rollcall/internal/topic"
	"example.com/rollcall/internal/wire"
)

// unlisted is a topic level that no file or name can hold, so only a wildcard matches it.
const unlisted = "\x00"

// MaySubscribe reports whether filter could match a topic that the client may
// read. A shared subscription is judged by the filter after its group. Under
// [Mosquitto] every filter is granted, and only MayRead keeps messages back.
//
// It tries the most general topics that match both filter and a granted
// filter: a deny that covers those covers all the rest. So
// [Grant.MayRead] is the only judge, and the two cannot disagree.
//
// Labels are taken to fit. They can change, and a refusal would show that a device is another's.
func (g *Grant) MaySubscribe(filter string) bool {
	if g.ruleSet == Mosquitto {
		return true
	}
	if shared, ok := strings.CutPrefix(filter, "$share/"); ok {
		_, filter, _ = strings.Cut(shared, "/")
	}
	if topic.CheckFilter(filter) != nil {
		return false
	}
	if !topic.HasWildcard(filter) {
		return g.mayRead(filter, true)
	}
	wanted := strings.Split(filter, "/")
	depth := 3 // devices/<id>/x
	if g.acl != nil {
		depth = max(depth, g.acl.depth+1)
	}
	for _, granted := range g.readable() {
		levels, ok := sample(wanted, strings.Split(granted, "/"))
		for ok {
			if t := strings.Join(levels, "/"); t != "" && topic.Match(filter, t) && g.mayRead(t, true) {
				return true
			}
			// A deny may cover some of the lengths that # does, and not others.
			ok = wanted[len(wanted)-1] == "#" && len(levels) < depth
			levels = append(levels, unlisted)
		}
	}
	return false
}

// readable returns filters that between them lead to all that g may read.
func (g *Grant) readable() []string {
	if g.unconfined() {
		return []string{"#"}
	}
	// The + takes the id from the subscription, if that names one.
	levels := []string{"+", wire.Escape(g.user), wire.Escape(g.clientID)}
	fill := strings.NewReplacer("*", unlisted, "?", unlisted)
	for _, glob := range g.devices {
		levels = append(levels, wire.Escape(fill.Replace(glob)))
	}
	var filters []string
	for _, level := range levels {
		filters = append(filters, devicesPrefix+level+"/#", presencePrefix+level)
	}
	if g.sitePrefix != "" {
		filters = append(filters, g.sitePrefix+"#")
	}
	if g.section != nil {
		for _, f := range g.section.read {
			filters = append(filters, f.expand(g.names, false))
		}
	}
	if g.acl != nil {
		for _, f := range g.acl.patterns.read {
			filters = append(filters, f.expand(g.names, false), f.expand(g.names, true))
		}
	}
	return slices.Compact(filters)
}

// sample returns the shortest topic that fills the wildcards of wanted from
// granted, or false if the two plainly have none in common.
func sample(wanted, granted []string) (levels []string, ok bool) {
	wanted, open := cutHash(wanted)
	granted, _ = cutHash(granted)
	n := len(wanted)
	if open {
		n = max(n, len(granted))
	}
	for i := range n {
		w, g := levelAt(wanted, i), levelAt(granted, i)
		switch {
		case w == unlisted:
			w = g
		case g != unlisted && wire.Unescape(w) != wire.Unescape(g):
			return nil, false
		}
		levels = append(levels, w)
	}
	return levels, true
}

func cutHash(levels []string) (before []string, found bool) {
	if last := len(levels) - 1; levels[last] == "#" {
		return levels[:last], true
	}
	return levels, false
}

func levelAt(levels []string, i int) string {
	if i >= len(levels) || levels[i] == "+" {
		return unlisted
	}
	return levels[i]
}
