package broker

import (
	"context"
	"errors"
	"net"
)

// A Handler decides who may connect.
type Handler interface {
	// Admit answers a valid CONNECT. It may take its time. An error refuses the
	// client, and does not affect a connection that has the same client id.
	Admit(Client) (Peer, error)
}

// A Client is what a CONNECT says.
type Client struct {
	ID       string
	Assigned bool // Assigned is set if the client left its id empty, and the broker chose it.
	User     string
	Password []byte
	Conn     net.Conn     // Conn gives the addresses and certificates. It must not be read or written.
	Listener net.Listener // Listener is the one that accepted Conn.

	// Bridge is set if the client is known to be another broker's bridge: by Mosquitto's bit
	// in the protocol version, or by a will on the topic of a bridge's state.
	Bridge bool

	// Arrival rises in the order in which CONNECTs are read. Admit may answer them in
	// another, but a client id never passes to a connection with a lower Arrival.
	Arrival uint64

	// Context ends once the client is sure to be refused, whatever Admit says: it has
	// given up waiting, a later connection has its id, or the broker is being closed.
	Context context.Context

	// Will is nil if there is none. It is also nil if the will is a Mosquitto
	// bridge's state, about which only Peer.Will is asked.
	Will *Message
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

	// Will says whether the client's will is to be published, and may clear its Retain.
	// It is called after Detach or, if the broker is closed first, after the last Publish
	// that could contradict the will.
	Will(*Message) bool

	// User returns the user whom the connection belongs to. A session passes only
	// between connections of the same user, unless Config.Lenient says otherwise.
	User() string

	// MaySubscribe is asked about each filter, and MayRead about each message
	// for the session, also after Detach. They are called under the broker's locks.
	MaySubscribe(filter string) bool
	MayRead(topic string) bool

	// Recheck answers [Broker.Recheck], also after Detach. An error ends the
	// connection and its session. If its rights have changed, the Feed's
	// messages are sent again, since it may now read others.
	Recheck() (changed bool, err error)
}

// A ScopedPeer is a Peer that can say roughly what it may read. The broker then does
// not look for retained messages elsewhere, nor follow the rest of the Feed for it.
type ScopedPeer interface {
	// ReadScope returns topics, and prefixes of topics, outside which MayRead allows
	// nothing. The answer may change only with a Recheck. It must take no lock.
	ReadScope() (topics, prefixes []string)
}

// A FeedPeer is a Peer whose view of the Feed depends on the values, and not only on the topics.
type FeedPeer interface {
	// AppendFeedPayload takes the place of MayRead and of the Feed's AppendPayload for an entry
	// of the Feed. It reports whether the client is sent the message. Replay is set if
	// the entry is one of the current values that a new subscription gets, and unset for a change.
	AppendFeedPayload(b []byte, e Entry, replay bool) (_ []byte, send bool)
}

// ErrDiscard has a message acknowledged as usual, and passed on to nobody.
var ErrDiscard = errors.New("message is out of date")

// A Cause is how a connection ended.
type Cause uint8

// The ways in which a connection ends.
const (
	Lost         Cause = iota // The socket broke, or serving it caused a panic.
	Disconnected              // The client sent DISCONNECT.
	TimedOut                  // The client was silent for one and a half keepalives.
	Kicked                    // The client broke the protocol or a limit, lost its right to connect, or was closed by [Broker.Kick].
	TakenOver                 // Another connection has its client id.
	Shutdown                  // The broker was closed.
)
