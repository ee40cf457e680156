package embedded

import (
	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/refusals"
)

// Refusals returns what clients have been refused since the start.
func (s *Server) Refusals() *refusals.Table { return s.refusals }

func (s *Server) hasRecord(id string) bool {
	_, has := s.cfg.Records.Get(id)
	return has
}

// Admit implements [broker.Handler].
func (s *Server) Admit(c broker.Client) (broker.Peer, error) {
	policy := s.cfg.Guard.Policy()
	p, err := s.admit(c, policy)
	if err == nil {
		return p, nil
	}
	refused := &refusals.LoginError{User: p.user, Err: err}
	// Any other name is left out, since people type passwords there by mistake.
	if p.user == "" && policy.Accounts.HasUser(c.User) {
		refused.User = c.User
	}
	if c.Will != nil {
		if id, named := s.cfg.Ingest.WillNames(s.read(c.Will)); named {
			refused.Device = id
		}
	}
	return nil, refused
}

// refuseLogin adds to err who the client has logged in as, and the device that its will names.
func (p *peer) refuseLogin(err error) error {
	refused := &refusals.LoginError{User: p.user, Err: err}
	if p.deviceID != p.clientID {
		refused.Device = p.deviceID
	}
	return refused
}

// loginCause tells the operator which half of a login was wrong. The client is not told.
func loginCause(policy *access.Policy, user string) refusals.Cause {
	if policy.Accounts.HasUser(user) {
		return refusals.WrongPassword
	}
	return refusals.UnknownUser
}

// refuseMessage adds to err its cause, and the device that the message is about.
func refuseMessage(cause refusals.Cause, m ingest.Message, err error) error {
	return &refusals.CauseError{Cause: cause, TopicDevice: m.ID, Err: err}
}

// noteDroppedWill records a will that the client was let in with, but may not publish.
func (p *peer) noteDroppedWill(will ingest.Message, err error) {
	r := broker.Refused{
		Action: broker.ActionWill, Err: refuseMessage(refusals.WillDropped, will, err),
		User: p.user, Address: textAddr(p.address), Topic: will.Topic,
	}
	if !p.serverAssignedID {
		r.ClientID = p.clientID
	}
	p.server.refusals.Record(r)
}

// A textAddr is the host and port of a connection that has closed, as a [net.Addr].
type textAddr string

func (textAddr) Network() string  { return "tcp" }
func (a textAddr) String() string { return string(a) }
