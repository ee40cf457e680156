package codec

import (
	"errors"
	"fmt"

	"github.com/mochi-mqtt/server/v2/packets"
)

// A Code is an MQTT 5 reason code. The [Encoder] translates it for MQTT 3 clients.
// A Code is also an error, so that other errors can wrap the code to answer with.
type Code byte

// The reason codes that a server sends. A SUBACK grants a QoS with Code(qos).
const (
	Success                  Code = 0x00
	NoSubscriptionExisted    Code = 0x11
	UnspecifiedError         Code = 0x80
	MalformedPacket          Code = 0x81
	ProtocolError            Code = 0x82
	ImplementationError      Code = 0x83
	UnsupportedVersion       Code = 0x84
	ClientIDNotValid         Code = 0x85
	BadUserOrPassword        Code = 0x86
	NotAuthorized            Code = 0x87
	ServerUnavailable        Code = 0x88
	ServerShuttingDown       Code = 0x8B
	BadAuthMethod            Code = 0x8C
	KeepAliveTimeout         Code = 0x8D
	SessionTakenOver         Code = 0x8E
	TopicFilterInvalid       Code = 0x8F
	TopicNameInvalid         Code = 0x90
	PacketIDNotFound         Code = 0x92
	ReceiveMaximumExceeded   Code = 0x93
	TopicAliasInvalid        Code = 0x94
	PacketTooLarge           Code = 0x95
	QuotaExceeded            Code = 0x97
	AdministrativeAction     Code = 0x98
	PayloadFormatInvalid     Code = 0x99
	SharedFilterNotSupported Code = 0x9E
)

// Failed reports whether c is a failure.
func (c Code) Failed() bool { return c >= UnspecifiedError }

// Error names the codes that appear in the text of errors, and gives the number of any other.
func (c Code) Error() string {
	switch c {
	case MalformedPacket:
		return "malformed packet"
	case ProtocolError:
		return "protocol violation"
	case UnsupportedVersion:
		return "unsupported protocol version"
	case PacketIDNotFound:
		return "packet identifier not found"
	case ReceiveMaximumExceeded:
		return "receive maximum exceeded"
	case TopicAliasInvalid:
		return "topic alias invalid"
	case PacketTooLarge:
		return "packet too large"
	case QuotaExceeded:
		return "quota exceeded"
	}
	return fmt.Sprintf("reason code %#02x", byte(c))
}

// CodeOf returns the Code that err wraps, or ProtocolError if it wraps none.
func CodeOf(err error) Code {
	if code, ok := errors.AsType[Code](err); ok {
		return code
	}
	return ProtocolError
}

// returnCode returns what an MQTT 3 CONNACK says in place of c, if it has a way to say it.
func (c Code) returnCode() (_ byte, exists bool) {
	switch c {
	case Success:
		return 0, true
	case UnsupportedVersion:
		return packets.Err3UnsupportedProtocolVersion.Code, true
	case ClientIDNotValid:
		return packets.Err3ClientIdentifierNotValid.Code, true
	case ServerUnavailable, QuotaExceeded:
		return packets.Err3ServerUnavailable.Code, true
	case BadUserOrPassword:
		return packets.ErrMalformedUsernameOrPassword.Code, true
	case NotAuthorized, BadAuthMethod, TopicNameInvalid, PayloadFormatInvalid:
		return packets.Err3NotAuthorized.Code, true
	}
	return 0, false
}
