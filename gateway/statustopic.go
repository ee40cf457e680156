package gateway

import (
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// A statusTopic is where a device's firmware says whether it is online.
type statusTopic struct {
	topic  string
	online string // its last word there, if that was one for online
}

// maxStatus caps the payload kept for each device. A longer one is written
// back as its source's plain word for online.
const maxStatus = 256

// hearStatusLocked follows p's message on a status topic, unless that was a
// word for leaving.
func (f *fleet) hearStatusLocked(p *peer, in intent, topic string, payload []byte) {
	if !in.Status {
		return
	}
	d, st := f.devices[in.ID], f.statusTopics[in.ID]
	if d == nil {
		return
	}
	// A hub clears the topic of a device that it has renamed or removed.
	if len(payload) == 0 && p.via(d) != "" && (d.holder == p || d.leased() && d.ownedBy(p)) {
		f.unbindLocked(p, in.ID)
	}
	if in.binds() && in.ID == p.id && (st == nil || st.online == "") && f.sources.Bridge(topic) {
		f.resumeBridgeLocked(p)
	}
	f.noteStatusLocked(in, topic, payload)
}

// noteStatusLocked learns of a device's status topic from a message on it.
func (f *fleet) noteStatusLocked(in intent, topic string, payload []byte) {
	switch d, st := f.devices[in.ID], f.statusTopics[in.ID]; {
	case d == nil || !in.Status:
	case in.State == sources.None: // cleared, or in words that are not ours to correct
		if st != nil && st.topic == topic {
			st.online = ""
		}
	case in.binds():
		if len(payload) > maxStatus {
			payload = f.sources.OnlinePayload(topic, payload)
		}
		f.statusTopics[d.id()] = &statusTopic{topic, string(payload)}
	default:
		f.statusTopics[d.id()] = &statusTopic{topic: topic}
	}
}

// cutOff reports whether d lost its binding only because a connection ended
// that was not its own, or the gateway did.
func (d *device) cutOff() bool {
	return !d.bound() && (d.loss == wire.HubLost || d.loss == wire.Shutdown || d.loss == wire.Restart)
}

// resumeBridgeLocked gives p the devices that its earlier connections left
// online. That is no sign of life from them, so their heartbeats run on.
func (f *fleet) resumeBridgeLocked(p *peer) {
	grant := p.grant.Load()
	for id, st := range f.statusTopics {
		d := f.devices[id]
		if st.online == "" || d.via != p.id {
			continue
		}
		if lingers := d.holder != nil && d.holder.number < p.number; !lingers && !d.cutOff() || !grant.MayBind(id) {
			continue
		}
		before := d.status()
		d.dropHolder()
		if p.held == nil {
			p.held = map[*device]struct{}{}
		}
		d.holder, d.address, p.held[d] = p, p.address, struct{}{}
		if d.inGrace() {
			d.deadlines.graceEnds = 0
		}
		if d.heard == 0 { // not in this run
			f.renewLocked(d)
		}
		if at := d.silentAt(); at > 0 && at <= f.timers.Now() {
			d.silent = true
		}
		if f.scheduleLocked(d); d.status() != before {
			f.oweLocked(d, bindEvent)
		}
	}
	f.feedPoolLocked()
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
	d, known := f.devices[in.ID], f.statusTopics[in.ID]
	if d != nil && d.via != "" && in.State == sources.Offline && (d.cutOff() || d.status().bound) {
		// The word is the gateway's own: its hub's would have unbound it.
		in.State, payload = sources.Online, f.sources.OnlinePayload(topic, payload)
	}
	if known == nil || known.topic != topic && known.online == "" {
		f.noteStatusLocked(in, topic, payload)
	}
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
