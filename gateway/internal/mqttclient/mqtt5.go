package mqttclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	pahosession "github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"
)

type mqtt5 struct {
	client *paho.Client
	tap    *answerTap
	peer   string

	// The broker announced these limits in its CONNACK.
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

func connect5(ctx context.Context, conn *socket, o Options, login credentials, lost func(error)) (client, error) {
	c := &mqtt5{tap: &answerTap{State: state.NewInMemory()}, peer: o.Peer, receiveMaximum: math.MaxUint16, maxPacketSize: math.MaxUint32}
	c.client = paho.NewClient(paho.ClientConfig{
		Conn: conn, Session: c.tap, PacketTimeout: time.Hour, // the callers' contexts end first
		OnClientError: lost,
		OnServerDisconnect: func(d *paho.Disconnect) {
			lost(fmt.Errorf("the %s disconnected with reason code %#02x", o.Peer, d.ReasonCode))
		},
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			o.Received(fromPacket(r.Packet))
			return true, nil
		}},
	})
	connect := &paho.Connect{
		ClientID: o.ClientID, CleanStart: !o.Resume, KeepAlive: uint16(keepAlive.Seconds()),
		Username: login.username, UsernameFlag: login.username != "", Password: []byte(login.password), PasswordFlag: login.password != "",
		Properties: &paho.ConnectProperties{
			ReceiveMaximum: new(cmp.Or(o.ReceiveMaximum, math.MaxUint16)), MaximumPacketSize: new(uint32(o.maxInbound())), RequestProblemInfo: true,
		},
	}
	if o.Will != nil {
		connect.WillMessage = &paho.WillMessage{Topic: o.Will.Topic, Payload: o.Will.Payload, QoS: 1, Retain: o.Will.Retain}
	}
	if o.SessionExpiry > 0 {
		connect.Properties.SessionExpiryInterval = new(uint32(o.SessionExpiry.Seconds()))
	}
	ack, err := c.client.Connect(ctx, connect)
	if err != nil {
		return nil, explainConnect(ack, err, o.Peer)
	}
	if p := ack.Properties; p != nil && p.ReceiveMaximum != nil {
		c.receiveMaximum = max(1, int(*p.ReceiveMaximum))
	}
	if p := ack.Properties; p != nil && p.MaximumPacketSize != nil {
		c.maxPacketSize = *p.MaximumPacketSize
	}
	return c, nil
}

func explainConnect(ack *paho.Connack, err error, peer string) error {
	switch {
	case ack == nil || ack.ReasonCode == packets.ConnackUnsupportedProtocolVersion:
		return fmt.Errorf(`%w (a %s without MQTT 5 needs protocol = "3.1.1")`, err, peer)
	case ack.ReasonCode == packets.ConnackBadUsernameOrPassword || ack.ReasonCode == packets.ConnackNotAuthorized:
		return fmt.Errorf("not authorized (reason code %#02x)", ack.ReasonCode)
	}
	return err
}

func (c *mqtt5) window() int { return c.receiveMaximum }

func (c *mqtt5) publish(m Message) Receipt {
	const framing = 13 // The type, three lengths and the packet id take at most this many bytes.
	if uint32(framing+m.Size()) > c.maxPacketSize {
		return Answered(fmt.Errorf("%w: the %s takes packets of up to %d bytes", ErrRefused, c.peer, c.maxPacketSize))
	}
	if _, err := c.client.PublishWithOptions(context.Background(), toPacket(m), paho.PublishOptions{Method: paho.PublishMethod_AsyncSend}); err != nil {
		return Answered(refusedIfInvalid(err))
	}
	answers := c.tap.latest
	return func(ctx context.Context) error {
		answer, err := await(ctx, answers)
		switch ack, ok := answer.Content.(*packets.Puback); {
		case err != nil || !ok:
			return ErrClosed
		case ack.ReasonCode >= 0x80:
			return ReasonCode(ack.ReasonCode)
		}
		return nil
	}
}

func toPacket(m Message) *paho.Publish {
	p := &paho.PublishProperties{
		ContentType: m.Properties.ContentType, ResponseTopic: m.Properties.ResponseTopic, CorrelationData: m.Properties.CorrelationData,
	}
	if m.Properties.UTF8 {
		p.PayloadFormat = new(byte(1))
	}
	if left := m.Expiry(); left > 0 {
		p.MessageExpiry = new(uint32((left + time.Second - 1) / time.Second))
	}
	for _, pair := range m.Properties.User {
		p.User.Add(pair[0], pair[1])
	}
	return &paho.Publish{Topic: m.Topic, Payload: m.Payload, QoS: 1, Retain: m.Retain, Properties: p}
}

func fromPacket(packet *paho.Publish) Message {
	p := packet.Properties
	m := Message{Topic: packet.Topic, Payload: packet.Payload, Retain: packet.Retain, Properties: Properties{
		UTF8:        p.PayloadFormat != nil && *p.PayloadFormat == 1,
		ContentType: p.ContentType, ResponseTopic: p.ResponseTopic, CorrelationData: p.CorrelationData,
	}}
	if p.MessageExpiry != nil {
		// A broker that rounds down says 0 of a message in its last second.
		m.Expires = time.Now().Add(time.Duration(max(*p.MessageExpiry, 1)) * time.Second)
	}
	for _, pair := range p.User {
		m.Properties.User = append(m.Properties.User, [2]string{pair.Key, pair.Value})
	}
	return m
}

// refusedIfInvalid turns the error for a request beyond the broker's CONNACK limits into a refusal.
func refusedIfInvalid(err error) error {
	if errors.Is(err, paho.ErrInvalidArguments) {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

func (c *mqtt5) subscribe(ctx context.Context, qos byte, replay bool, filters []string) error {
	var request paho.Subscribe
	handling := byte(packets.RetainDoNotSend)
	if replay {
		handling = packets.RetainSendOnSubscribe
	}
	for _, filter := range filters {
		request.Subscriptions = append(request.Subscriptions, paho.SubscribeOptions{Topic: filter, QoS: qos, NoLocal: true, RetainHandling: handling})
	}
	ack, err := c.client.Subscribe(ctx, &request)
	if err != nil && ack != nil {
		return fmt.Errorf("%w with reason code %#02x", ErrRefused, ack.Reasons)
	}
	return refusedIfInvalid(err)
}

func (c *mqtt5) unsubscribe(ctx context.Context, filters []string) error {
	ack, err := c.client.Unsubscribe(ctx, &paho.Unsubscribe{Topics: filters})
	if err != nil && ack != nil {
		return fmt.Errorf("%w with reason code %#02x", ErrRefused, ack.Reasons)
	}
	return err
}
