package sources

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"example.com/rollcall/internal/topic"
	"example.com/rollcall/internal/wire"
)

// Presets returns the names of the built-in sources, sorted.
func Presets() []string {
	var names []string
	for _, p := range presetTable() {
		names = append(names, p.name)
	}
	slices.Sort(names)
	return names
}

// A preset is the sources of one kind of firmware.
type preset struct {
	name string

	// root is the first level of every topic, if the firmware has a setting for it. A prefix
	// then takes its place. Otherwise a prefix is put before each topic.
	root string

	// definitions have their topics without the root. The id "<hub>" stands for the
	// instance itself, as [preset.instance] names it.
	definitions []definition
}

// checkPreset reports the faults of an entry that names a preset.
func (s Source) checkPreset(report func(key, problem string)) {
	if !slices.Contains(Presets(), s.Preset) {
		report("preset", fmt.Sprintf("must be one of %s, not %q", strings.Join(Presets(), ", "), s.Preset))
	}
	if !reflect.DeepEqual(s, Source{Preset: s.Preset, Prefix: s.Prefix, IDPrefix: s.IDPrefix}) {
		report("preset", "goes only with prefix and id_prefix")
	}
	if strings.ContainsAny(s.Prefix, "+#<>\x00") || len(s.Prefix) > wire.MaxID {
		report("prefix", fmt.Sprintf("must be the start of a topic, without + # < >, not %q", s.Prefix))
	}
	if first, _ := topic.CutLevel(s.Prefix); first == wire.PresenceRoot || first == "devices" || topic.IsSystem(first) {
		report("prefix", fmt.Sprintf("must be outside %s/, devices/ and the topics that start with $, which are the gateway's own, not %q", wire.PresenceRoot, s.Prefix))
	}
}

// A placement is a preset with the prefix that its topics have.
type placement struct{ preset, prefix string }

// placement fills in the preset's own root if the entry gives no prefix.
func (s Source) placement() placement {
	prefix := strings.TrimSuffix(s.Prefix, "/")
	for _, p := range presetTable() {
		if p.name == s.Preset {
			prefix = cmp.Or(prefix, p.root)
		}
	}
	return placement{s.Preset, prefix}
}

// presetDefinitions returns the definitions of the named presets, and of the entries that
// name one. Those with longer prefixes come first, since one prefix may lie within another.
func presetDefinitions(names []string, entries []Source) (all []definition) {
	type use struct {
		preset           preset
		prefix, idPrefix string
	}
	var uses []use
	for _, p := range presetTable() {
		for _, e := range entries {
			if e.Preset == p.name {
				uses = append(uses, use{p, e.placement().prefix, e.IDPrefix})
			}
		}
		if slices.Contains(names, p.name) {
			uses = append(uses, use{p, p.root, ""})
		}
	}
	// A default prefix sorts as empty, so presets without a configured one keep the table's order.
	chosen := func(u use) int {
		if u.prefix == u.preset.root {
			return 0
		}
		return len(u.prefix)
	}
	slices.SortStableFunc(uses, func(a, b use) int { return chosen(b) - chosen(a) })
	for _, u := range uses {
		all = append(all, u.preset.instance(u.prefix, u.idPrefix)...)
	}
	return all
}

// instance returns the preset's definitions under a prefix. An instance that is a device
// itself has its prefix as its id or, with an id prefix, the preset's name.
func (p preset) instance(prefix, idPrefix string) (all []definition) {
	hub := prefix
	if idPrefix != "" {
		hub = p.name
	}
	under := func(pattern string) string {
		if pattern == "" || prefix == "" {
			return pattern
		}
		return prefix + "/" + pattern
	}
	eachUnder := func(patterns []string) (moved []string) {
		for _, pattern := range patterns {
			moved = append(moved, under(pattern))
		}
		return moved
	}
	for _, d := range p.definitions {
		d.Preset = p.name
		d.IDPrefix, d.ID, d.Hub = idPrefix, strings.ReplaceAll(d.ID, "<hub>", hub), strings.ReplaceAll(d.Hub, "<hub>", hub)
		d.Topic, d.OnlineTopic, d.OfflineTopic = under(d.Topic), under(d.OnlineTopic), under(d.OfflineTopic)
		d.Heard, d.Ignore, d.documents = eachUnder(d.Heard), eachUnder(d.Ignore), maps.Clone(d.documents)
		for kind, pattern := range d.documents {
			d.documents[kind] = under(pattern)
		}
		all = append(all, d)
	}
	return all
}
