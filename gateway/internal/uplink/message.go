package uplink

import (
	"time"

	"example.com/rollcall/broker"
)

// A message is published at QoS 1. MQTT 3.1.1 carries neither its properties nor its expiry.
type message struct {
	topic   string
	payload []byte
	retain  bool

	properties broker.Properties
	expires    time.Time // expires is zero if the message never expires.
}

func retained(topic string, payload []byte) message {
	return message{topic: topic, payload: payload, retain: true}
}

func fromSite(published *broker.Message) message {
	m := message{topic: published.Topic, payload: published.Payload, retain: published.Retain, properties: published.Properties()}
	if left := published.Expiry(); left > 0 {
		m.expires = time.Now().Add(left)
	}
	return m
}

// forSite returns a command as the site's broker is to publish it, which is never retained.
func (m message) forSite() (*broker.Message, error) {
	command := &broker.Message{Topic: m.topic, Payload: m.payload, QoS: 1}
	command.SetExpiry(m.expiry())
	return command, command.SetProperties(m.properties)
}

func (m message) expired() bool { return !m.expires.IsZero() && time.Until(m.expires) <= 0 }

// expiry returns the time that is left, which is zero only if the message never expires.
func (m message) expiry() time.Duration {
	if m.expires.IsZero() {
		return 0
	}
	return max(time.Until(m.expires), time.Nanosecond)
}

func (m message) size() int { return len(m.topic) + len(m.payload) + m.propertiesSize() }

// propertiesSize returns the bytes that the properties and the expiry take in MQTT 5.
func (m message) propertiesSize() (size int) {
	const id, length = 1, 2
	p := m.properties
	if p.UTF8 {
		size += id + 1
	}
	if !m.expires.IsZero() {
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
