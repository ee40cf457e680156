package broker

import (
	"errors"
	"net"
)

// A Handler decides who may connect.
type Handler interface {
	// Admit answers a valid CONNECT. It may take its time. An error refuses the
	// client; nothing has changed yet for another one of the same id.
	Admit(Client) (Peer, error)
}

// A Client is what a CONNECT says.
type Client struct {
	ID       string
	Assigned bool // the broker chose the ID
	User     string
	Password []byte
	Conn     net.Conn     // for its addresses and certificates; not to be read or written
	Listener net.Listener // that accepted it
	Will     *Message     // nil if there is none, or it is a bridge's state, which only Peer.Will is asked about
}

// A Peer is the Handler's side of one connection. Its methods must be quick and
// must not call the broker.
type Peer interface {
	// Attach makes the connection the owner of its client id, in the order in
	// which connections take the id over. An error refuses the client.
	Attach() error

	// Publish sees each message in order, before it is acknowledged or passed
	// on, and may change its Retain. An error other than [ErrDiscard] refuses it.
	Publish(*Message) error

	// Detach follows a successful Attach, once the last Publish has returned.
	Detach(Cause)

	// Will says, after Detach, whether the client's will is to be published. It
	// may clear its Retain.
	Will(*Message) bool

	// User returns whose connection it is. A session passes only from a
	// connection to another of the same user.
	User() string

	// MaySubscribe is asked about each filter, and MayRead about each message
	// for the session, also after Detach. They must take no lock.
	MaySubscribe(filter string) bool
	MayRead(topic string) bool

	// Recheck answers [Broker.Recheck], also after Detach. An error ends the
	// connection and its session. If its rights have changed, the Feed's
	// messages are sent again, since it may now read others.
	Recheck() (changed bool, err error)
}

// ErrDiscard has a message acknowledged as usual, and passed on to nobody.
var ErrDiscard = errors.New("message is out of date")

// A Cause is how a connection ended.
type Cause uint8

// The ways in which a connection ends.
const (
	Lost         Cause = iota // the socket broke
	Disconnected              // the client sent DISCONNECT
	TimedOut                  // it was silent for one and a half keepalives
	Kicked                    // it broke the protocol or a limit, or lost its right to connect
	TakenOver                 // another connection has its client id
	Shutdown                  // the broker was closed
)
