package mqttclient

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"time"
)

// A Protocol is a version of MQTT.
type Protocol string

// The protocols that the client speaks.
const (
	MQTT5   Protocol = "5"
	MQTT311 Protocol = "3.1.1"
)

// headroom is how many bytes beyond MaxPacketSize may wait to be sent. It is also the least
// size of a packet that is accepted from the broker.
const headroom = 16 << 20

// A DialFunc opens the network connection to an address.
type DialFunc func(context.Context, *url.URL, *tls.Config) (net.Conn, error)

// Options are what a [Conn] is connected with.
type Options struct {
	Protocol Protocol
	ClientID string
	Login    Login
	Will     *Message // Will is nil for none. Its properties and its expiry are not sent.

	// Received is required. It is called with each message in order, and must be quick: it
	// holds up the broker's answers too.
	Received func(Message)

	// MaxPacketSize is the largest message that the caller handles. The connection may end over
	// an incoming packet that is past both it and 16 MiB, and ends if more than their sum is unsent.
	MaxPacketSize int

	// ReceiveMaximum caps the QoS 1 messages that the broker may have in flight to this client.
	// Zero means 65,535. Only MQTT 5 uses it, and the next two.
	ReceiveMaximum uint16
	SessionExpiry  time.Duration // SessionExpiry is how long the MQTT session outlives the connection.
	Resume         bool          // Resume continues the MQTT session of the last connection.

	Peer string   // Peer is what errors call the other end. The default is "broker".
	Dial DialFunc // Tests set Dial to reach a broker without a socket.
}

func (o Options) maxInbound() int { return max(o.MaxPacketSize, headroom) }
