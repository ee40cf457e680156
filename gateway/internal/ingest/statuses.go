package ingest

import (
	"sync"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
)

// maxOnlinePayload caps the payload that is kept for each device. A longer one is
// kept as its source's plain word for online.
const maxOnlinePayload = 256

// Statuses remembers where each device's firmware says whether it is online, and
// what it last said there. Reading it does not take the engine's lock.
type Statuses struct {
	sources *sources.Set

	// mu is taken before the engine's lock.
	mu sync.Mutex
	// byDevice has at most one entry for each device. That of a forgotten device
	// stays until Prune, so that its topic can still be corrected.
	byDevice map[string]status
}

type status struct {
	device presence.Handle
	topic  string
	// online is the last payload on the topic if that meant online, and otherwise empty.
	online string
}

// Topic returns a device's status topic, or "" if it has none.
func (s *Statuses) Topic(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byDevice[id].topic
}

// Lookup returns what a device's firmware last said on a topic, if that was a word
// for online. It also reports whether the device is present at this moment, which
// its record may not say yet.
func (s *Statuses) Lookup(id, topic string) (online string, present bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st, ok := s.byDevice[id]
	if st.topic == topic {
		online = st.online
	}
	return online, ok && st.device.Present()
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

// Prune drops what is kept of a device if it has been forgotten, and returns that as
// Topic and Lookup would have. The topic is empty if nothing was dropped.
func (s *Statuses) Prune(id string) (topic, online string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st, ok := s.byDevice[id]
	if !ok || !st.device.Forgotten() {
		return "", ""
	}
	delete(s.byDevice, id)
	return st.topic, st.online
}

// getLocked leaves out the entry of a forgotten device.
func (s *Statuses) getLocked(id string) (status, bool) {
	st, ok := s.byDevice[id]
	if !ok || st.device.Forgotten() {
		return status{}, false
	}
	return st, true
}

// noteLocked learns from a message on a device's status topic.
func (s *Statuses) noteLocked(m Message, device presence.Handle) {
	st := status{device: device, topic: m.Topic}
	switch {
	case m.State == sources.None:
		// The topic was cleared, or holds words that are not the gateway's to correct.
		if s.byDevice[m.ID].topic == m.Topic {
			s.clearOnlineLocked(m.ID)
		}
		return
	case m.binds() && len(m.Payload) > maxOnlinePayload:
		st.online = string(s.sources.OnlinePayload(m.Topic, m.Payload))
	case m.binds():
		st.online = string(m.Payload)
	}
	s.byDevice[device.ID()] = st
}

func (s *Statuses) clearOnlineLocked(id string) {
	if st, ok := s.byDevice[id]; ok {
		st.online = ""
		s.byDevice[st.device.ID()] = st
	}
}

// onlineLocked returns those of the wanted devices whose firmware last said online.
func (s *Statuses) onlineLocked(wanted func(id string) bool) (devices []presence.Handle) {
	for id, st := range s.byDevice {
		if st.online != "" && wanted(id) {
			devices = append(devices, st.device)
		}
	}
	return devices
}
