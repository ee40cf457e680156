// Package codec turns the bytes that an MQTT client sends into checked packets,
// and a server's packets into bytes. It speaks MQTT 3.1, 3.1.1 and 5, and knows
// nothing of sockets or sessions.
//
// Its encoders are built on the packets package of mochi-mqtt, whose types do not leave
// it. Its decoders are its own, because mochi's do not show a property that is given twice,
// a reserved bit or bytes past a packet's end, and refuse some of what MQTT 3.1 allows.
//
// # Guarantees
//
//   - No input makes a decoder panic. A packet that it refuses yields an error
//     that wraps the [Code] to answer with.
//   - A packet that MQTT calls malformed or a protocol error is refused, except for the
//     harmless slips that Mosquitto lets pass. The tests list them.
//   - A decoded packet shares no memory with its bytes, except for the Payload of
//     a PUBLISH.
//   - An encoder leaves out a reason string that the client does not want or has
//     no room for.
//   - Encoding a PUBLISH or a successful acknowledgement allocates nothing, except
//     to choose a new topic alias.
package codec

import "time"

// A Version is the protocol level of a CONNECT.
type Version byte

// The versions of MQTT.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// MaxSubscriptionID is the largest Subscription Identifier that MQTT can carry.
const MaxSubscriptionID = 1<<28 - 1

// SharePrefix begins the filter of a shared subscription.
const SharePrefix = "$share/"

// A Connect is a client's first packet.
type Connect struct {
	Version Version
	Bridge  bool // Bridge is set if the client announced itself as a Mosquitto bridge.

	ClientID   string
	User       string
	Password   []byte // Password is nil if it is empty or absent.
	CleanStart bool
	KeepAlive  time.Duration
	Will       *Publish // Will is nil if there is none.

	// These fields are zero unless an MQTT 5 client sets them.
	WillDelay         time.Duration
	SessionExpiry     time.Duration
	ReceiveMaximum    int
	MaxPacketSize     int
	MaxTopicAliases   int
	OmitReasonStrings bool
	EnhancedAuth      bool // EnhancedAuth is set if the client names an Authentication Method.
}

// A Connack accepts or refuses a CONNECT.
type Connack struct {
	Code           Code
	SessionPresent bool

	// These fields are sent only in MQTT 5, and only if they are not zero.
	Reason          string
	AssignedID      string
	SessionExpiry   *time.Duration
	KeepAlive       time.Duration
	ReceiveMaximum  int
	MaxPacketSize   int
	MaxTopicAliases int
}

// A Publish carries an application message, in either direction.
type Publish struct {
	Topic    string
	Payload  []byte
	QoS      byte
	Retain   bool
	Dup      bool
	PacketID uint16

	// Expiry is the Message Expiry Interval, which is sent rounded up to whole
	// seconds. Zero means that the message does not expire.
	Expiry time.Duration

	// Properties holds, still encoded, the MQTT 5 properties that a server passes
	// on to subscribers unchanged.
	Properties string

	// SubscriptionIDs go only from a server to a client.
	SubscriptionIDs []int
}

// An Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	Type     Type
	PacketID uint16
	Code     Code   // Code is always Success in MQTT 3, which cannot refuse a message.
	Reason   string // Reason is sent but not decoded.
}

// A Subscribe asks for one or more subscriptions.
type Subscribe struct {
	PacketID      uint16
	Subscriptions []Subscription
}

// A Subscription is one topic filter of a SUBSCRIBE, with its options.
type Subscription struct {
	Filter            string
	QoS               byte
	ID                int // ID is the Subscription Identifier, or zero for none.
	NoLocal           bool
	RetainAsPublished bool
	RetainHandling    RetainHandling
}

// RetainHandling says when a subscription is sent the retained messages.
type RetainHandling byte

// The values of the subscription option Retain Handling.
const (
	SendRetained RetainHandling = iota
	SendRetainedIfNew
	SendNoRetained
)

// An Unsubscribe ends one or more subscriptions.
type Unsubscribe struct {
	PacketID uint16
	Filters  []string
}

// A Suback is a SUBACK or an UNSUBACK. It has a code for each filter of its request.
type Suback struct {
	Type     Type
	PacketID uint16
	Codes    []Code
	Reason   string
}

// A Disconnect is a client's last packet.
type Disconnect struct {
	Code          Code
	SessionExpiry *time.Duration // SessionExpiry is nil if the client leaves it as it was.
}
