package mqttclient

import "time"

// A Message is published at QoS 1, or has been received. MQTT 3.1.1 carries neither its
// properties nor its expiry.
type Message struct {
	Topic   string
	Payload []byte

	// On a received message, Retain says that it is a stored one, sent because of a new
	// subscription. A live message never has it, whatever its publisher asked for.
	Retain bool

	Properties Properties
	Expires    time.Time // Expires is zero if the message never expires.
}

// Properties are the MQTT 5 properties that travel with a message. They convert to and from
// those of package broker.
type Properties struct {
	UTF8            bool // UTF8 is the Payload Format Indicator.
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte
	User            [][2]string // User holds the names and values of the User Properties, in order.
}

// Expired reports whether the message's time is up.
func (m Message) Expired() bool { return !m.Expires.IsZero() && time.Until(m.Expires) <= 0 }

// Expiry returns the time that is left, which is zero only if the message never expires.
func (m Message) Expiry() time.Duration {
	if m.Expires.IsZero() {
		return 0
	}
	return max(time.Until(m.Expires), time.Nanosecond)
}

// Size returns the bytes of the topic, the payload and the properties.
func (m Message) Size() int { return len(m.Topic) + len(m.Payload) + m.PropertiesSize() }

// PropertiesSize returns the bytes that the properties and the expiry take in MQTT 5.
func (m Message) PropertiesSize() (size int) {
	const id, length = 1, 2
	p := m.Properties
	if p.UTF8 {
		size += id + 1
	}
	if !m.Expires.IsZero() {
		size += id + 4
	}
	for _, n := range []int{len(p.ContentType), len(p.ResponseTopic), len(p.CorrelationData)} {
		if n > 0 {
			size += id + length + n
		}
	}
	for _, pair := range p.User {
		size += id + length + len(pair[0]) + length + len(pair[1])
	}
	return size
}
