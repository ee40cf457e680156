package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/refusals"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// A peer is one connection, as a [broker.Peer].
type peer struct {
	identity
	server  *Server
	address string
	// arrival is the place of the client's CONNECT in the order in which they were read.
	arrival uint64
	// bridge is set if the client is another broker.
	bridge bool
	// namingWill is the will that says which device the client is, if any, until Attach.
	namingWill *ingest.Message
	// whyTool says why the client was not taken for a device when it connected.
	whyTool toolReason
	// becameDevice is set if a tool has turned out to be a hub. The lock of [clients] guards it.
	becameDevice string
	// sent is empty unless the client is an observer who is confined by labels.
	sent sentRecords

	// publisher is set by Attach.
	publisher ingest.Publisher
}

// Attach implements [broker.Peer]. The broker calls it for one connection at a time.
func (p *peer) Attach() error {
	s := p.server
	previous := s.clients.owner(p.clientID)
	if err := p.mayTakeOver(previous); err != nil {
		return err
	}
	publisher, err := s.cfg.Ingest.Attach(ingest.Client{
		Peer:   presence.Peer{ID: p.deviceID, Tool: p.isTool(), Order: p.arrival, Client: p.clientID, User: p.user, Address: p.address},
		Rights: p, Will: p.namingWill, Bridge: p.bridge,
	})
	if err != nil {
		return p.refuseLogin(refusal(err))
	}
	p.publisher, p.namingWill = publisher, nil
	// The old link ends only now, when the direct binding has passed to the new one.
	// Its other devices are left to its Detach, since every CONNECT waits for this call.
	if previous != nil {
		previous.publisher.Link().Fence(p.takeoverReason(previous))
	}
	s.clients.add(p)
	s.refusals.Admitted(p.clientID, p.deviceID)
	return nil
}

// takeoverReason returns the reason for the record of the previous connection's device.
// It is not used if p now binds that device.
func (p *peer) takeoverReason(previous *peer) wire.Reason {
	if previous.isTool() || previous.deviceID == p.deviceID {
		return wire.ConnectionLost
	}
	p.server.cfg.Log.Info("a client id now belongs to another device, as after a rename",
		"client", p.clientID, "was", previous.deviceID, "is", p.deviceID)
	return wire.Unbound
}

// mayTakeOver returns why p cannot have its client id, or nil. Previous, if not nil, has
// the id now. Anyone may take it from an anonymous client, which could otherwise lock a user out.
// Under Mosquitto's rules anyone may take it from anyone.
func (p *peer) mayTakeOver(previous *peer) error {
	if p.followsMosquitto() || previous != nil && previous.user == p.user {
		return nil
	}
	if previous != nil && previous.user != "" {
		return refusals.Because(refusals.TakenID, fmt.Errorf("%w: another user is connected with this client id", broker.ErrNotAuthorized))
	}
	if p.isStaff() {
		if _, isDevice := p.server.cfg.Engine.Inspect(p.clientID); isDevice {
			return refusals.Because(refusals.TakenID, fmt.Errorf("%w: this client id is a device's; use another, or forget the device", broker.ErrNotAuthorized))
		}
	}
	return nil
}

// Publish implements [broker.Peer].
func (p *peer) Publish(m *broker.Message) error {
	meaning := p.server.read(m)
	if err := p.mayPublish(meaning); err != nil {
		return err
	}
	if err := p.noticeHub(meaning); err != nil {
		return refusal(err)
	}
	if err := p.publisher.Publish(meaning); err != nil {
		return refusal(err)
	}
	return nil
}

// noticeHub turns a client with an empty id from a tool into a device, once it sends a message
// that only hubs send. Otherwise its devices would stay bound after its clean disconnect.
func (p *peer) noticeHub(m ingest.Message) error {
	if p.whyTool != hasAssignedID || m.Kind != sources.FromHub {
		return nil
	}
	// A user name that nothing has vouched for is no id, since ThingsBoard's is a secret token.
	id := cmp.Or(p.user, "gateway@"+p.host())
	if !p.MayHold(id, m.Topic) || wire.CheckID(id) != nil {
		return nil
	}
	changed, err := p.publisher.Link().Become(id)
	if changed {
		p.server.clients.unlistTool(p, id)
	}
	return err
}

func (p *peer) host() string {
	host, _, _ := net.SplitHostPort(p.address)
	return host
}

func (p *peer) isTool() bool { return p.whyTool != notATool }

// refusal turns an error of ingest or the engine into one that the broker has a
// reason code for.
func refusal(err error) error {
	if limit, ok := errors.AsType[*presence.LimitError](err); ok {
		return &broker.LimitError{Setting: broker.Refusal(limit.Setting), Limit: limit.Limit}
	}
	switch bad, isBad := errors.AsType[*ingest.BadBindError](err); {
	case isBad && bad.InTopic:
		return fmt.Errorf("%w: %w", broker.ErrBadTopic, err)
	case isBad:
		return fmt.Errorf("%w: %w", broker.ErrBadPayload, err)
	case errors.Is(err, presence.ErrBlocked):
		return refusals.Because(refusals.Blocked, fmt.Errorf("%w: %w", broker.ErrNotAuthorized, err))
	case errors.Is(err, presence.ErrConflict):
		return refusals.Because(refusals.NotItsDevice, fmt.Errorf("%w: %w", broker.ErrNotAuthorized, err))
	case errors.Is(err, ingest.ErrOutOfDate):
		return broker.ErrDiscard
	}
	return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
}

// Detach implements [broker.Peer].
func (p *peer) Detach(cause broker.Cause) {
	p.connectionClosed()
	p.publisher.Link().End(reasonFor(cause))
	p.server.clients.remove(p)
	p.sent.close(&p.server.sentTopics)
}

func reasonFor(cause broker.Cause) wire.Reason {
	switch cause {
	case broker.Disconnected:
		return wire.Disconnected
	case broker.TimedOut:
		return wire.KeepaliveTimeout
	case broker.Lost:
		return wire.ConnectionLost
	}
	return wire.Kicked
}

// Will implements [broker.Peer].
func (p *peer) Will(m *broker.Message) bool {
	will := p.server.read(m)
	// A reload since CONNECT may have taken away the right to publish the will.
	if err := p.mayPublish(will); err != nil {
		p.noteDroppedWill(will, err)
		return false
	}
	return p.publisher.WillIsCurrent(will)
}

// Recheck implements [broker.Peer]. It also takes from the connection the devices
// that it may no longer bind.
func (p *peer) Recheck() (changed bool, err error) {
	changed, err = p.update(p.server.cfg.Guard)
	if !changed {
		return false, err
	}
	if dropped := p.publisher.DropForbidden(); len(dropped) > 0 {
		p.server.cfg.Log.Warn("unbound the devices that a client may no longer bind",
			"client", p.clientID, "devices", len(dropped), "first", slices.Min(dropped))
	}
	return true, err
}
