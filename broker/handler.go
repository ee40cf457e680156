package broker

import (
	"errors"
	"net"

	"github.com/mochi-mqtt/server/v2/packets"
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
	Addr     net.Addr
	Will     *Message // nil if there is none
}

// A Peer is the Handler's side of one connection. Its methods must be quick and
// must not call the broker.
type Peer interface {
	// Attach makes the connection the owner of its client id, in the order in
	// which connections take the id over. An error refuses the client.
	Attach() error

	// Publish sees each message in order, before it is acknowledged or passed
	// on, and may clear its Retain. An error refuses it.
	Publish(*Message) error

	// Detach follows a successful Attach, once the last Publish has returned.
	Detach(Cause)

	// Will says, after Detach, whether the client's will is to be published. It
	// may clear its Retain.
	Will(*Message) bool
}

// A Cause is how a connection ended.
type Cause uint8

// The ways in which a connection ends.
const (
	Lost         Cause = iota // the socket broke
	Disconnected              // the client sent DISCONNECT
	TimedOut                  // it was silent for one and a half keepalives
	Kicked                    // it broke the protocol or a limit
	TakenOver                 // another connection has its client id
	Shutdown                  // the broker was closed
)

// A Handler or Peer refuses with an error that wraps one of these. MQTT 5
// clients get the reason code, and the error's text.
var (
	ErrBadID         = errors.New("client id not valid")
	ErrNotAuthorized = errors.New("not authorized")
	ErrUnavailable   = errors.New("unavailable")
	ErrBadTopic      = errors.New("topic not valid")
	ErrQuota         = errors.New("quota exceeded")
	ErrBadPayload    = errors.New("payload not valid")
)

// refusal returns err's reason code in MQTT 5, and in an MQTT 3 CONNACK.
func refusal(err error) (v5, v3 packets.Code) {
	switch {
	case errors.Is(err, ErrBadID):
		v5, v3 = packets.ErrClientIdentifierNotValid, packets.Err3ClientIdentifierNotValid
	case errors.Is(err, ErrNotAuthorized):
		v5, v3 = packets.ErrNotAuthorized, packets.Err3NotAuthorized
	case errors.Is(err, ErrBadTopic):
		v5, v3 = packets.ErrTopicNameInvalid, packets.Err3NotAuthorized
	case errors.Is(err, ErrQuota):
		v5, v3 = packets.ErrQuotaExceeded, packets.Err3ServerUnavailable
	case errors.Is(err, ErrBadPayload):
		v5, v3 = packets.ErrPayloadFormatInvalid, packets.Err3NotAuthorized
	case errors.Is(err, ErrUnavailable):
		v5, v3 = packets.ErrServerUnavailable, packets.Err3ServerUnavailable
	case errors.Is(err, errAuthMethod):
		v5, v3 = packets.ErrBadAuthenticationMethod, packets.Err3NotAuthorized
	default:
		v5, v3 = packets.ErrUnspecifiedError, packets.Err3ServerUnavailable
	}
	v5.Reason = err.Error()
	return v5, v3
}
