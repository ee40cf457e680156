package mqtttest

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"

	"example.com/rollcall/internal/wire"
)

// These reason codes are MQTT 5's.
const (
	CodeBadLogin       = 0x86
	CodeNotAuthorized  = 0x87
	CodeQuotaExceeded  = 0x97
	CodeInvalidPayload = 0x99
)

// Code returns v5 for MQTT 5, and v3 for the older versions. Those answer a refused
// publish with 0, as they do an accepted one.
func (v Version) Code(v5, v3 byte) byte {
	if v == V5 {
		return v5
	}
	return v3
}

// Resuming returns o with a session that is resumed, and kept for an hour.
func (o Options) Resuming() Options {
	o.Resume, o.SessionExpiry = true, 3600
	return o
}

// WithWill returns o with a will that is retained, at QoS 1.
func (o Options) WithWill(topic, payload string) Options {
	o.Will = &Will{Topic: topic, Payload: payload, QoS: 1, Retain: true}
	return o
}

// As returns the options of a user whose client id is its name.
func As(user string) Options { return AsClient(user, user) }

// AsClient returns the options of a user who gives [PasswordOf] its name.
func AsClient(user, clientID string) Options {
	return Options{ID: clientID, User: user, Password: []byte(PasswordOf(user))}
}

// PasswordOf returns the password that [PasswordLines] gives a user.
func PasswordOf(user string) string { return "secret-of-" + user }

// PasswordLine returns a line of a password file. It is the same each time, and its
// hash is the cheapest to check.
func PasswordLine(user, password string) string {
	const salt = "twelve bytes"
	key, text := sha512.Sum512([]byte(password+salt)), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("%s:$6$%s$%s\n", user, text([]byte(salt)), text(key[:]))
}

// PasswordLines returns a password file for users.
func PasswordLines(users ...string) (lines string) {
	for _, user := range users {
		lines += PasswordLine(user, PasswordOf(user))
	}
	return lines
}

// BindMessage returns a bind at QoS 1.
func BindMessage(id, payload string) Message {
	return Message{Topic: wire.DeviceTopic(id, wire.VerbBind), Payload: payload, QoS: 1}
}

// UnbindMessage returns an unbind at QoS 1.
func UnbindMessage(id string) Message {
	return Message{Topic: wire.DeviceTopic(id, wire.VerbUnbind), QoS: 1}
}

// Numbered returns attributes that tell one change of a device from another.
func Numbered(n int) wire.Attributes { return wire.Attributes(fmt.Sprintf(`{"n":%d}`, n)) }

// AttributesOfSize returns attributes that take exactly size bytes.
func AttributesOfSize(size int) wire.Attributes {
	return wire.Attributes(`{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}`)
}

// Carrying returns a bind payload that sets attributes.
func Carrying(a wire.Attributes) string { return `{"attributes":` + string(a) + `}` }

// MustPublish publishes a message that must be accepted.
func (c *Client) MustPublish(m Message) {
	c.t.Helper()
	if code := c.Publish(m); code >= 0x80 {
		c.t.Fatalf("publish %.80q to %s: refused with %#02x", m.Payload, m.Topic, code)
	}
}

// Bind binds a device.
func (c *Client) Bind(id, payload string) {
	c.t.Helper()
	c.MustPublish(BindMessage(id, payload))
}

// Unbind unbinds a device.
func (c *Client) Unbind(id string) {
	c.t.Helper()
	c.MustPublish(UnbindMessage(id))
}

// Tell publishes a message at QoS 1 that is not retained.
func (c *Client) Tell(topic, payload string) {
	c.t.Helper()
	c.MustPublish(Message{Topic: topic, Payload: payload, QoS: 1})
}

// Retain publishes a retained message at QoS 1.
func (c *Client) Retain(topic, payload string) {
	c.t.Helper()
	c.MustPublish(Message{Topic: topic, Payload: payload, QoS: 1, Retain: true})
}

// Say publishes to each topic, for a test to which the payload does not matter.
func (c *Client) Say(topics ...string) {
	c.t.Helper()
	for _, topic := range topics {
		c.Tell(topic, "x")
	}
}

// SubscribeTo subscribes at QoS 1, and returns the SUBACK's code.
func (c *Client) SubscribeTo(filter string) byte {
	c.t.Helper()
	return c.Subscribe(Subscription{Filter: filter, QoS: 1})[0]
}

// ExpectMayNotPublish checks that a publish is refused as not authorized.
func (c *Client) ExpectMayNotPublish(topic string) {
	c.t.Helper()
	Equal(c.t, "answer to a publish to "+topic, c.Publish(Message{Topic: topic, Payload: "x", QoS: 1}), CodeNotAuthorized)
}

// ExpectAlive checks that the server answers a ping.
func (c *Client) ExpectAlive() {
	c.t.Helper()
	c.must("ping", c.Ping())
}

// ExpectDisconnect checks that the server ends the connection with a reason code.
func (c *Client) ExpectDisconnect(code byte) {
	c.t.Helper()
	if end := c.WaitClosed(); !end.Disconnect || end.Code != code {
		c.t.Errorf("the connection ended with %+v, want DISCONNECT %#02x", end, code)
	}
}
