package broker

import (
	"bytes"
	"encoding/binary"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/pack"
)

// A Message is an MQTT application message. Once it is being delivered it is
// shared, and must not be changed.
type Message struct {
	Topic   string
	Payload []byte
	QoS     byte
	Retain  bool

	properties string        // those of MQTT 5 that are passed on, encoded
	lifetime   time.Duration // its Message Expiry Interval; zero is none
	expires    time.Time     // set from lifetime when it is published
}

func newMessage(topic string, payload []byte, qos byte, retain bool, p *packets.Properties) *Message {
	// The topic may be kept for long, and mochi's strings keep their whole packet in memory.
	m := &Message{Topic: strings.Clone(topic), Payload: payload, QoS: qos, Retain: retain}
	m.lifetime = time.Duration(p.MessageExpiryInterval) * time.Second
	if p.PayloadFormatFlag || p.ContentType != "" || p.ResponseTopic != "" || len(p.CorrelationData) > 0 || len(p.User) > 0 {
		m.properties = encodeProperties(p)
	}
	return m
}

func encodeProperties(p *packets.Properties) string {
	passed := packets.Properties{
		PayloadFormat: p.PayloadFormat, PayloadFormatFlag: p.PayloadFormatFlag, ContentType: p.ContentType,
		ResponseTopic: p.ResponseTopic, CorrelationData: p.CorrelationData, User: p.User,
	}
	var buf bytes.Buffer
	passed.Encode(packets.Publish, packets.Mods{AllowResponseInfo: true}, &buf, 0)
	_, length := binary.Uvarint(buf.Bytes())
	return string(buf.Bytes()[length:])
}

// size is roughly the memory that a waiting message takes.
func (m *Message) size() int { return 160 + len(m.Topic) + len(m.Payload) + len(m.properties) }

func (m *Message) expired() bool { return !m.expires.IsZero() && time.Until(m.expires) <= 0 }

// appendStored appends all of the message but its topic and Retain. Its expiry
// becomes a date, counted from that of epoch on the monotonic clock. Read back
// with the same epoch it is unchanged, even if the date has been set meanwhile.
func (m *Message) appendStored(b []byte, epoch time.Time) []byte {
	var expires int64
	if !m.expires.IsZero() {
		expires = epoch.UnixMilli() + m.expires.Sub(epoch).Milliseconds()
	}
	b = pack.AppendInt(pack.AppendUint(b, uint64(m.QoS)), expires)
	return pack.AppendString(pack.AppendString(b, m.properties), m.Payload)
}

func readStored(r *pack.Reader[string], topic string, epoch time.Time) *Message {
	m := readStoredHead(r, epoch)
	m.Topic, m.properties, m.Payload = topic, r.String(), []byte(r.String())
	return &m
}

// readStoredHead reads no further than the expiry.
func readStoredHead(r *pack.Reader[string], epoch time.Time) Message {
	m := Message{QoS: byte(min(r.Uint(), 2))}
	if expires := r.Int(); expires != 0 {
		m.expires = epoch.Add(time.UnixMilli(expires).Sub(time.UnixMilli(epoch.UnixMilli())))
	}
	return m
}
