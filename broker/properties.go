package broker

import (
	"cmp"
	"fmt"
	"time"

	"example.com/rollcall/broker/internal/codec"
)

// Properties are the MQTT 5 properties that travel with a message to its subscribers.
// A field that is zero or empty stands for a property that is left out.
type Properties struct {
	UTF8            bool // UTF8 is the Payload Format Indicator.
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte
	User            [][2]string // User holds the names and values of the User Properties, in order.
}

// Properties returns a copy of the message's properties.
func (m *Message) Properties() Properties { return Properties(codec.DecodeForwarded(m.properties)) }

// SetProperties replaces the properties of a message that has yet to be published. If
// MQTT does not allow them, it returns an error and changes nothing.
func (m *Message) SetProperties(p Properties) error {
	encoded, err := codec.Forwarded(p).Encode()
	if err != nil {
		return fmt.Errorf("set the message's properties: %w", err)
	}
	m.properties = encoded
	return nil
}

// Expiry returns what is left of the Message Expiry Interval, which counts down from when
// the message is published. It is zero only for a message that never expires.
func (m *Message) Expiry() time.Duration { return cmp.Or(m.remainingLifetime(), m.lifetime) }

// SetExpiry sets the Message Expiry Interval of a message that has yet to be published.
// With zero or less it never expires.
func (m *Message) SetExpiry(d time.Duration) { m.lifetime = max(d, 0) }
