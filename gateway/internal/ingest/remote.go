package ingest

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// bindSource is the name under which the bind topics are counted among the sources.
const bindSource = "bind"

// commandLevels mark the topics under devices/<id>/ that others write to a device. A client of
// a broker cannot see who publishes, so such a message must not pass for a sign of life.
var commandLevels = []string{"command", "commands", "cmd", "set", "get", "config"}

// A Remote applies the messages that a client gets from someone else's broker. One goroutine at a
// time calls its methods, except for Sources.
type Remote struct {
	// in has the remote's own sources and statuses.
	in       *Ingest
	origin   *presence.Origin
	idPrefix string
	// link is nil while the remote is not connected.
	link *presence.Link
}

// ForRemote returns the ingest of a remote, which puts a prefix before every id.
func (in *Ingest) ForRemote(name string, set *sources.Set, idPrefix string) *Remote {
	set = set.WithIDPrefix(idPrefix)
	return &Remote{
		in:     &Ingest{engine: in.engine, sources: set, statuses: newStatuses(set), unknown: in.unknown},
		origin: in.engine.Origin(wire.Origin{Remote: name}), idPrefix: idPrefix,
	}
}

// Filters is [sources.Set.Filters], with the bind topics.
func (r *Remote) Filters() (retained, live []string) {
	retained, live = r.in.sources.Filters()
	return retained, append(live, "devices/+/#")
}

// Connected begins a connection. The arguments describe it to operators.
func (r *Remote) Connected(client, user, address string) {
	r.Prune()
	r.link = r.origin.Attach(client, user, address)
}

// Replayed says that the connection has been given the retained messages.
func (r *Remote) Replayed() { r.origin.Reveal() }

// Lost says that a connection has ended, or could not be made.
func (r *Remote) Lost() {
	if r.link != nil {
		r.link.Fence(wire.RemoteLost)
		r.link = nil
	}
	r.origin.Hide(wire.RemoteLost)
}

// Prune frees what is kept of forgotten devices.
func (r *Remote) Prune() {
	for _, id := range r.in.statuses.Forgotten() {
		r.in.statuses.Prune(id)
	}
}

// Apply applies a message of the current connection. The error is a [BadBindError] or a [presence.LimitError].
func (r *Remote) Apply(topic string, payload []byte, retained bool) error {
	m := r.in.Read(topic, payload)
	m.Retained = retained
	if m.ID == "" || retained && !m.Status && !m.isDocument() {
		return nil // A retained event or reading may be of any age.
	}
	if m.Native {
		m.ID = r.idPrefix + m.ID
	}
	var err error
	if m.State == sources.Heard && !m.isDocument() {
		r.hear(m)
	} else {
		err = r.change(m)
	}
	for _, harmless := range []error{ErrOutOfDate, presence.ErrLinkEnded, presence.ErrBlocked, presence.ErrConflict} {
		if errors.Is(err, harmless) {
			return nil
		}
	}
	return err
}

func (r *Remote) firmware() firmware {
	return firmware{statuses: r.in.statuses, rights: allRights{}, carrier: r.link}
}

// allRights are those of a remote, whose own access control has decided who may publish what.
type allRights struct{}

func (allRights) MayHold(string, string) bool { return true }

// change applies a message that may change a binding.
func (r *Remote) change(m Message) (err error) {
	s := r.in.statuses
	s.mu.Lock()
	defer s.mu.Unlock()
	// A replay may be asked for more than once, and some brokers replay what a live message has replaced.
	if st := s.peekLocked(m.ID); m.Retained && m.Status && st.through == r.link && st.topic == m.Topic && (st.live || m.binds() == (st.online != "")) {
		return nil
	}
	r.in.unknown.note(m)
	switch {
	case m.Native && m.binds():
		err = Publisher{link: r.link}.bind(m)
		if standing, known := r.link.Standing(m.ID); err == nil && known {
			s.setSourceLocked(s.entryLocked(m.ID, standing.Handle), bindSource)
		}
		return err
	case m.Native:
		if _, known := r.link.Standing(m.ID); known {
			return r.link.Lose(m.ID, true)
		}
		return nil
	}
	err = r.firmware().apply(m)
	if st := s.byDevice[m.ID]; st != nil && m.ChangesBinding() {
		st.through, st.live = r.link, !m.Retained
		if st.source == "" {
			s.setSourceLocked(st, s.sources.NameOf(m.Topic, m.Payload))
		}
	}
	return err
}

// hear passes on a live sign of life, which is also one from the device's hub.
func (r *Remote) hear(m Message) {
	s := r.in.statuses
	if _, rest, _ := wire.SplitDeviceTopic(m.Topic); m.Native && isCommand(rest) || !m.Native && len(m.Payload) == 0 {
		return // An empty message comes from whoever clears a retained topic.
	}
	if m.Kind == sources.Homie {
		s.mu.Lock()
		m.Hub = s.peekLocked(m.ID).hub
		s.mu.Unlock()
	}
	if m.Hub != "" {
		r.revive(r.link, m.Hub)
	}
	r.revive(r.link.Relay(m.Hub), m.ID)
}

func isCommand(levels string) bool {
	for level := range strings.SplitSeq(levels, "/") {
		if slices.Contains(commandLevels, level) {
			return true
		}
	}
	return false
}

// revive hears a device. If that shows its offline message to be out of date, the devices behind it return too.
func (r *Remote) revive(link *presence.Link, id string) {
	if !link.Revive(id) {
		return
	}
	s := r.in.statuses
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.byDevice[id]; st != nil {
		st.saidOffline, st.through, st.live = false, r.link, true
	}
	r.firmware().resume(id)
}

// Sources counts the devices of which each source has spoken, most first. A forgotten one counts until Prune.
func (r *Remote) Sources() (counts []report.SourceCount) {
	s := r.in.statuses
	s.mu.Lock()
	defer s.mu.Unlock()
	for source, n := range s.bySource {
		if n > 0 {
			counts = append(counts, report.SourceCount{Source: source, Devices: n})
		}
	}
	slices.SortFunc(counts, func(a, b report.SourceCount) int {
		return cmp.Or(b.Devices-a.Devices, strings.Compare(a.Source, b.Source))
	})
	return counts
}

// offlineAtRemote finishes [firmware.offline] for a remote. An offline message on a status topic gives an unknown
// device a record, since nothing else there shows that it exists. The message may be a will, so the device's grace applies.
func (f firmware) offlineAtRemote(m Message, link *presence.Link) error {
	standing, known := link.Standing(m.ID)
	_, listed := f.statuses.lists[m.Hub].lookup(m.ID)
	wasForgotten := m.Retained && f.statuses.peekLocked(m.ID).saidOffline
	if known || m.Status && listed && !wasForgotten {
		if err := link.Lose(m.ID, m.Hub == ""); err != nil {
			return err
		}
		standing, _ = link.Standing(m.ID)
	}
	if m.Status {
		f.statuses.noteLocked(m, standing.Handle, f.carrier.PeerID())
	}
	return nil
}
