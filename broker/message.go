package broker

import (
	"time"

	"example.com/rollcall/broker/internal/codec"
	"example.com/rollcall/internal/pack"
)

// A Message is an MQTT application message. Once it is being delivered it is
// shared, and must not be changed.
type Message struct {
	Topic   string
	Payload []byte
	QoS     byte
	Retain  bool

	properties string        // properties holds the MQTT 5 properties that are passed on, encoded.
	lifetime   time.Duration // lifetime is the Message Expiry Interval, or zero if there is none.
	expires    time.Time     // expires is set from lifetime when the message is published.
}

func newMessage(p *codec.Publish) *Message {
	return &Message{Topic: p.Topic, Payload: p.Payload, QoS: p.QoS, Retain: p.Retain, properties: p.Properties, lifetime: p.Expiry}
}

// size is roughly the memory that a waiting message takes.
func (m *Message) size() int { return 160 + len(m.Topic) + len(m.Payload) + len(m.properties) }

// storedSize is roughly what a message takes on disk.
func (m *Message) storedSize() int { return 16 + len(m.Topic) + len(m.Payload) + len(m.properties) }

func (m *Message) expired() bool { return !m.expires.IsZero() && time.Until(m.expires) <= 0 }

// remainingLifetime is zero only for a message that never expires.
func (m *Message) remainingLifetime() time.Duration {
	if m.expires.IsZero() {
		return 0
	}
	return max(time.Until(m.expires), time.Nanosecond)
}

// appendStored appends all of the message except its Topic and Retain. Its expiry is
// stored as a date: that of epoch, plus the time from epoch on the monotonic clock. So
// with the same epoch it reads back unchanged, even if the system's date has been set.
func (m *Message) appendStored(b []byte, epoch time.Time) []byte {
	var expires int64
	if !m.expires.IsZero() {
		expires = epoch.UnixMilli() + m.expires.Sub(epoch).Milliseconds()
	}
	b = pack.AppendInt(pack.AppendUint(b, uint64(m.QoS)), expires)
	return pack.AppendString(pack.AppendString(b, m.properties), m.Payload)
}

// readStored is the reverse of [Message.appendStored].
func readStored(r *pack.Reader[string], topic string, epoch time.Time) *Message {
	m := readStoredHead(r, epoch)
	m.Topic, m.properties, m.Payload = topic, r.String(), []byte(r.String())
	return &m
}

// readStoredHead reads only the QoS and the expiry, which spares copying the payload.
func readStoredHead(r *pack.Reader[string], epoch time.Time) Message {
	m := Message{QoS: byte(min(r.Uint(), 2))}
	if expires := r.Int(); expires != 0 {
		m.expires = epoch.Add(time.UnixMilli(expires).Sub(time.UnixMilli(epoch.UnixMilli())))
	}
	return m
}
