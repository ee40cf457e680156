// Package ingest knows what a topic and a payload mean. It turns the bind topics,
// and the messages of firmware sources, into calls on the engine. It knows no
// sockets, so it serves any front end that receives MQTT messages.
//
// # Guarantees
//
//   - A message that says nothing of a device takes no lock, unless its sender is a
//     device whose presence depends on being heard.
//   - An offline message or a will that is out of date is reported as such, so that
//     the front end does not pass it on.
//   - A site's message changes only that site's devices, and never their label "site".
//   - A site's older record never replaces a newer one under the same store id.
//
// The two about sites are tested through a real broker, in package remote.
package ingest

import (
	"cmp"
	"log/slog"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// Ingest feeds one engine. It is safe for concurrent use.
type Ingest struct {
	engine   *presence.Engine
	sources  *sources.Set
	statuses *Statuses
	unknown  *UnknownPayloads
}

// New returns an ingest that knows the bind topics and the given sources.
func New(engine *presence.Engine, set *sources.Set, log *slog.Logger) *Ingest {
	return &Ingest{engine: engine, sources: set, statuses: newStatuses(set), unknown: &UnknownPayloads{log: log}}
}

// Statuses returns what firmware has said on its status topics.
func (in *Ingest) Statuses() *Statuses { return in.statuses }

// UnknownPayloads returns what firmware has said there that no source understands.
func (in *Ingest) UnknownPayloads() *UnknownPayloads { return in.unknown }

// A Message is a topic and a payload, with what they say of a device. The gateway's
// own topics say the same things as firmware's do.
type Message struct {
	Topic   string
	Payload []byte

	// Signal is zero if the message says nothing of any device.
	sources.Signal

	// Native is set for a topic under devices/, and not for a source's.
	Native bool

	// Retained is set for a message that a remote has replayed.
	Retained bool
}

// Read finds out what a message or a will means. It changes nothing.
func (in *Ingest) Read(topic string, payload []byte) Message {
	m := Message{Topic: topic, Payload: payload, Signal: in.sources.Read(topic, payload)}
	if m.State != sources.None || m.Status {
		return m
	}
	id, verb, ok := wire.SplitDeviceTopic(topic)
	if !ok {
		m.Signal = sources.Signal{}
		return m
	}
	m.Signal, m.Native = sources.Signal{ID: id, State: sources.Heard}, true
	switch verb {
	case wire.VerbBind:
		m.State = sources.Online
	case wire.VerbUnbind:
		m.State = sources.Offline
	}
	return m
}

func (m Message) binds() bool  { return m.State == sources.Online }
func (m Message) leaves() bool { return m.State == sources.Offline || m.State == sources.Asleep }

// isDocument reports whether the message is a hub's list or a device's description.
func (m Message) isDocument() bool {
	return m.Kind == sources.ListsDevices || m.Kind == sources.ListsGroups || m.Kind == sources.Describes
}

// ChangesBinding reports whether the message says that a device has come or gone.
func (m Message) ChangesBinding() bool { return m.binds() || m.leaves() }

// MayRetain is false for a bind and an unbind, which are events and not states.
func (m Message) MayRetain() bool { return !m.Native || !m.ChangesBinding() }

// WillNames returns the device that a will names, if the will is a source's offline
// message on a topic of that device alone. The client then is that device, whatever
// its client id.
func (in *Ingest) WillNames(will Message) (id string, ok bool) {
	return will.ID, will.leaves() && !will.Native && !in.sources.Shared(will.Topic)
}

// A Client is a peer that publishes messages.
type Client struct {
	presence.Peer
	Rights Rights

	// Will is the will that has named the peer, if any.
	Will *Message

	// Bridge is set if the client is another broker, which begins by sending all that it retains.
	Bridge bool
}

// Attach opens a link for a client. The errors are those of [presence.Engine.Attach].
func (in *Ingest) Attach(c Client) (Publisher, error) {
	s, peer, will := in.statuses, c.Peer, c.Will
	s.mu.Lock()
	defer s.mu.Unlock()
	peer.Unannounced = will != nil && will.Kind == sources.Sparkplug
	link, err := in.engine.Attach(peer)
	if err != nil {
		return Publisher{}, err
	}
	hasStatus := will != nil && will.Status
	if !peer.Tool && (hasStatus || s.byDevice[peer.ID] != nil) {
		standing, _ := link.Standing(peer.ID)
		st := s.entryLocked(peer.ID, standing.Handle)
		// The firmware will say that it is online itself, when it is ready.
		st.online, st.saidOffline, st.carrier = "", false, peer.ID
		if hasStatus {
			st.topic = will.Topic
			link.Reclaim()
		}
	}
	p := Publisher{statuses: s, unknown: in.unknown, link: link, rights: c.Rights}
	if c.Bridge {
		p.replay = newReplay(peer)
	}
	return p, nil
}

// Restore learns what a source said in the last run, from a message that is still retained.
func (in *Ingest) Restore(topic string, payload []byte) {
	m, s := in.Read(topic, payload), in.statuses
	if m.Native || m.ID == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.Kind == sources.ListsDevices, m.Kind == sources.ListsGroups:
		s.readListLocked(m)
	case m.Kind == sources.Describes:
		// A description is retained even if its sender had no right to the root that it names.
		// The record shows whether it was believed.
		hub, _ := in.sources.Root(topic, payload)
		if d, _ := in.engine.Inspect(m.ID); hub != "" && hub == d.Status.Via {
			s.setHubLocked(s.entryLocked(m.ID, d.Handle), hub)
		}
	case m.Status && m.ChangesBinding():
		in.restoreStatusLocked(m)
	}
}

func (in *Ingest) restoreStatusLocked(m Message) {
	s := in.statuses
	d, known := in.engine.Inspect(m.ID)
	if !known {
		if m.leaves() {
			s.noteLocked(m, presence.Handle{}, "")
		}
		return
	}
	if m.State == sources.Offline && d.Status.Via != "" && (d.CutOff || d.Status.Bound) {
		// The gateway wrote this "offline" over the hub's "online". Had the hub written
		// it, the device would read as unbound.
		m.State, m.Payload = sources.Online, in.sources.OnlinePayload(m.Topic, m.Payload)
	}
	// Of a device's several status topics, one that says online is kept.
	if earlier := s.peekLocked(m.ID); earlier.online != "" {
		return
	}
	// The carrier is the device's hub or, if the hub came through a bridge, that bridge.
	carrier := cmp.Or(d.Status.Via, m.ID)
	if hub, known := in.engine.Inspect(carrier); !known || hub.Status.Via != "" {
		carrier = hub.Status.Via
	}
	s.noteLocked(m, d.Handle, carrier)
	s.byDevice[m.ID].saidOffline = m.leaves() && d.Loss == wire.Unbound
}

// HasSources reports whether any topic outside devices/ can mean something.
func (in *Ingest) HasSources() bool { return !in.sources.Empty() }
