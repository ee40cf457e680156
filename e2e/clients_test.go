package e2e

import (
	"net"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

// An endpoint is where a gateway listens on a real socket, in this process or another.
type endpoint struct{ mqtttest.Endpoint }

func endpointAt(t *testing.T, address string) endpoint {
	return endpoint{mqtttest.Endpoint{T: t, Addr: address}}
}

// queuedFor returns the messages that have been queued for c so far. It must have
// subscribed to the topic "end".
func (e endpoint) queuedFor(c *mqtttest.Client) []mqtttest.Message {
	e.T.Helper()
	e.Tool().Tell("end", "")
	return c.Until("end")
}

// retainedMessages returns the messages that a new subscriber to a filter is given.
func (e endpoint) retainedMessages(filter string) []mqtttest.Message {
	e.T.Helper()
	c := e.Tool()
	defer c.Disconnect()
	c.Subscribe(mqtttest.Subscription{Filter: filter, QoS: 2}, mqtttest.Subscription{Filter: "end"})
	return e.queuedFor(c)
}

func anyRecord(mqtttest.Record) bool { return true }

func retainedOn(topic, payload string) mqtttest.Message {
	return mqtttest.Message{Topic: topic, Payload: payload, QoS: 1, Retain: true}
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
