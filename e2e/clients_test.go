package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// An endpoint is where a gateway listens, in this process or another.
type endpoint struct {
	t    *testing.T
	addr string
}

// A client is a connection that binds and unbinds devices.
type client struct {
	*mqtttest.Client
	t *testing.T
}

func (e endpoint) connectWith(o mqtttest.Options) client {
	e.t.Helper()
	return client{mqtttest.Connect(e.t, e.addr, o), e.t}
}

func (e endpoint) connect(id string) client {
	e.t.Helper()
	return e.connectWith(mqtttest.Options{ID: id})
}

// tool connects with a server-assigned id, and so has no record of its own.
func (e endpoint) tool() client {
	e.t.Helper()
	return e.connect("")
}

func (e endpoint) watch(subs ...mqtttest.Subscription) *mqtttest.Watcher {
	e.t.Helper()
	return mqtttest.Watch(e.t, e.addr, mqtttest.Options{}, subs...)
}

// retained returns the record that a new subscriber is given.
func (e endpoint) retained(id string) mqtttest.Record {
	e.t.Helper()
	w := e.watch(mqtttest.Subscription{Filter: wire.PresenceTopic(id), QoS: 1})
	defer w.Disconnect()
	r := w.AwaitFunc(id, "the retained record", anyRecord)
	if !r.Message.Retain {
		e.t.Errorf("a new subscriber got %s without RETAIN", r)
	}
	return r
}

func anyRecord(mqtttest.Record) bool { return true }

func bindMessage(id, payload string) mqtttest.Message {
	return mqtttest.Message{Topic: wire.DeviceTopic(id, wire.VerbBind), Payload: payload, QoS: 1}
}

func unbindMessage(id string) mqtttest.Message {
	return mqtttest.Message{Topic: wire.DeviceTopic(id, wire.VerbUnbind), QoS: 1}
}

// numbered returns attributes that tell one change of a device from another.
func numbered(n int) wire.Attributes { return wire.Attributes(fmt.Sprintf(`{"n":%d}`, n)) }

// carrying returns a bind payload that sets attributes.
func carrying(a wire.Attributes) string { return `{"attributes":` + string(a) + `}` }

// publish sends a message that must be accepted.
func (c client) publish(m mqtttest.Message) {
	c.t.Helper()
	if code := c.Publish(m); code >= 0x80 {
		c.t.Fatalf("publish %.80q to %s: refused with %#02x", m.Payload, m.Topic, code)
	}
}

func (c client) bind(id, payload string) {
	c.t.Helper()
	c.publish(bindMessage(id, payload))
}

func (c client) unbind(id string) {
	c.t.Helper()
	c.publish(unbindMessage(id))
}

func resuming(o mqtttest.Options) mqtttest.Options {
	o.Resume, o.SessionExpiry = true, 3600
	return o
}

func (c client) subscribeTo(filter string) byte {
	c.t.Helper()
	return c.Subscribe(mqtttest.Subscription{Filter: filter, QoS: 1})[0]
}

func (c client) say(topics ...string) {
	c.t.Helper()
	for _, topic := range topics {
		c.publish(mqtttest.Message{Topic: topic, Payload: "x", QoS: 1})
	}
}

// expectTopics checks what arrives before last, presence aside.
func (c client) expectTopics(last string, want ...string) {
	c.t.Helper()
	var got []string
	for _, m := range c.Until(last) {
		if !strings.HasPrefix(m.Topic, wire.PresenceRoot+"/") && m.Topic != bindMessage(marker, "").Topic {
			got = append(got, m.Topic)
		}
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("got messages on %q, want %q", got, want)
	}
}

func (c client) expectMayNotPublish(topic string) {
	c.t.Helper()
	equal(c.t, "answer to a publish to "+topic, c.Publish(mqtttest.Message{Topic: topic, Payload: "x", QoS: 1}), codeNotAuthorized)
}

func (e endpoint) expectRefused(o mqtttest.Options, code byte) {
	e.t.Helper()
	equal(e.t, fmt.Sprintf("CONNACK for user %q with id %q", o.User, o.ID), mqtttest.Refused(e.t, e.addr, o), code)
}

func (c client) expectAlive() {
	c.t.Helper()
	if err := c.Ping(); err != nil {
		c.t.Fatalf("the connection has ended: %v", err)
	}
}

func retainedOn(topic, payload string) mqtttest.Message {
	return mqtttest.Message{Topic: topic, Payload: payload, QoS: 1, Retain: true}
}

// firstPass returns the retained messages that a new subscriber is given.
func (e endpoint) firstPass(filter string) []mqtttest.Message {
	e.t.Helper()
	c := e.tool()
	defer c.Disconnect()
	c.Subscribe(mqtttest.Subscription{Filter: filter, QoS: 2}, mqtttest.Subscription{Filter: "end"})
	return e.owedTo(c.Client)
}

func payloadsOf(messages []mqtttest.Message) string {
	var all []string
	for _, m := range messages {
		all = append(all, m.Payload)
	}
	return strings.Join(all, " ")
}

func (c client) retain(topic, payload string) {
	c.t.Helper()
	c.publish(mqtttest.Message{Topic: topic, Payload: payload, QoS: 1, Retain: true})
}

// dialSmallBuffer keeps the kernel from growing the receive buffer, in which a
// paused subscriber's whole backlog might otherwise fit.
func dialSmallBuffer(address string) (net.Conn, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetReadBuffer(128 << 10)
}
