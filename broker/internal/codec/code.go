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

// returnCode returns what an MQTT 3 CONNACK says in place of c.
func (c Code) returnCode() byte {
	switch c {
	case Success:
		return 0
	case ClientIDNotValid:
		return packets.Err3ClientIdentifierNotValid.Code
	case ServerUnavailable, QuotaExceeded:
		return packets.Err3ServerUnavailable.Code
	case BadUserOrPassword:
		return packets.ErrMalformedUsernameOrPassword.Code
	case NotAuthorized, BadAuthMethod, TopicNameInvalid, PayloadFormatInvalid:
		return packets.Err3NotAuthorized.Code
	}
	return packets.Err3UnsupportedProtocolVersion.Code
}

// A packetError has the text and the reason code of one of mochi's errors.
type packetError struct {
	text string
	code Code
}

func (e *packetError) Error() string { return e.text }
func (e *packetError) Unwrap() error { return e.code }

// fromMochi replaces an error that wraps one of mochi's codes with a packetError.
// It returns any other error as it is.
func fromMochi(err error) error {
	if code, ok := errors.AsType[packets.Code](err); ok {
		return &packetError{err.Error(), Code(code.Code)}
	}
	return err
}

// check turns the result of one of mochi's validations into an error, or nil.
func check(code packets.Code) error {
	if code == packets.CodeSuccess {
		return nil
	}
	return fromMochi(code)
}
