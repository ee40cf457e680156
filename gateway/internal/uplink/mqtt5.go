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
			o.received(message{r.Packet.Topic, r.Packet.Payload, r.Packet.Retain})
			return true, nil
		}},
	})
	ack, err := c.client.Connect(ctx, &paho.Connect{
		ClientID: o.clientID, CleanStart: true, KeepAlive: uint16(keepAlive.Seconds()),
		Username: o.username, UsernameFlag: o.username != "", Password: []byte(o.password), PasswordFlag: o.password != "",
		WillMessage: &paho.WillMessage{Topic: o.will.topic, Payload: o.will.payload, QoS: 1, Retain: o.will.retain},
		Properties: &paho.ConnectProperties{
			ReceiveMaximum: new(uint16(maxInFlight)), MaximumPacketSize: new(uint32(o.maxInbound)), RequestProblemInfo: true,
		},
	})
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
	const framing = 10 // at most: the type, three lengths and the packet id
	if uint32(framing+len(m.topic)+len(m.payload)) > c.maxPacketSize {
		return answeredWith(fmt.Errorf("%w: the centre takes packets of up to %d bytes", errRefused, c.maxPacketSize))
	}
	p := &paho.Publish{Topic: m.topic, Payload: m.payload, QoS: 1, Retain: m.retain}
	if _, err := c.client.PublishWithOptions(context.Background(), p, paho.PublishOptions{Method: paho.PublishMethod_AsyncSend}); err != nil {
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

// refusedIfInvalid marks what the centre said in CONNACK that it would not take.
func refusedIfInvalid(err error) error {
	if errors.Is(err, paho.ErrInvalidArguments) {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return err
}

func (c *mqtt5) subscribe(ctx context.Context, filter string, qos byte) error {
	ack, err := c.client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: qos, NoLocal: true}}})
	if err != nil && ack != nil {
		return fmt.Errorf("%w with reason code %#02x", errRefused, ack.Reasons)
	}
	return refusedIfInvalid(err)
}

func (c *mqtt5) unsubscribe(ctx context.Context, filter string) error {
	ack, err := c.client.Unsubscribe(ctx, &paho.Unsubscribe{Topics: []string{filter}})
	if err != nil && ack != nil {
		return fmt.Errorf("%w with reason code %#02x", errRefused, ack.Reasons)
	}
	return err
}
