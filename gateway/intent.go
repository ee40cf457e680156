package gateway

import (
	"fmt"
	"strings"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// An intent is what a message says of a device. The gateway's own topics say
// the same things as firmware's do.
type intent struct {
	sources.Signal
	native bool // from a topic under devices/
}

// interpret also keeps binds and unbinds from being retained.
func (f *fleet) interpret(m *broker.Message) intent {
	if signal := f.sources.Read(m.Topic, m.Payload); signal.State != sources.None || signal.Status {
		return intent{Signal: signal}
	}
	id, verb, ok := wire.SplitDeviceTopic(m.Topic)
	in := intent{sources.Signal{ID: id}, ok}
	switch {
	case verb == wire.VerbBind:
		in.State, m.Retain = sources.Online, false
	case verb == wire.VerbUnbind:
		in.State, m.Retain = sources.Offline, false
	case ok:
		in.State = sources.Heard
	default:
		in.ID = ""
	}
	return in
}

func (in intent) binds() bool          { return in.State == sources.Online }
func (in intent) leaves() bool         { return in.State == sources.Offline || in.State == sources.Asleep }
func (in intent) changesBinding() bool { return in.binds() || in.leaves() }
func (in intent) isSignOfLife() bool   { return in.State == sources.Heard }

func (in intent) parseBind(payload []byte) (wire.Bind, error) {
	if !in.native || !in.binds() {
		return wire.Bind{}, nil
	}
	if err := wire.CheckID(in.ID); err != nil {
		return wire.Bind{}, fmt.Errorf("%w: %w", broker.ErrBadTopic, err)
	}
	bind, err := wire.ParseBind(payload)
	if err != nil {
		return wire.Bind{}, fmt.Errorf("%w: %w", broker.ErrBadPayload, err)
	}
	return bind, nil
}

// leaveLocked handles p's word that a device has gone.
func (f *fleet) leaveLocked(p *peer, in intent) error {
	d := f.devices[in.ID]
	if d != nil && in.Takes != "" {
		f.takeChildrenLocked(p, d, in.Takes)
	}
	// Firmware says "offline" before each sleep, which is what a ttl is there to bridge.
	sleeps := d != nil && d.leased() && d.ownedBy(p) &&
		(in.State == sources.Asleep || in.Status && in.ID == p.id && d.rule.TTL > 0)
	if !sleeps {
		f.unbindLocked(p, in.ID)
	}
	switch {
	case !in.Status || d == nil || sleeps && in.State == sources.Asleep:
	case d.status().bound:
		return broker.ErrDiscard
	case f.statusTopics[in.ID] != nil:
		f.statusTopics[in.ID].online = ""
	}
	return nil
}

// takeChildrenLocked ends the bindings that p holds for the devices of a node.
func (f *fleet) takeChildrenLocked(p *peer, node *device, prefix string) {
	if p.tool && node.holder != nil {
		p = node.holder
	}
	for d := range p.held {
		if strings.HasPrefix(d.id(), prefix) {
			f.loseHubLocked(d)
		}
	}
	f.feedPoolLocked()
}
