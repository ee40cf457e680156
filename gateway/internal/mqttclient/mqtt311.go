package mqttclient

import (
	"context"
	"log/slog"
	"math"
	"net"
	"net/url"
	"time"

	paho311 "github.com/eclipse/paho.mqtt.golang"
)

// handoverTimeout ends a call that races with the loss of the connection, after
// which nothing in the library takes its packet.
const handoverTimeout = 3 * time.Second

type mqtt311 struct{ client paho311.Client }

func connect311(ctx context.Context, conn *socket, o Options, login credentials, lost func(error)) (client, error) {
	options := paho311.NewClientOptions().
		AddBroker("mqtt://broker"). // never dialled
		SetCustomOpenConnectionFn(func(*url.URL, paho311.ClientOptions) (net.Conn, error) { return conn, nil }).
		SetProtocolVersion(4).SetAutoReconnect(false).SetLogger(slog.New(slog.DiscardHandler)).
		SetClientID(o.ClientID).SetUsername(login.username).SetPassword(login.password).
		SetKeepAlive(keepAlive).SetPingTimeout(keepAlive).SetWriteTimeout(handoverTimeout).
		SetMaxIncomingPacketSize(uint32(o.maxInbound())).
		SetConnectionLostHandler(func(_ paho311.Client, err error) { lost(err) }).
		SetDefaultPublishHandler(func(_ paho311.Client, m paho311.Message) {
			o.Received(Message{Topic: m.Topic(), Payload: m.Payload(), Retain: m.Retained()})
		})
	if o.Will != nil {
		options.SetBinaryWill(o.Will.Topic, o.Will.Payload, 1, o.Will.Retain)
	}
	c := mqtt311{paho311.NewClient(options)}
	return c, awaitToken(ctx, c.client.Connect())
}

func awaitToken(ctx context.Context, t paho311.Token) error {
	if _, err := await(ctx, t.Done()); err != nil {
		return err
	}
	return t.Error()
}

func (c mqtt311) window() int { return math.MaxUint16 }

func (c mqtt311) publish(m Message) Receipt {
	token := c.client.Publish(m.Topic, 1, m.Retain, m.Payload)
	return func(ctx context.Context) error { return awaitToken(ctx, token) }
}

func (c mqtt311) subscribe(ctx context.Context, qos byte, _ bool, filters []string) error {
	levels := map[string]byte{}
	for _, filter := range filters {
		levels[filter] = qos
	}
	token := c.client.SubscribeMultiple(levels, nil)
	if err := awaitToken(ctx, token); err != nil {
		return err
	}
	for _, granted := range token.(*paho311.SubscribeToken).Result() {
		if granted >= 0x80 {
			return ErrRefused
		}
	}
	return nil
}

func (c mqtt311) unsubscribe(ctx context.Context, filters []string) error {
	return awaitToken(ctx, c.client.Unsubscribe(filters...))
}
