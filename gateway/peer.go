package gateway

import (
	"fmt"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/wire"
)

// A peer is one connection. Bindings point at it, not at its client id, which
// is what keeps an old connection's end from touching a new one's bindings.
type peer struct {
	fleet   *fleet
	client  string // its client id
	id      string // the same, unless its will names it as another device
	address string
	tool    bool // not a device itself
	pass

	// Guarded by fleet.mu.
	number  uint64 // rises with each connection
	held    map[*device]struct{}
	contest *contest // nil unless it took its client id over
	ended   bool     // it closed or was taken over, and changes nothing any more
}

func (p *peer) Attach() error {
	f := p.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped {
		return errStopping
	}
	previous := f.peers[p.client]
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
		if st := f.statusTopics[p.id]; st != nil {
			st.online = "" // it will say so itself, when it is ready
		}
	}
	if previous != nil {
		f.releaseLocked(previous, wire.Kicked)
		f.countTakeoverLocked(p, previous)
	}
	if f.peers[p.client] = p; p.tool {
		f.noteToolLocked(p)
	}
	return nil
}

func (p *peer) Publish(m *broker.Message) error {
	in := p.fleet.interpret(m)
	if err := p.mayPublish(m, in); err != nil {
		return err
	}
	bind, err := in.parseBind(m.Payload)
	if err != nil {
		return err
	}

	f := p.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case in.changesBinding() && (f.stopped || p.ended):
		return fmt.Errorf("%w: the connection is closing", broker.ErrUnavailable)
	case f.stopped || p.ended:
		return nil
	case in.leaves():
		return f.leaveLocked(p, in)
	case in.binds():
		if err := f.bindLocked(p, in.ID, bind); err != nil {
			return err
		}
	case in.isSignOfLife():
		if d := f.devices[in.ID]; d != nil && (d.holder == p || d.ownedBy(p) && (d.leased() || !d.bound())) {
			f.hearLocked(p, d)
		}
	}
	f.hearStatusLocked(p, in, m.Topic, m.Payload)
	if d := f.devices[p.id]; d != nil && !p.tool {
		f.hearLocked(p, d)
	}
	return nil
}

func (p *peer) Detach(cause broker.Cause) {
	p.hangUp()
	f := p.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if p.ended || f.stopped {
		return
	}
	delete(f.peers, p.client)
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
	f := p.fleet
	in := f.interpret(m)
	if p.mayPublish(m, in) != nil { // any more
		return false
	}
	if !in.leaves() {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch d := f.devices[in.ID]; {
	case d == nil:
		return true
	case in.Status:
		// Under a grace or a lease, the mirror writes it when the time is up.
		return !d.status().bound
	default:
		return d.direct == nil && d.holder == nil && (!d.leased() || d.deadlines.ownerNumber <= p.number)
	}
}
