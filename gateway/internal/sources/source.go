// Package sources reads the status topics of firmware that knows nothing of
// the gateway.
//
// # Guarantees
//
//   - A topic that no source matches costs no allocation.
//   - No source ever matches presence/…, devices/<id>/bind or devices/<id>/unbind.
//   - A signal's id is a valid device id.
//   - What [Set.OfflinePayload] returns reads as offline, and likewise for online.
//
// # Patterns
//
// A level of a pattern is literal text or one of these:
//
//	<id>     one level, which is the id or a part of it
//	<id...>  one or more levels, as few as fit
//	+        any one level
//	#        any remaining levels, or none; only in heard and ignore
//
// Ids are taken from a topic as they stand, without unescaping.
package sources

import (
	"fmt"
	"slices"
	"strings"

	"example.com/rollcall/internal/wire"
)

// A Source describes how one kind of firmware reports its status. It is the
// form of a [[sources]] entry, and of the presets. Package gateway exports it.
type Source struct {
	// Preset names a built-in source, and takes the place of every other field but Prefix
	// and IDPrefix. Prefix says where its topics are, if not in their usual place.
	Preset string `toml:"preset"`
	Prefix string `toml:"prefix"`
	// IDPrefix is put before the id of each of the source's devices.
	IDPrefix string `toml:"id_prefix"`

	// Topic is the pattern of a status topic, whose payload is one of the
	// words below. Case matters; space around the payload does not.
	Topic   string   `toml:"topic"`
	Online  []string `toml:"online"`
	Offline []string `toml:"offline"` // The gateway writes the first of these when it corrects the topic.
	Asleep  []string `toml:"asleep"`
	// Field is the top-level key that holds the word in a JSON object. A
	// payload that is no object still counts as a bare word.
	Field string `toml:"field"`
	// Absent is the word that an object without Field stands for. The default is false
	// or 0, if that is among the words, since some encoders leave such a field out.
	Absent string `toml:"absent"`

	// OnlineTopic and OfflineTopic take the place of all the above where the
	// topic alone tells the state.
	OnlineTopic  string `toml:"online_topic"`
	OfflineTopic string `toml:"offline_topic"`

	// Heard holds the patterns of topics that show a device to be active.
	Heard []string `toml:"heard"`
	// Ignore holds the patterns of topics that mean nothing to this source
	// and to those after it.
	Ignore []string `toml:"ignore"`

	// ID makes the device id from the patterns' placeholders, which may then
	// have any names: "<group>/<node>". With none it is a fixed id. The default
	// is "<id>".
	ID string `toml:"id"`
	// IDField is the top-level JSON key that holds the id, in place of ID.
	IDField string `toml:"id_field"`

	// Hub makes the id of a device's hub, as ID does its own. The device goes when that
	// hub says offline, and returns when it says online.
	Hub string `toml:"hub"`

	// TakesChildren makes a device that goes offline take with it those whose
	// ids continue its own with a slash.
	TakesChildren bool `toml:"takes_children"`
}

// Check reports each fault of the entries of [[sources]], given the presets that are on
// besides. The problem continues a sentence that starts with the key.
func Check(presets []string, entries []Source, report func(entry int, key, problem string)) {
	listedIn := map[placement]string{}
	for _, name := range presets {
		listedIn[Source{Preset: name}.placement()] = "presence.sources"
	}
	for i, s := range entries {
		s.check(func(key, problem string) { report(i, key, problem) })
		place := s.placement()
		if where := listedIn[place]; where == "" {
			listedIn[place] = "an earlier entry"
		} else if s.Preset != "" {
			report(i, "preset", fmt.Sprintf("%q has the same prefix in %s, and only one of the two would get its messages", s.Preset, where))
		}
	}
}

func (s Source) check(report func(key, problem string)) {
	if s.Preset == "" {
		definition{Source: s}.compile(report)
		return
	}
	s.checkPreset(report)
}

// A definition is a source, with what only a preset can say of it.
type definition struct {
	Source

	// kind is that of every signal, unless its topic is one of documents.
	kind Kind
	// documents holds the patterns of topics whose payload says more than a word.
	documents map[Kind]string
	// dialect is nil if the words say all there is to a status.
	dialect dialect
}

// A dialect reads and spells the status payloads that a source's words do not describe. It
// is asked first, and leaves a payload to the words by returning None or nil.
type dialect interface {
	state(payload []byte) State
	// spell returns the payload for Online or Offline, in the form of like.
	spell(state State, like []byte) []byte
}

// compile turns a definition into a rule, which is of use only if compile reported no fault.
func (def definition) compile(report func(key, problem string)) *rule {
	s := def.Source
	s.checkWords(report)
	if s.Prefix != "" {
		report("prefix", "needs preset")
	}
	s.Online, s.Offline, s.Asleep = slices.Clone(s.Online), slices.Clone(s.Offline), slices.Clone(s.Asleep)
	r := &rule{Source: s, id: s.compileID(report), kind: def.kind, dialect: def.dialect}
	r.hub = s.compileHub(r.id, report)
	for _, word := range []string{"false", "0"} {
		if r.Absent == "" && r.stateOf(word) != None {
			r.Absent = word
		}
	}
	add := func(key string, means meaning, texts ...string) {
		for _, text := range texts {
			p, problem := parsePattern(text, r.id.names, means)
			if problem != "" {
				report(key, fmt.Sprintf("%s, unlike %q", problem, text))
			}
			r.patterns = append(r.patterns, p)
		}
	}
	addIfSet := func(key string, means meaning, text string) {
		if text != "" {
			add(key, means, text)
		}
	}
	add("ignore", meansNothing, s.Ignore...)
	addIfSet("topic", meansPayload, s.Topic)
	addIfSet("online_topic", meansOnline, s.OnlineTopic)
	addIfSet("offline_topic", meansOffline, s.OfflineTopic)
	for kind, text := range def.documents {
		add("heard", meansHeard, text)
		r.patterns[len(r.patterns)-1].kind = kind
	}
	add("heard", meansHeard, s.Heard...)
	return r
}

func (s Source) checkWords(report func(key, problem string)) {
	byTopic := s.OnlineTopic != "" || s.OfflineTopic != ""
	switch {
	case s.Topic == "" && s.OnlineTopic == "":
		report("topic", "must be set, unless online_topic is")
		return
	case s.Topic != "" && byTopic:
		report("topic", "cannot be set together with online_topic or offline_topic")
	case byTopic && s.OnlineTopic == s.OfflineTopic:
		report("offline_topic", "must differ from online_topic")
	case byTopic && s.Field != "":
		report("field", "needs topic")
	}
	var seen []string
	check := func(key string, words []string, required bool) {
		switch {
		case s.Topic == "" && len(words) > 0:
			report(key, "needs topic")
		case s.Topic != "" && len(words) == 0 && required:
			report(key, "must list at least one payload")
		}
		for _, word := range words {
			switch {
			case word == "" || word != strings.TrimSpace(word):
				report(key, fmt.Sprintf("cannot list %q, which is empty or has space around it", word))
			case s.Field != "" && word[0] == '{':
				report(key, fmt.Sprintf("must list values of the field %q, not whole objects", s.Field))
			case slices.Contains(seen, word):
				report(key, fmt.Sprintf("lists %q, which already has a meaning", word))
			}
			seen = append(seen, word)
		}
	}
	check("online", s.Online, true)
	check("offline", s.Offline, true)
	check("asleep", s.Asleep, false)
	if s.Absent != "" && (s.Field == "" || !slices.Contains(seen, s.Absent)) {
		report("absent", "needs field, and must be one of the words in online, offline or asleep")
	}
}

// compileHub returns a template without texts if the source names no hub.
func (s Source) compileHub(id template, report func(key, problem string)) template {
	if s.Hub == "" {
		return template{}
	}
	t, problem := parseTemplate(s.Hub)
	for i, name := range t.names {
		t.slots[i] = slices.Index(id.names, name)
		if t.slots[i] < 0 {
			problem = fmt.Sprintf("can hold <%s> only if id does", name)
		}
	}
	if problem != "" {
		report("hub", problem)
	}
	return t
}

func (s Source) compileID(report func(key, problem string)) template {
	switch {
	case s.IDField != "" && s.ID != "":
		report("id", "cannot be set together with id_field")
		return template{}
	case s.IDField != "":
		return template{}
	case s.ID == "":
		s.ID = "<id>"
	}
	t, problem := parseTemplate(s.ID)
	if problem != "" {
		report("id", problem)
	} else if wire.CheckID(s.ID) != nil {
		report("id", fmt.Sprintf("must be text of at most %d bytes", wire.MaxID))
	}
	return t
}
