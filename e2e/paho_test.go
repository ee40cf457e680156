package e2e

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"

	"example.com/rollcall/internal/mqtttest"
)

// pahoV5 is github.com/eclipse/paho.golang.
type pahoV5 struct{}

type pahoV5Conn struct {
	t      *testing.T
	client *paho.Client
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), mqtttest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func (pahoV5) dial(e endpoint, id string, keepAlive uint16, deliver func(mqtttest.Message)) pahoV5Conn {
	e.T.Helper()
	conn, err := net.Dial("tcp", e.Addr)
	if err != nil {
		e.T.Fatal(err)
	}
	c := paho.NewClient(paho.ClientConfig{
		Conn: conn,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			deliver(mqtttest.Message{Topic: r.Packet.Topic, Payload: string(r.Packet.Payload), Retain: r.Packet.Retain})
			return true, nil
		}},
	})
	if _, err := c.Connect(patient(e.T), &paho.Connect{ClientID: id, CleanStart: true, KeepAlive: keepAlive}); err != nil {
		e.T.Fatalf("connect as %q: %v", id, err)
	}
	e.T.Cleanup(func() {
		_ = conn.Close()
		<-c.Done()
	})
	return pahoV5Conn{e.T, c}
}

func (l pahoV5) connect(e endpoint, id string, keepAlive uint16) libraryConn {
	e.T.Helper()
	return l.dial(e, id, keepAlive, func(mqtttest.Message) {})
}

func (l pahoV5) subscribe(e endpoint, filter string, deliver func(mqtttest.Message)) {
	e.T.Helper()
	request := &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}}}
	if _, err := l.dial(e, "", 0, deliver).client.Subscribe(patient(e.T), request); err != nil {
		e.T.Fatalf("subscribe to %s: %v", filter, err)
	}
}

func (c pahoV5Conn) publish(m mqtttest.Message) {
	c.t.Helper()
	if _, err := c.client.Publish(patient(c.t), &paho.Publish{Topic: m.Topic, QoS: m.QoS, Payload: []byte(m.Payload)}); err != nil {
		c.t.Fatalf("publish to %s: %v", m.Topic, err)
	}
}

func (c pahoV5Conn) disconnect() {
	c.t.Helper()
	if err := c.client.Disconnect(&paho.Disconnect{}); err != nil {
		c.t.Fatalf("disconnect: %v", err)
	}
}

// pahoV311 is github.com/eclipse/paho.mqtt.golang.
type pahoV311 struct{}

type pahoV311Conn struct {
	t      *testing.T
	client paho3.Client
}

func (pahoV311) dial(e endpoint, id string, keepAlive uint16) pahoV311Conn {
	e.T.Helper()
	c := pahoV311Conn{e.T, paho3.NewClient(paho3.NewClientOptions().
		AddBroker("tcp://" + e.Addr).
		SetProtocolVersion(uint(mqtttest.V311)).
		SetClientID(id).
		SetKeepAlive(time.Duration(keepAlive) * time.Second).
		SetAutoReconnect(false))}
	c.await("connect", c.client.Connect())
	e.T.Cleanup(c.disconnect)
	return c
}

func (l pahoV311) connect(e endpoint, id string, keepAlive uint16) libraryConn {
	e.T.Helper()
	return l.dial(e, id, keepAlive)
}

func (l pahoV311) subscribe(e endpoint, filter string, deliver func(mqtttest.Message)) {
	e.T.Helper()
	c := l.dial(e, "", 0)
	c.await("subscribe to "+filter, c.client.Subscribe(filter, 1, func(_ paho3.Client, m paho3.Message) {
		deliver(mqtttest.Message{Topic: m.Topic(), Payload: string(m.Payload()), Retain: m.Retained()})
	}))
}

func (c pahoV311Conn) await(action string, token paho3.Token) {
	c.t.Helper()
	if !token.WaitTimeout(mqtttest.Patience) {
		c.t.Fatalf("%s: no answer", action)
	}
	if err := token.Error(); err != nil {
		c.t.Fatalf("%s: %v", action, err)
	}
}

func (c pahoV311Conn) publish(m mqtttest.Message) {
	c.t.Helper()
	c.await("publish to "+m.Topic, c.client.Publish(m.Topic, m.QoS, false, m.Payload))
}

func (c pahoV311Conn) disconnect() { c.client.Disconnect(uint(mqtttest.Patience.Milliseconds())) }
