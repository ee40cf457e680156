package sources

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A State is what a message says of a device.
type State uint8

const (
	None State = iota // nothing
	Online
	Offline
	Asleep // away on purpose, and meaning to return
	Heard  // active, which does not bind it
)

// A Kind marks the messages that mean more than their state.
type Kind uint8

const (
	Plain Kind = iota

	// ListsDevices and ListsGroups are a hub's lists, which [Set.Listed] reads.
	ListsDevices
	ListsGroups

	// Describes says which hub a device is behind, which [Set.Root] reads.
	Describes

	// FromHub marks the messages that only a hub sends, though they do not name it.
	FromHub

	// Homie marks a Homie 5 device's other messages. Their hub comes from its description.
	Homie

	// Sparkplug marks births, deaths and data. A node is not there before its birth, and a
	// birth starts its devices afresh. [SessionNumber] tells a late death from a current one.
	Sparkplug
)

// A Signal is what a message means. It is zero if no source knows the message.
type Signal struct {
	// ID may share its memory with the topic.
	ID    string
	State State
	// Status says that the topic is this device's own status topic, meant to
	// be retained. It is set even if the payload is unknown.
	Status bool
	// Hub is the device that the source says this one is behind, if any.
	Hub  string
	Kind Kind
	// Takes, if set, is the prefix of the ids that go offline with this one.
	Takes string
}

// A Set is a fixed list of sources. A nil Set is empty.
type Set struct{ rules []*rule }

// New returns the set of the named [Presets] and of the entries of [[sources]]. Custom
// sources are tried in their order, and then the presets, whose order does not matter.
func New(presets []string, entries []Source) (*Set, error) {
	var errs []error
	for _, name := range presets {
		if known := append(Presets(), Sites); !slices.Contains(known, name) {
			errs = append(errs, fmt.Errorf("unknown preset %q; the presets are %s", name, strings.Join(known, ", ")))
		}
	}
	Check(presets, entries, func(i int, key, problem string) {
		errs = append(errs, fmt.Errorf("source %d: %s %s", i+1, key, problem))
	})
	var all []definition
	for _, entry := range entries {
		if entry.Preset == "" {
			all = append(all, definition{Source: entry})
		}
	}
	s := new(Set)
	for _, def := range append(all, presetDefinitions(presets, entries)...) {
		s.rules = append(s.rules, def.compile(func(string, string) {})) // Check has reported the faults.
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return s, nil
}

// Empty reports whether the set has no source.
func (s *Set) Empty() bool { return s == nil || len(s.rules) == 0 }

// Read returns what a message or a will means. Where sources overlap, the
// first to find the device online, offline or asleep decides, and failing that
// the first to match.
func (s *Set) Read(topic string, payload []byte) Signal {
	sig, _ := s.read(topic, payload)
	return sig
}

// OfflinePayload returns what to write over a retained online payload, in the
// same dialect, or nil if topic is no status topic.
func (s *Set) OfflinePayload(topic string, online []byte) []byte {
	if sig, r := s.read(topic, online); sig.Status {
		return r.spell(Offline, online)
	}
	return nil
}

// OnlinePayload is the reverse of [Set.OfflinePayload].
func (s *Set) OnlinePayload(topic string, offline []byte) []byte {
	if sig, r := s.read(topic, offline); sig.Status {
		return r.spell(Online, offline)
	}
	return nil
}

// Shared reports whether topic serves many devices, with the id in the payload.
func (s *Set) Shared(topic string) bool {
	for _, r := range s.rulesFor(topic) {
		if p := r.match(topic, nil); p != nil && (p.means == meansNothing || r.IDField != "") {
			return p.means != meansNothing
		}
	}
	return false
}

func (s *Set) read(topic string, payload []byte) (first Signal, from *rule) {
	var c captures
	for _, r := range s.rulesFor(topic) {
		p := r.match(topic, &c)
		if p == nil {
			continue
		}
		if p.means == meansNothing {
			break
		}
		sig := r.signal(p, &c, payload)
		if sig.State != None && sig.State != Heard {
			return sig, r
		}
		if first.ID == "" {
			first, from = sig, r
		}
	}
	return first, from
}

func (s *Set) rulesFor(topic string) []*rule {
	if s.Empty() || reserved(topic) {
		return nil
	}
	return s.rules
}
