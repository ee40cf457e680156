package uplink

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	pahosession "github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"

	"example.com/rollcall/broker"
)

type mqtt5 struct {
	client *paho.Client
	tap    *answerTap

	// The centre announced these limits in its CONNACK.
	receiveMaximum int
	maxPacketSize  uint32
}

// An answerTap keeps the channel of the latest PUBLISH's answer. The library
// either waits for an answer or discards it, and publishing from several
// goroutines at once would lose the order.
type answerTap struct {
	*state.State
	latest <-chan packets.ControlPacket
}

func (t *answerTap) AddToSession(ctx context.Context, p pahosession.Packet) (<-chan packets.ControlPacket, error) {
	answer, err := t.State.AddToSession(ctx, p)
	if p.Type() == packets.PUBLISH {
		t.latest = answer
	}
	return answer, err
}

func connect5(ctx context.Context, conn *socket, o connectOptions) (client, error) {
	c := &mqtt5{tap: &answerTap{State: state.NewInMemory()}, receiveMaximum: math.MaxUint16, maxPacketSize: math.MaxUint32}
	c.client = paho.NewClient(paho.ClientConfig{
		Conn: conn, Session: c.tap, PacketTimeout: time.Hour, // the callers' contexts end first
		OnClientError: o.lost,
		OnServerDisconnect: func(d *paho.Disconnect) {
			o.lost(fmt.Errorf("the centre disconnected with reason code %#02x", d.ReasonCode))
		},
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			o.received(fromPacket(r.Packet))
			return true, nil
		}},
	})
	connect := &paho.Connect{
		ClientID: o.clientID, CleanStart: !o.resume, KeepAlive: uint16(keepAlive.Seconds()),
		Username: o.username, UsernameFlag: o.username != "", Password: []byte(o.password), PasswordFlag: o.password != "",
		Properties: &paho.ConnectProperties{
			ReceiveMaximum: &o.receiveMaximum, MaximumPacketSize: new(uint32(o.maxInbound)), RequestProblemInfo: true,
		},
	}
	if o.will != nil {
		connect.WillMessage = &paho.WillMessage{Topic: o.will.topic, Payload: o.will.payload, QoS: 1, Retain: o.will.retain}
	}
	if o.sessionExpiry > 0 {
		connect.Properties.SessionExpiryInterval = new(uint32(o.sessionExpiry.Seconds()))
	}
	ack, err := c.client.Connect(ctx, connect)
	if err != nil {
		return nil, explainConnect(ack, err)
	}
	if p := ack.Properties; p != nil && p.ReceiveMaximum != nil {
		c.receiveMaximum = max(1, int(*p.ReceiveMaximum))
	}
	if p := ack.Properties; p != nil && p.MaximumPacketSize != nil {
		c.maxPacketSize = *p.MaximumPacketSize
	}
	return c, nil
}

func explainConnect(ack *paho.Connack, err error) error {
	switch {
	case ack == nil || ack.ReasonCode == packets.ConnackUnsupportedProtocolVersion:
		return fmt.Errorf(`%w (a centre without MQTT 5 needs protocol = "3.1.1")`, err)
	case ack.ReasonCode == packets.ConnackBadUsernameOrPassword || ack.ReasonCode == packets.ConnackNotAuthorized:
		return fmt.Errorf("not authorized (reason code %#02x)", ack.ReasonCode)
	}
	return err
}

func (c *mqtt5) window() int { return c.receiveMaximum }

func (c *mqtt5) publish(m message) receipt {
	const framing = 13 // The type, three lengths and the packet id take at most this many bytes.
	if uint32(framing+m.size()) > c.maxPacketSize {
		return answeredWith(fmt.Errorf("%w: the centre takes packets of up to %d bytes", errRefused, c.maxPacketSize))
	}
	if _, err := c.client.PublishWithOptions(context.Background(), toPacket(m), paho.PublishOptions{Method: paho.PublishMethod_AsyncSend}); err != nil {
		return answeredWith(refusedIfInvalid(err))
	}
	answers := c.tap.latest
	return func(ctx context.Context) error {
		answer, err := await(ctx, answers)
		switch ack, ok := answer.Content.(*packets.Puback); {
		case err != nil || !ok:
			return errClosed
		case ack.ReasonCode >= 0x80:
			return reasonCode(ack.ReasonCode)
		}
		return nil
	}
}

func toPacket(m message) *paho.Publish {
	p := &paho.PublishProperties{
		ContentType: m.properties.ContentType, ResponseTopic: m.properties.ResponseTopic, CorrelationData: m.properties.CorrelationData,
	}
	if m.properties.UTF8 {
		p.PayloadFormat = new(byte(1))
	}
	if left := m.expiry(); left > 0 {
		p.MessageExpiry = new(uint32((left + time.Second - 1) / time.Second))
	}
	for _, pair := range m.properties.User {
		p.User.Add(pair[0], pair[1])
	}
	return &paho.Publish{Topic: m.topic, Payload: m.payload, QoS: 1, Retain: m.retain, Properties: p}
}

func fromPacket(packet *paho.Publish) message {
	p := packet.Properties
	m := message{topic: packet.Topic, payload: packet.Payload, retain: packet.Retain, properties: broker.Properties{
		UTF8:        p.PayloadFormat != nil && *p.PayloadFormat == 1,
		ContentType: p.ContentType, ResponseTopic: p.ResponseTopic, CorrelationData: p.CorrelationData,
	}}
	if p.MessageExpiry != nil {
		// A centre that rounds down says 0 of a message in its last second.
		m.expires = time.Now().Add(time.Duration(max(*p.MessageExpiry, 1)) * time.Second)
	}
	for _, pair := range p.User {
		m.properties.User = append(m.properties.User, [2]string{pair.Key, pair.Value})
	}
	return m
}

// refusedIfInvalid turns the error for a request beyond the centre's CONNACK limits into a refusal.
func refusedIfInvalid(err error) error {
	if errors.Is(err, paho.ErrInvalidArguments) {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return err
}

func (c *mqtt5) subscribe(ctx context.Context, qos byte, filters []string) error {
	var request paho.Subscribe
	for _, filter := range filters {
		request.Subscriptions = append(request.Subscriptions, paho.SubscribeOptions{Topic: filter, QoS: qos, NoLocal: true})
	}
	ack, err := c.client.Subscribe(ctx, &request)
	if err != nil && ack != nil {
		return fmt.Errorf("%w with reason code %#02x", errRefused, ack.Reasons)
	}
	return refusedIfInvalid(err)
}

func (c *mqtt5) unsubscribe(ctx context.Context, filters []string) error {
	ack, err := c.client.Unsubscribe(ctx, &paho.Unsubscribe{Topics: filters})
	if err != nil && ack != nil {
		return fmt.Errorf("%w with reason code %#02x", errRefused, ack.Reasons)
	}
	return err
}
