package uplink

import (
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/mqttclient"
)

type message = mqttclient.Message

func retained(topic string, payload []byte) message {
	return message{Topic: topic, Payload: payload, Retain: true}
}

func fromSite(published *broker.Message) message {
	m := message{Topic: published.Topic, Payload: published.Payload, Retain: published.Retain, Properties: mqttclient.Properties(published.Properties())}
	if left := published.Expiry(); left > 0 {
		m.Expires = time.Now().Add(left)
	}
	return m
}

// forSite returns a command as the site's broker is to publish it, which is never retained.
func forSite(m message) (*broker.Message, error) {
	command := &broker.Message{Topic: m.Topic, Payload: m.Payload, QoS: 1}
	command.SetExpiry(m.Expiry())
	return command, command.SetProperties(broker.Properties(m.Properties))
}
