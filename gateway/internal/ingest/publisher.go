package ingest

import (
	"errors"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// ErrOutOfDate is returned for a status message that says offline of a device
// that is still bound, or online of one whose hub is down. The sender is not at fault,
// but nobody should be told.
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
// itself, but a hub that reconnects gets its devices back without a message for each.
type Rights interface {
	// MayHold is given the source's topic on which the device was announced, or "".
	MayHold(id, sourceTopic string) bool
}

// A Publisher applies the messages of one link.
type Publisher struct {
	statuses *Statuses
	unknown  *UnknownPayloads
	link     *presence.Link
	rights   Rights
	// replay is nil unless the client is a bridge.
	replay *replay
}

// Link returns the link that the messages go to.
func (p Publisher) Link() *presence.Link { return p.link }

// DropForbidden takes from the link the devices that its peer may no longer hold, and returns their ids.
func (p Publisher) DropForbidden() (dropped []string) {
	p.statuses.mu.Lock()
	defer p.statuses.mu.Unlock()
	p.link.DropIf(func(id string) bool {
		forbidden := !p.rights.MayHold(id, p.statuses.sourceTopicLocked(id))
		if forbidden {
			dropped = append(dropped, id)
		}
		return forbidden
	})
	return dropped
}

// Publish applies a message. Calls must not overlap. Besides the errors of this package, it
// returns those of [presence.Link.Bind].
func (p Publisher) Publish(m Message) error {
	p.applyConfirmed(m)
	switch {
	case m.Native && m.binds():
		return p.bind(m)
	case m.Native && m.leaves():
		return p.link.Unbind(m.ID)
	case m.Native && m.State == sources.Heard:
		// A hub that reconnects may go on with its devices' telemetry, and bind none of them again.
		if p.link.Heard(m.ID) && p.rights.MayHold(m.ID, "") {
			p.link.HeardAgain(m.ID)
		}
	case m.State == sources.Heard && (m.Kind == sources.Plain || m.Kind == sources.Sparkplug):
		hear(p.link, m)
	case m.ID == "":
		p.link.Active()
	default:
		p.unknown.note(m)
		p.statuses.mu.Lock()
		defer p.statuses.mu.Unlock()
		if p.replay.holdsBack(m, p.statuses.peekLocked(m.ID)) {
			return ErrOutOfDate
		}
		return p.firmware().apply(m)
	}
	return nil
}

// firmware returns what applies the link's messages of a source.
func (p Publisher) firmware() firmware {
	return firmware{statuses: p.statuses, rights: p.rights, carrier: p.link}
}

// applyConfirmed binds the devices whose doubted online message a sign of life has confirmed.
func (p Publisher) applyConfirmed(heard Message) {
	for _, m := range p.replay.confirm(heard) {
		p.statuses.mu.Lock()
		if st := p.statuses.peekLocked(m.ID); st.wasLocal() && !st.device.Present() && p.rights.MayHold(m.ID, m.Topic) {
			// The message has been acknowledged, so a refusal has nobody to go to.
			_ = p.firmware().apply(m)
		}
		p.statuses.mu.Unlock()
	}
}

func (p Publisher) bind(m Message) error {
	if err := wire.CheckID(m.ID); err != nil {
		return &BadBindError{InTopic: true, Err: err}
	}
	bind, err := wire.ParseBind(m.Payload)
	if err != nil {
		return &BadBindError{Err: err}
	}
	return p.link.Bind(m.ID, bind)
}

// WillIsCurrent reports whether the will of a link that has ended is still true,
// and so should be published. A will changes no binding: the link's end has done
// that, with the real reason. One that is not understood is counted as any other message is.
func (p Publisher) WillIsCurrent(will Message) bool {
	p.unknown.note(will)
	// A Sparkplug host application needs every NDEATH, and recognizes a late one by its bdSeq.
	if !will.leaves() || will.Kind == sources.Sparkplug {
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
