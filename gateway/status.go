package gateway

import (
	"example.com/rollcall/internal/sources"
	"example.com/rollcall/internal/wire"
)

// A statusTopic is where a device's firmware says whether it is online.
type statusTopic struct {
	topic  string
	online string // its last word there, if that was one for online
}

// noteStatusLocked learns of a device's status topic from a message on it.
func (f *fleet) noteStatusLocked(in intent, topic string, payload []byte) {
	if !in.Status {
		return
	}
	switch d := f.devices[in.ID]; {
	case d == nil:
	case in.State == sources.None: // cleared, or in words that are not ours to correct
		delete(f.statusTopics, in.ID)
	case in.binds():
		f.statusTopics[d.id()] = &statusTopic{topic, string(payload[:min(len(payload), wire.MaxAttributes)])}
	default:
		f.statusTopics[d.id()] = &statusTopic{topic: topic}
	}
}

// statusTopicOf returns "" for a device without one.
func (f *fleet) statusTopicOf(id string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if st := f.statusTopics[id]; st != nil {
		return st.topic
	}
	return ""
}

// adoptStatus learns of a status topic from the last run's retained message,
// and returns its device, or "".
func (f *fleet) adoptStatus(topic string, payload []byte) string {
	in := intent{Signal: f.sources.Read(topic, payload)}
	if !in.Status {
		return ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.noteStatusLocked(in, topic, payload)
	return in.ID
}

// trueStatus returns what should be retained on a device's status topic, given
// what is. While the record trails the bindings it changes nothing.
func (f *fleet) trueStatus(id, topic string, retained []byte) []byte {
	says := f.sources.Read(topic, retained).State
	f.mu.Lock()
	defer f.mu.Unlock()
	var now, recorded status
	if d := f.devices[id]; d != nil {
		if now, recorded = d.status(), d.record().status; f.stopped {
			now = recorded
		}
	}
	var online []byte
	if st := f.statusTopics[id]; st != nil && st.topic == topic {
		online = []byte(st.online)
	}
	switch {
	case recorded.reporting:
		if now.reporting && says == sources.Offline && len(online) > 0 {
			return online
		}
	case now.reporting && recorded.reason != wire.Strategy:
	case says == sources.Online,
		says == sources.Asleep && (recorded.reason == wire.LeaseExpired || recorded.reason == wire.Silent):
		return f.sources.OfflinePayload(topic, retained)
	case len(retained) == 0 && len(online) > 0: // its firmware does not retain
		return f.sources.OfflinePayload(topic, online)
	}
	return retained
}
