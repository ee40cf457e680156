package gateway

import (
	"fmt"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/wire"
)

// A peer is one connection. Bindings point at it, not at its client id, which
// is what keeps an old connection's end from touching a new one's bindings.
type peer struct {
	fleet *fleet
	id    string // its client id
	tool  bool   // not a device itself
	pass

	// Guarded by fleet.mu.
	number uint64 // rises with each connection
	held   map[*device]struct{}
	ended  bool // it closed or was taken over, and changes nothing any more
}

func (p *peer) Attach() error {
	f := p.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped {
		return errStopping
	}
	previous := f.peers[p.id]
	if err := p.mayTakeLocked(previous); err != nil {
		return err
	}
	f.lastPeer++
	p.number = f.lastPeer
	// The direct binding passes first, so that a takeover is no outage.
	if !p.tool {
		if err := f.bindLocked(p, p.id, wire.Bind{}); err != nil {
			return err
		}
	}
	if previous != nil {
		f.releaseLocked(previous, wire.Kicked)
	}
	f.peers[p.id] = p
	return nil
}

func (p *peer) Publish(m *broker.Message) error {
	if err := p.mayPublish(m); err != nil {
		return err
	}
	id, verb, _ := wire.SplitDeviceTopic(m.Topic)
	var bind wire.Bind
	if verb == wire.VerbBind {
		var err error
		if bind, err = parseBind(id, m.Payload); err != nil {
			p.fleet.refusedBinds.Add(1)
			return err
		}
	}
	changesBinding := verb == wire.VerbBind || verb == wire.VerbUnbind
	m.Retain = m.Retain && !changesBinding

	f := p.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case changesBinding && (f.stopped || p.ended):
		return fmt.Errorf("%w: the connection is closing", broker.ErrUnavailable)
	case f.stopped || p.ended:
		return nil
	case verb == wire.VerbUnbind:
		f.unbindLocked(p, id)
		return nil
	case verb == wire.VerbBind:
		if err := f.bindLocked(p, id, bind); err != nil {
			return err
		}
	default:
		if d := f.devices[id]; d != nil && (d.holder == p || d.ownedBy(p) && (d.leased() || !d.bound())) {
			f.hearLocked(p, d)
		}
	}
	if d := f.devices[p.id]; d != nil && !p.tool {
		f.hearLocked(p, d)
	}
	return nil
}

func parseBind(id string, payload []byte) (wire.Bind, error) {
	if err := wire.CheckID(id); err != nil {
		return wire.Bind{}, fmt.Errorf("%w: %w", broker.ErrBadTopic, err)
	}
	bind, err := wire.ParseBind(payload)
	if err != nil {
		return wire.Bind{}, fmt.Errorf("%w: %w", broker.ErrBadPayload, err)
	}
	return bind, nil
}

func (p *peer) Detach(cause broker.Cause) {
	p.hangUp()
	f := p.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if p.ended || f.stopped {
		return
	}
	delete(f.peers, p.id)
	switch cause {
	case broker.Disconnected:
		f.releaseLocked(p, wire.Disconnected)
	case broker.TimedOut:
		f.releaseLocked(p, wire.KeepaliveTimeout)
	case broker.Lost:
		f.releaseLocked(p, wire.ConnectionLost)
	default:
		f.releaseLocked(p, wire.Kicked)
	}
}

// Will changes no binding: Detach has done that, with the real reason.
func (p *peer) Will(m *broker.Message) bool {
	if p.mayPublish(m) != nil { // any more
		return false
	}
	id, verb, _ := wire.SplitDeviceTopic(m.Topic)
	m.Retain = m.Retain && verb != wire.VerbBind && verb != wire.VerbUnbind
	if verb != wire.VerbUnbind {
		return true
	}
	f := p.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.devices[id]
	heldByAnother := d != nil && (d.direct != nil || d.holder != nil || d.leased() && d.deadlines.ownerNumber > p.number)
	return !heldByAnother
}
