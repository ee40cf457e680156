package sources

import (
	"cmp"
	"slices"
	"strings"
)

// Sites is the name of the source that reads what uplinks write. It is no firmware, so a [Set] leaves it to its caller.
const Sites = "sites"

// WithIDPrefix returns the set with a prefix before every id.
func (s *Set) WithIDPrefix(prefix string) *Set {
	prefixed := new(Set)
	for _, r := range s.rules {
		copied := *r
		copied.IDPrefix = prefix + r.IDPrefix
		prefixed.rules = append(prefixed.rules, &copied)
	}
	return prefixed
}

// NameOf returns the name of the source that reads a message: that of a preset, or a custom source's topic.
func (s *Set) NameOf(topic string, payload []byte) string {
	if _, r := s.read(topic, payload); r != nil {
		return cmp.Or(r.Preset, r.Topic, r.OnlineTopic)
	}
	return ""
}

// Filters returns the MQTT topic filters that a client needs in order to get the set's messages. Those in retained
// are for states, in the order in which to read them: what hubs say of their devices comes before what those say.
// For those in live, a retained message means nothing.
func (s *Set) Filters() (retained, live []string) {
	var documents, own, behindHubs []string
	for _, r := range s.rules {
		for _, p := range r.patterns {
			switch {
			case p.means == meansNothing:
			case p.kind != Plain:
				documents = append(documents, p.filter())
			case p.means != meansPayload || r.IDField != "":
				live = append(live, p.filter())
			case r.Hub == "":
				own = append(own, p.filter())
			default:
				behindHubs = append(behindHubs, p.filter())
			}
		}
	}
	slices.Sort(documents) // They come from a map.
	return slices.Concat(documents, own, behindHubs), live
}

// filter returns the narrowest topic filter that matches all that p does.
func (p pattern) filter() string {
	var levels []string
	for _, l := range p.levels {
		switch l.kind {
		case manyLevels:
			return strings.Join(append(levels, "#"), "/")
		case oneLevel:
			levels = append(levels, "+")
		default:
			levels = append(levels, l.text)
		}
	}
	return strings.Join(levels, "/")
}

// WithoutPlaced returns the names without those presets that one of the entries has under its usual prefix.
func WithoutPlaced(presets []string, entries []Source) []string {
	return slices.DeleteFunc(slices.Clone(presets), func(name string) bool {
		return slices.ContainsFunc(entries, func(e Source) bool { return e.placement() == Source{Preset: name}.placement() })
	})
}
