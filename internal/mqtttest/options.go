package mqtttest

import (
	"cmp"
	"fmt"
	"net"
)

// A Version is an MQTT protocol level.
type Version byte

// The versions of MQTT.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// String suits the name of a subtest.
func (v Version) String() string {
	switch v {
	case V31:
		return "MQTT3.1"
	case V311:
		return "MQTT3.1.1"
	case V5:
		return "MQTT5"
	}
	return fmt.Sprintf("level%d", byte(v))
}

// Options say how to connect. The zero value is a clean MQTT 5 session with a
// server-assigned id and no keepalive.
type Options struct {
	ID      string
	Version Version // 0 is [V5]
	Bridge  bool    // sets the version's top bit, as a Mosquitto bridge does
	Resume  bool    // clears Clean Start (Clean Session)

	// KeepAlive is in seconds. The client pings only when told to, so a test
	// times out a connection by leaving it alone.
	KeepAlive uint16

	Will     *Will
	User     string
	Password []byte // nil sends none; empty sends an empty one

	// These need MQTT 5, and are not sent when zero.
	SessionExpiry     uint32 // seconds
	ReceiveMaximum    uint16 // a server that exceeds it fails the test
	MaxPacketSize     uint32 // so does one that exceeds this
	TopicAliasMaximum uint16 // or this
	Properties        Properties

	// ManualAcks leaves the PUBACK or PUBREC of each message to [Client.Ack].
	ManualAcks bool

	// OnMessage, if set, gets each message in order in place of [Client.Next].
	// It runs on the goroutine that reads the socket.
	OnMessage func(Message)

	// Dial opens the transport. The default is plain TCP.
	Dial func(address string) (net.Conn, error)
}

func (o Options) version() Version { return cmp.Or(o.Version, V5) }

// A Will is what the server publishes when the connection is lost.
type Will struct {
	Topic   string
	Payload string // may be empty
	QoS     byte
	Retain  bool
	Delay   uint32 // seconds; MQTT 5
}

// A Connack is the server's answer to CONNECT.
type Connack struct {
	Code           byte
	SessionPresent bool
	Properties     Properties
}

// A RefusedError is a CONNACK that did not accept the connection.
type RefusedError struct{ Connack }

func (e *RefusedError) Error() string { return fmt.Sprintf("connection refused with %#02x", e.Code) }

// A Message is a PUBLISH in either direction.
type Message struct {
	Topic      string
	Payload    string
	QoS        byte
	Retain     bool
	Dup        bool
	PacketID   uint16 // when sending, 0 picks a free one
	Properties Properties

	// TopicOmitted is set on a received message whose Topic was filled in from its alias.
	TopicOmitted bool
}

// An Ack is the server's last answer to a publish. At QoS 0 it is empty, and
// so is the code over MQTT 3.
type Ack struct {
	Code       byte
	Properties Properties
}

// A Subscription is one filter of a SUBSCRIBE.
type Subscription struct {
	Filter string
	QoS    byte

	// These need MQTT 5.
	NoLocal           bool
	RetainAsPublished bool
	RetainHandling    byte   // 0 always send retained messages, 1 if the subscription is new, 2 never
	ID                uint32 // a SUBSCRIBE has one: that of its first filter
}

// A Closure says how a connection ended.
type Closure struct {
	Disconnect bool  // the server sent DISCONNECT first
	Code       byte  // its reason code
	Err        error // what ended the reading
}
