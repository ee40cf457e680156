package mqtttest

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"example.com/rollcall/internal/wire"
)

// An Endpoint is where a gateway listens: in this process, in another, or in memory.
type Endpoint struct {
	T    *testing.T
	Addr string

	// Dial is used for options that have none. The default is plain TCP.
	Dial func(address string) (net.Conn, error)
}

func (e Endpoint) withDial(o Options) Options {
	if o.Dial == nil {
		o.Dial = e.Dial
	}
	return o
}

// ConnectWith makes a connection that must be accepted.
func (e Endpoint) ConnectWith(o Options) *Client {
	e.T.Helper()
	return Connect(e.T, e.Addr, e.withDial(o))
}

// Connect connects with a client id, and otherwise the default options.
func (e Endpoint) Connect(id string) *Client {
	e.T.Helper()
	return e.ConnectWith(Options{ID: id})
}

// Tool connects with a server-assigned id, and so has no record of its own.
func (e Endpoint) Tool() *Client {
	e.T.Helper()
	return e.Connect("")
}

// Subscriber connects a tool that subscribes to a filter at QoS 1.
func (e Endpoint) Subscriber(filter string) *Client {
	e.T.Helper()
	c := e.Tool()
	Equal(e.T, "SUBACK for "+filter, c.SubscribeTo(filter), 1)
	return c
}

// ExpectRefused checks that a connection is refused with a CONNACK code.
func (e Endpoint) ExpectRefused(o Options, code byte) {
	e.T.Helper()
	Equal(e.T, fmt.Sprintf("CONNACK for user %q with id %q", o.User, o.ID), Refused(e.T, e.Addr, e.withDial(o)), code)
}

// Watch connects a tool that subscribes, by default to presence/#.
func (e Endpoint) Watch(subs ...Subscription) *Watcher {
	e.T.Helper()
	return e.WatchWith(Options{}, subs...)
}

// WatchWith is [Endpoint.Watch] for a client with options of its own.
func (e Endpoint) WatchWith(o Options, subs ...Subscription) *Watcher {
	e.T.Helper()
	return Watch(e.T, e.Addr, e.withDial(o), subs...)
}

// RetainedRecord returns the record of a device that a new subscriber is given.
func (e Endpoint) RetainedRecord(id string) Record {
	e.T.Helper()
	w := e.Watch(Subscription{Filter: wire.PresenceTopic(id), QoS: 1})
	defer w.Disconnect()
	r := w.AwaitFunc(id, "the retained record", func(Record) bool { return true })
	if !r.Message.Retain {
		e.T.Errorf("a new subscriber got %s without RETAIN", r)
	}
	return r
}

// Firmware connects as a device does that has a status topic: its will there is its
// word for offline, and it retains its word for online.
func (e Endpoint) Firmware(clientID, topic, online, offline string) *Client {
	e.T.Helper()
	c := e.ConnectWith(Options{ID: clientID, Version: V311}.WithWill(topic, offline))
	c.Retain(topic, online)
	return c
}

// Payloads returns the payloads of messages, joined by spaces.
func Payloads(messages []Message) string {
	return join(messages, func(m Message) string { return m.Payload })
}

// Topics returns the topics of messages, joined by spaces.
func Topics(messages []Message) string {
	return join(messages, func(m Message) string { return m.Topic })
}

func join(messages []Message, part func(Message) string) string {
	parts := make([]string, len(messages))
	for i, m := range messages {
		parts[i] = part(m)
	}
	return strings.Join(parts, " ")
}
