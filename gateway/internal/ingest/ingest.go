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
package ingest

import (
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// Ingest feeds one engine. It is safe for concurrent use.
type Ingest struct {
	engine   *presence.Engine
	sources  *sources.Set
	statuses *Statuses
}

// New returns an ingest that knows the bind topics and the given sources.
func New(engine *presence.Engine, set *sources.Set) *Ingest {
	return &Ingest{engine: engine, sources: set, statuses: &Statuses{sources: set, byDevice: map[string]status{}}}
}

// Statuses returns what firmware has said on its status topics.
func (in *Ingest) Statuses() *Statuses { return in.statuses }

// A Message is a topic and a payload, with what they say of a device. The gateway's
// own topics say the same things as firmware's do.
type Message struct {
	Topic   string
	Payload []byte

	// Signal is zero if the message says nothing of any device.
	sources.Signal

	// Native is set for a topic under devices/, and not for a source's.
	Native bool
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

// Attach opens a link for a peer that publishes messages. The errors are those of
// [presence.Engine.Attach].
func (in *Ingest) Attach(peer presence.Peer, rights Rights) (Publisher, error) {
	in.statuses.mu.Lock()
	defer in.statuses.mu.Unlock()
	link, err := in.engine.Attach(peer)
	if err != nil {
		return Publisher{}, err
	}
	if !peer.Tool {
		// The firmware will say that it is online itself, when it is ready.
		in.statuses.clearOnlineLocked(peer.ID)
	}
	return Publisher{statuses: in.statuses, link: link, rights: rights}, nil
}

// Restore learns of a device's status topic from a message that was retained in
// the last run.
func (in *Ingest) Restore(topic string, payload []byte) {
	m := in.Read(topic, payload)
	if !m.Status {
		return
	}
	d, known := in.engine.Inspect(m.ID)
	if !known {
		return
	}
	if m.State == sources.Offline && d.Status.Via != "" && (d.CutOff || d.Status.Bound) {
		// The gateway wrote this "offline" over the hub's "online". Had the hub written
		// it, the device would read as unbound.
		m.State, m.Payload = sources.Online, in.sources.OnlinePayload(topic, payload)
	}

	s := in.statuses
	s.mu.Lock()
	defer s.mu.Unlock()
	// Of a device's several status topics, one that says online is kept.
	if earlier, ok := s.getLocked(m.ID); !ok || earlier.topic != topic && earlier.online == "" {
		s.noteLocked(m, d.Handle)
	}
}

// HasSources reports whether any topic outside devices/ can mean something.
func (in *Ingest) HasSources() bool { return !in.sources.Empty() }
