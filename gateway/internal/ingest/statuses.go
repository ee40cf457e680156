package ingest

import (
	"cmp"
	"strings"
	"sync"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
)

const (
	// maxOnlinePayload caps the payload that is kept for each device. A longer one is
	// kept as its source's plain word for online.
	maxOnlinePayload = 256

	// maxStrangers caps the ids that are remembered although they are no device's. Past
	// it, one is dropped at random.
	maxStrangers = 1 << 16
)

// Statuses remembers what sources have said of each device: where its status topic is,
// the last word there, and which hub it is behind. Reading it does not take the engine's lock.
type Statuses struct {
	sources *sources.Set

	// mu is taken before the engine's lock.
	mu sync.Mutex
	// byDevice has at most one entry for each device. That of a forgotten device
	// stays until Prune, so that its topic can still be corrected.
	byDevice map[string]*status
	// byHub holds the entries of byDevice that have a hub.
	byHub map[string]map[*status]struct{}
	// bySource counts the entries of byDevice that have a source.
	bySource map[string]int
	// strangers holds what was said of ids that are no device's, since an offline message
	// or a description creates none.
	strangers map[string]*status
	// lists has an entry for each configured hub that has listed its devices or groups.
	lists map[string]*deviceList
}

// A status is what sources have said of one id.
type status struct {
	// device is zero for a stranger.
	device presence.Handle
	// topic is empty if the device has no status topic.
	topic string
	// announcedOn is the last topic that bound the device and is no status topic, if any.
	announcedOn string
	// online is the last payload on the topic if that meant online, and otherwise empty.
	online string
	// saidOffline is set if that last payload ended the device's binding.
	saidOffline bool
	// sparesChildren is set if the device has gone in a way that leaves the status topics of
	// the devices behind it as they are. See [sources.SparesChildren].
	sparesChildren bool
	// carrier is the id of the peer that delivered the last payload. It is empty if the
	// payload was restored at the start and no record names that peer.
	carrier string
	// hub is the one that the source names, if any.
	hub string
	// births holds the session numbers of a Sparkplug node's last two births, the later first.
	births []uint64
	// bornThrough is the link that delivered those births.
	bornThrough *presence.Link

	// The rest is kept only for a remote. The last word came through that link, and was not a
	// retained one if live is set. Source names the source that read the first.
	through *presence.Link
	live    bool
	source  string
}

// isDevice is false for a stranger, and for an id of which nothing is known.
func (st status) isDevice() bool { return st.device != presence.Handle{} }

// wasLocal reports whether the last payload came on the connection of the device itself or of its hub.
func (st status) wasLocal() bool {
	return st.isDevice() && st.carrier != "" && (st.carrier == st.device.ID() || st.carrier == st.hub)
}

func newStatuses(set *sources.Set) *Statuses {
	return &Statuses{
		sources: set, byDevice: map[string]*status{}, byHub: map[string]map[*status]struct{}{},
		strangers: map[string]*status{}, lists: map[string]*deviceList{}, bySource: map[string]int{},
	}
}

// Topic returns a device's status topic, or "" if it has none.
func (s *Statuses) Topic(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.byDevice[id]; st != nil {
		return st.topic
	}
	return ""
}

// Lookup returns what a device's firmware last said on a topic, if that was a word
// for online. It also reports whether the device is present at this moment, which
// its record may not say yet.
func (s *Statuses) Lookup(id, topic string) (online string, present bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.byDevice[id]
	if st == nil {
		return "", false
	}
	if st.topic == topic {
		online = st.online
	}
	return online, st.device.Present()
}

// IsGroup reports whether a signal is about one of its hub's groups, which are no devices.
func (s *Statuses) IsGroup(sig sources.Signal) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lists[sig.Hub].hasGroup(sig.ID)
}

// IsSpared reports whether a device's hub has gone in a way that leaves the device's status topic as it is.
func (s *Statuses) IsSpared(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peekLocked(s.peekLocked(id).hub).sparesChildren
}

// CameThrough reports whether a topic is a status topic whose last word came through a
// peer. That peer's broker knows the status better than the gateway does.
func (s *Statuses) CameThrough(topic, peerID string) bool {
	sig := s.sources.Read(topic, nil)
	if !sig.Status {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.byDevice[sig.ID]
	if st == nil {
		st = s.strangers[sig.ID]
	}
	return st != nil && st.topic == topic && (st.carrier == peerID || st.carrier == "")
}

// Forgotten returns the ids of the devices that have been forgotten and not yet pruned.
func (s *Statuses) Forgotten() (ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, st := range s.byDevice {
		if st.device.Forgotten() {
			ids = append(ids, id)
		}
	}
	return ids
}

// Prune deletes the entry of a forgotten device, and returns its status topic and its
// last online payload. The topic is empty if nothing was deleted.
func (s *Statuses) Prune(id string) (topic, online string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.byDevice[id]
	if st == nil || !st.device.Forgotten() {
		return "", ""
	}
	s.leaveHubLocked(st)
	s.setSourceLocked(st, "")
	delete(s.byDevice, id)
	// What is retained on its topic stays, and must still not go back through its carrier.
	*s.strangerLocked(id) = status{topic: st.topic, carrier: st.carrier, saidOffline: st.saidOffline}
	return st.topic, st.online
}

// sourceTopic returns the topic on which a source announces a device, or "".
func (s *Statuses) sourceTopic(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sourceTopicLocked(id)
}

func (s *Statuses) sourceTopicLocked(id string) string {
	st := s.peekLocked(id)
	return cmp.Or(st.topic, st.announcedOn)
}

// peekLocked returns a copy of what is known of an id. It leaves a forgotten device out.
func (s *Statuses) peekLocked(id string) status {
	if st := s.byDevice[id]; st != nil && !st.device.Forgotten() {
		return *st
	}
	if st := s.strangers[id]; st != nil {
		return *st
	}
	return status{}
}

// entryLocked returns the entry of an id for changing. The handle is zero if the id is no device's.
func (s *Statuses) entryLocked(id string, device presence.Handle) *status {
	if device == (presence.Handle{}) {
		return s.strangerLocked(id)
	}
	old := s.byDevice[id]
	if old != nil && old.device == device {
		return old
	}
	if old != nil {
		s.leaveHubLocked(old)
		s.setSourceLocked(old, "")
	}
	st := new(s.peekLocked(id))
	delete(s.strangers, id)
	st.device, s.byDevice[device.ID()] = device, st
	s.setHubLocked(st, st.hub)
	return st
}

func (s *Statuses) strangerLocked(id string) *status {
	if st := s.strangers[id]; st != nil {
		return st
	}
	for other := range s.strangers {
		if len(s.strangers) < maxStrangers {
			break
		}
		delete(s.strangers, other)
	}
	st := new(status)
	s.strangers[strings.Clone(id)] = st
	return st
}

func (s *Statuses) setSourceLocked(st *status, source string) {
	if st.source != "" {
		s.bySource[st.source]--
	}
	if source != "" {
		s.bySource[source]++
	}
	st.source = source
}

func (s *Statuses) setHubLocked(st *status, hub string) {
	s.leaveHubLocked(st)
	st.hub = hub
	if hub == "" || !st.isDevice() {
		return
	}
	if s.byHub[hub] == nil {
		s.byHub[hub] = map[*status]struct{}{}
	}
	s.byHub[hub][st] = struct{}{}
}

func (s *Statuses) leaveHubLocked(st *status) {
	delete(s.byHub[st.hub], st)
	if len(s.byHub[st.hub]) == 0 {
		delete(s.byHub, st.hub)
	}
}

// noteLocked remembers an online or offline message, and the peer that delivered it.
func (s *Statuses) noteLocked(m Message, device presence.Handle, carrier string) {
	st := s.entryLocked(m.ID, device)
	st.topic, st.carrier, st.online, st.saidOffline = m.Topic, carrier, "", m.leaves()
	st.sparesChildren = sources.SparesChildren(m.Signal, m.Payload)
	switch {
	case m.binds() && len(m.Payload) > maxOnlinePayload:
		st.online = string(s.sources.OnlinePayload(m.Topic, m.Payload))
	case m.binds():
		st.online = string(m.Payload)
	}
	if m.Hub != "" {
		s.setHubLocked(st, m.Hub)
	}
}

// behindLocked returns a hub's devices: those whose last word was online, and the others.
func (s *Statuses) behindLocked(hub string) (online, others []presence.Handle) {
	for st := range s.byHub[hub] {
		if st.online != "" {
			online = append(online, st.device)
		} else {
			others = append(others, st.device)
		}
	}
	return online, others
}

// withoutLock releases the lock while f runs. Every CONNECT takes that lock, so work on
// all of a hub's devices is done this way.
func (s *Statuses) withoutLock(f func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	f()
}
