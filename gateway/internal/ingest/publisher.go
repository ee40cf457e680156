package ingest

import (
	"errors"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// ErrOutOfDate is returned for a status message that says offline of a device
// that is still bound. The sender is not at fault, but nobody should be told.
var ErrOutOfDate = errors.New("message is out of date")

// A BadBindError refuses a bind that is not well formed.
type BadBindError struct {
	// InTopic is set if the id is at fault, and not the payload.
	InTopic bool
	Err     error
}

func (e *BadBindError) Error() string { return e.Err.Error() }
func (e *BadBindError) Unwrap() error { return e.Err }

// Rights says which devices a peer may bind. The front end checks each message
// itself, but a bridge that reconnects gets its devices back without a message for each.
type Rights interface {
	MayBind(id string) bool
}

// A Publisher applies the messages of one link.
type Publisher struct {
	statuses *Statuses
	link     *presence.Link
	rights   Rights
}

// Link returns the link that the messages go to.
func (p Publisher) Link() *presence.Link { return p.link }

// Publish applies a message. Besides the errors of this package, it returns those
// of [presence.Link.Bind].
func (p Publisher) Publish(m Message) error {
	switch {
	case m.Status:
		return p.publishStatus(m)
	case m.binds():
		return p.bind(m)
	case m.leaves():
		_, err := p.leave(m)
		return err
	case m.State == sources.Heard:
		p.link.Heard(m.ID)
	default:
		p.link.Active()
	}
	return nil
}

func (p Publisher) bind(m Message) error {
	if !m.Native {
		return p.link.Bind(m.ID, wire.Bind{})
	}
	if err := wire.CheckID(m.ID); err != nil {
		return &BadBindError{InTopic: true, Err: err}
	}
	bind, err := wire.ParseBind(m.Payload)
	if err != nil {
		return &BadBindError{Err: err}
	}
	return p.link.Bind(m.ID, bind)
}

// leave applies the word that a device has gone. It reports whether the device is
// only going to sleep, in which case its lease runs on.
func (p Publisher) leave(m Message) (sleeps bool, err error) {
	if m.Takes != "" {
		p.link.DropChildren(m.ID, m.Takes)
	}
	if m.Status || m.State == sources.Asleep {
		// Some firmware says "offline" before each sleep. If a rule gives the device a ttl,
		// its own word for offline therefore leaves the lease running.
		s, _ := p.link.Standing(m.ID)
		sleeps = s.Leased && (m.State == sources.Asleep || m.ID == p.link.PeerID() && s.AlwaysLeased)
	}
	switch {
	case !sleeps:
		return false, p.link.Unbind(m.ID)
	case !p.link.Open():
		return false, presence.ErrLinkEnded
	}
	return true, nil
}

// publishStatus applies a message on a status topic, and notes what it said.
func (p Publisher) publishStatus(m Message) error {
	// The lock keeps the notes in the order of the bindings that they go with.
	p.statuses.mu.Lock()
	defer p.statuses.mu.Unlock()
	switch {
	case m.leaves():
		return p.offlineStatusLocked(m)
	case m.binds():
		return p.onlineStatusLocked(m)
	}

	// The payload is empty, or one that the source does not know.
	s, known := p.link.Standing(m.ID)
	if known && p.link.Open() {
		if len(m.Payload) == 0 && s.IsHub {
			// A hub clears the topic of a device that it has renamed or removed. If the
			// link has ended meanwhile, the device has gone with it.
			_ = p.link.Unbind(m.ID)
		}
		p.statuses.noteLocked(m, s.Handle)
	}
	p.link.Active()
	return nil
}

func (p Publisher) offlineStatusLocked(m Message) error {
	sleeps, err := p.leave(m)
	if err != nil || sleeps && m.State == sources.Asleep {
		return err // "Asleep" is true of a device under a lease, and so is passed on.
	}
	if s, _ := p.link.Standing(m.ID); s.Bound {
		return ErrOutOfDate
	}
	p.statuses.clearOnlineLocked(m.ID)
	return nil
}

func (p Publisher) onlineStatusLocked(m Message) error {
	if err := p.bind(m); err != nil {
		return err
	}
	if m.ID == p.link.PeerID() && p.statuses.sources.Bridge(m.Topic) {
		// A bridge does not announce its devices again, so its first word on a
		// connection brings back those that it left online.
		if earlier, _ := p.statuses.getLocked(m.ID); earlier.online == "" {
			p.link.Resume(p.statuses.onlineLocked(p.rights.MayBind))
		}
	}
	if s, known := p.link.Standing(m.ID); known {
		p.statuses.noteLocked(m, s.Handle)
	}
	return nil
}

// WillIsCurrent reports whether the will of a link that has ended is still true,
// and so should be published. A will changes no binding: the link's end has done
// that, with the real reason.
func (p Publisher) WillIsCurrent(will Message) bool {
	if !will.leaves() {
		return true
	}
	s, _ := p.link.Standing(will.ID)
	if will.Status {
		// A device under a grace or a lease is still bound. The gateway writes offline
		// itself when that time is up.
		return !s.Bound
	}
	return !s.Superseded
}
