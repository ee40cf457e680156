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

// A Signal is what a message means. It is zero if no source knows the message.
type Signal struct {
	// ID may share its memory with the topic.
	ID    string
	State State
	// Status says that the topic is this device's own status topic, meant to
	// be retained. It is set even if the payload is unknown.
	Status bool
	// Takes, if set, is the prefix of the ids that go offline with this one.
	Takes string
}

// A Set is a fixed list of sources. A nil Set is empty.
type Set struct {
	rules   []*rule
	bridges []string // status topics
}

// New returns the set of the custom sources, in their order, and then the
// named [Presets], whose order does not matter.
func New(presets []string, custom []Source) (*Set, error) {
	var errs []error
	for _, name := range presets {
		if known := Presets(); !slices.Contains(known, name) {
			errs = append(errs, fmt.Errorf("unknown preset %q; the presets are %s", name, strings.Join(known, ", ")))
		}
	}
	s, all := new(Set), slices.Clone(custom)
	for _, p := range presetTable() {
		if slices.Contains(presets, p.name) {
			all, s.bridges = append(all, p.sources...), append(s.bridges, p.bridges...)
		}
	}
	for i, source := range all {
		s.rules = append(s.rules, source.compile(func(key, problem string) {
			errs = append(errs, fmt.Errorf("source %d: %s %s", i+1, key, problem))
		}))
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
		return r.spell(r.Offline[0], online)
	}
	return nil
}

// OnlinePayload is the reverse of [Set.OfflinePayload].
func (s *Set) OnlinePayload(topic string, offline []byte) []byte {
	if sig, r := s.read(topic, offline); sig.Status {
		return r.spell(r.Online[0], offline)
	}
	return nil
}

// Bridge reports whether topic is the status topic of a hub that does not
// announce its devices again when it reconnects.
func (s *Set) Bridge(topic string) bool { return s != nil && slices.Contains(s.bridges, topic) }

// Shared reports whether topic serves many devices, with the id in the payload.
func (s *Set) Shared(topic string) bool {
	for _, r := range s.rulesFor(topic) {
		if means, ok := r.match(topic, nil); ok && (means == meansNothing || r.IDField != "") {
			return means != meansNothing
		}
	}
	return false
}

func (s *Set) read(topic string, payload []byte) (first Signal, from *rule) {
	var c captures
	for _, r := range s.rulesFor(topic) {
		means, ok := r.match(topic, &c)
		if !ok {
			continue
		}
		if means == meansNothing {
			break
		}
		sig := r.signal(means, &c, payload)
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
