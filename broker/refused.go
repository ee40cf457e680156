package broker

import (
	"errors"
	"net"

	"example.com/rollcall/internal/transport"
)

// ErrWill is wrapped, beside the cause, by an error that refuses a CONNECT for its will.
var ErrWill = errors.New("will")

// An Action is what a client was refused.
type Action string

// The things that a client can be refused.
const (
	ActionHandshake Action = "handshake"    // The PROXY header, or the TLS or WebSocket handshake, failed.
	ActionConnect   Action = "connection"   // The client was not let in.
	ActionWill      Action = "will"         // The client's will is not allowed.
	ActionPublish   Action = "publish"      // A message was not passed on.
	ActionSubscribe Action = "subscription" // A filter was not subscribed to.
	ActionClose     Action = "closed"       // A connected client was closed, for a fault or a lost right.
)

// A Refused is one refusal, as [Config].OnRefusal is told of it.
type Refused struct {
	Action Action
	Kind   Refusal
	Err    error // Err is never nil, and wraps the Handler's or the Peer's error if they refused.

	ClientID string // ClientID is empty if the client sent none, or was not read that far.
	User     string // User is the Peer's, and so empty until the Handler has admitted the client.
	Address  net.Addr
	Topic    string // Topic is that of the message or the will, or the filter.
}

var (
	errConnectTimeout = errors.New("no CONNECT within connect_timeout")
	errEvicted        = errors.New("no CONNECT yet, and max_pending_connections is reached")
)

// noteRefusal counts and reports a refusal of the connection's client.
func (c *conn) noteRefusal(action Action, topic string, err error) {
	kind, _ := classify(err)
	r := Refused{Action: action, Kind: kind, Err: err, User: c.user, Address: c.socket.remoteAddr(), Topic: topic}
	if !c.serverAssignedID {
		r.ClientID = c.clientID
	}
	c.deps.refusals.note(r)
}

// noteSilence counts and reports a socket that is closed before its CONNECT. It reads nothing
// that the handshake sets, so any goroutine may call it.
func (c *conn) noteSilence(kind Refusal, err error) {
	c.deps.refusals.note(Refused{Action: ActionConnect, Kind: kind, Err: err, Address: c.socket.remoteAddr()})
}

// kickedFrom returns what a client is refused whose connection is ended for err.
func (c *conn) kickedFrom(err error) Action {
	switch {
	case c.dispatcher != nil:
		return ActionClose
	case errors.Is(err, transport.ErrHandshake):
		return ActionHandshake
	}
	return ActionConnect
}
