package sources

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"example.com/rollcall/internal/topic"
)

// maxSurveyed caps the topics that a [Survey] keeps. Further ones are left out.
const maxSurveyed = 100_000

// wordPairs are the usual words for online and offline, in lower case.
var wordPairs = [][2]string{
	{"online", "offline"}, {"connected", "disconnected"}, {"up", "down"}, {"alive", "dead"},
	{"available", "unavailable"}, {"true", "false"}, {"1", "0"},
}

// vagueWords is the place in wordPairs from which a word is a status only under one of statusNames.
const vagueWords = 5

// statusNames are the usual names, in lower case, of a status topic's last level or of its field.
var statusNames = []string{"online", "connected", "available", "availability", "alive", "lwt", "status", "up", "link"}

// A Survey looks for status topics among retained messages that no source reads. The zero value is ready for use.
type Survey struct {
	groups map[shape][]sighting
	kept   int
}

// A shape is what the status topics of one kind of firmware have in common.
type shape struct {
	levels, pair int
	last, field  string
}

type sighting struct{ topic, word string }

// A Suggestion is a source that would read some of a broker's retained topics.
type Suggestion struct {
	Source Source
	// Topics counts those topics. Example is one of them, and Word is what it says.
	Topics        int
	Example, Word string
}

// Add looks at a retained message.
func (s *Survey) Add(name string, payload []byte) {
	if s.kept == maxSurveyed || reserved(name) || strings.ContainsAny(name, "<>") {
		return
	}
	last, words := name[strings.LastIndexByte(name, '/')+1:], map[string]string{}
	var object map[string]json.RawMessage
	if isBare(payload) {
		words[""] = string(trim(payload))
	} else if json.Unmarshal(trim(payload), &object) == nil {
		for key, value := range object {
			words[key], _ = scalar(value)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(words)) {
		pair := slices.IndexFunc(wordPairs, func(p [2]string) bool { return slices.Contains(p[:], strings.ToLower(words[key])) })
		if pair < 0 || pair >= vagueWords && !slices.Contains(statusNames, strings.ToLower(cmp.Or(key, last))) {
			continue
		}
		if s.groups == nil {
			s.groups = map[shape][]sighting{}
		}
		group := shape{strings.Count(name, "/") + 1, pair, last, key}
		if !slices.Contains(statusNames, strings.ToLower(last)) && last != "state" {
			// The last level may be the id, as in status/pump-1.
			first, _ := topic.CutLevel(name)
			group.last = first + "/"
		}
		s.groups[group] = append(s.groups[group], sighting{name, words[key]})
		s.kept++
		return
	}
}

// Suggestions returns a valid source for each kind of status topic, the most common first.
func (s *Survey) Suggestions() (all []Suggestion) {
	for group, seen := range s.groups {
		source := Source{Field: group.field}
		source.Topic, source.ID = patternFor(seen, strings.HasSuffix(group.last, "/"))
		source.Online, source.Offline = wordsFor(seen, wordPairs[group.pair])
		if _, err := New(nil, []Source{source}); err == nil {
			all = append(all, Suggestion{source, len(seen), seen[0].topic, seen[0].word})
		}
	}
	slices.SortFunc(all, func(a, b Suggestion) int { return cmp.Or(b.Topics-a.Topics, strings.Compare(a.Example, b.Example)) })
	return all
}

// patternFor puts a placeholder at each level in which the topics differ. For a lone topic it guesses the level.
func patternFor(seen []sighting, idIsLast bool) (pattern, id string) {
	levels := strings.Split(seen[0].topic, "/")
	var varying []int
	for _, other := range seen[1:] {
		for i, level := range strings.Split(other.topic, "/") {
			if level != levels[i] && !slices.Contains(varying, i) {
				varying = append(varying, i)
			}
		}
	}
	switch {
	case len(varying) > 0:
	case idIsLast:
		varying = []int{len(levels) - 1}
	default:
		varying = []int{max(len(levels)-2, 0)}
	}
	if len(varying) == 1 {
		levels[varying[0]] = "<id>"
		return strings.Join(levels, "/"), ""
	}
	slices.Sort(varying)
	var names []string
	for n, i := range varying {
		levels[i] = "<" + string(rune('a'+n)) + ">"
		names = append(names, levels[i])
	}
	return strings.Join(levels, "/"), strings.Join(names, "/")
}

// wordsFor returns the spellings that were seen. A word that was not seen is spelled as its opposite is.
func wordsFor(seen []sighting, pair [2]string) (online, offline []string) {
	var words [2][]string
	for _, s := range seen {
		if i := slices.Index(pair[:], strings.ToLower(s.word)); !slices.Contains(words[i], s.word) {
			words[i] = append(words[i], s.word)
		}
	}
	for i, word := range pair {
		switch like := seen[0].word; {
		case len(words[i]) > 0:
		case like == strings.ToLower(like):
			words[i] = []string{word}
		case like == strings.ToUpper(like):
			words[i] = []string{strings.ToUpper(word)}
		default:
			words[i] = []string{strings.ToUpper(word[:1]) + word[1:]}
		}
	}
	return words[0], words[1]
}
