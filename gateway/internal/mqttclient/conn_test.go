package mqttclient_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
)

// A rig is a client of a site's own broker, inside a bubble.
type rig struct {
	*sitetest.Site
	options mqttclient.Options
	inbox   chan mqttclient.Message
}

func eachProtocol(t *testing.T, test func(*testing.T, *rig), options ...sitetest.Option) {
	for _, p := range []mqttclient.Protocol{mqttclient.MQTT5, mqttclient.MQTT311} {
		sitetest.Run(t, string(p), func(t *testing.T) {
			r := &rig{Site: sitetest.Start(t, options...), inbox: make(chan mqttclient.Message, 100)}
			r.options = mqttclient.Options{Protocol: p, ClientID: "client", Dial: through(r.Dial), Received: func(m mqttclient.Message) { r.inbox <- m }}
			test(t, r)
		})
	}
}

func through(dial func(string) (net.Conn, error)) mqttclient.DialFunc {
	return func(_ context.Context, u *url.URL, _ *tls.Config) (net.Conn, error) { return dial(u.Host) }
}

func dial(t *testing.T, o mqttclient.Options) (*mqttclient.Conn, error) {
	c := mqttclient.NewConn(t.Context())
	t.Cleanup(c.Close)
	return c, c.Connect(t.Context(), &url.URL{Scheme: "mqtt", Host: "broker"}, o)
}

func connect(t *testing.T, o mqttclient.Options) *mqttclient.Conn {
	t.Helper()
	c, err := dial(t, o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// received returns the payloads that have come by now, with a * after each retained one.
func (r *rig) received() string {
	synctest.Wait()
	var got []string
	for len(r.inbox) > 0 {
		m := <-r.inbox
		if m.Retain {
			m.Payload = append(m.Payload, '*')
		}
		got = append(got, string(m.Payload))
	}
	return strings.Join(got, " ")
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(strings.ToLower(err.Error()), text) {
		t.Errorf("got the error %v, want one that says %q", err, text)
	}
}

func TestMessagesAreSentInOrder(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *rig) {
		subscriber, c := r.Subscriber("a"), connect(t, r.options)
		var receipts []mqttclient.Receipt
		var want []string
		for i := range min(c.Window(), 100) {
			want = append(want, fmt.Sprint(i))
			receipts = append(receipts, c.Publish(mqttclient.Message{Topic: "a", Payload: []byte(want[i])}))
		}
		for _, wait := range receipts {
			mqtttest.Equal(t, "answer", wait(c.Context()), nil)
		}
		mqtttest.Equal(t, "payloads", mqtttest.Payloads(sitetest.Received(subscriber)), strings.Join(want, " "))
	})
}

func TestMessagesAreReceivedInOrderAndSayIfTheyAreRetained(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *rig) {
		device, c := r.Tool(), connect(t, r.options)
		device.Retain("a", "old")
		synctest.Wait()
		mqtttest.Equal(t, "error", c.Subscribe(1, "a"), nil)
		mqtttest.Equal(t, "replay", r.received(), "old*")
		device.Retain("a", "new")
		synctest.Wait()
		device.Tell("a", "1")
		device.Tell("a", "2")
		mqtttest.Equal(t, "live messages", r.received(), "new 1 2")
		mqtttest.Equal(t, "error", c.Unsubscribe("a"), nil)
		device.Tell("a", "3")
		mqtttest.Equal(t, "after unsubscribing", r.received(), "")
	})
}

func TestARefusalIsReportedAndTheConnectionGoesOn(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *rig) {
		r.options.ClientID, r.options.Login = "pump-1", mqttclient.Login{Username: "pump-1", Password: "wrong"}
		_, err := dial(t, r.options)
		if r.options.Protocol == mqttclient.MQTT5 {
			expectError(t, err, "not authorized")
		} else {
			expectError(t, err, "password")
		}

		r.options.Login.Password = mqtttest.PasswordOf("pump-1")
		c := connect(t, r.options)
		err = c.Subscribe(1, "plant/b")
		expectError(t, err, "subscribe to plant/b: refused")
		mqtttest.Equal(t, "it is ErrRefused", errors.Is(err, mqttclient.ErrRefused), true)
		mqtttest.Equal(t, "error for another filter", c.Subscribe(1, "plant/a"), nil)

		granted := make(chan error, 1)
		go func() { granted <- c.Resubscribe(1, "plant/b") }()
		time.Sleep(10 * time.Minute)
		mqtttest.Equal(t, "results while it is refused", len(granted), 0)
		mqtttest.WriteFile(t, r.Config.Auth.ACLFile, "user pump-1\ntopic plant/#\n")
		r.Reload()
		mqtttest.Equal(t, "error once it is allowed", <-granted, nil)
	}, sitetest.WithLogins, sitetest.WithACL("user pump-1\ntopic plant/a\n"))
}

func TestAWillIsLeftOnlyIfGivenAndOnlyDisconnectCancelsIt(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *rig) {
		subscriber := r.Subscriber("will")
		for _, tt := range []struct {
			will       *mqttclient.Message
			disconnect bool
			want       string
		}{
			{&mqttclient.Message{Topic: "will", Payload: []byte("lost")}, false, "lost"},
			{&mqttclient.Message{Topic: "will", Payload: []byte("lost")}, true, ""},
			{nil, false, ""},
		} {
			r.options.Will = tt.will
			c := connect(t, r.options)
			if tt.disconnect {
				c.Disconnect()
			}
			c.Close()
			mqtttest.Equal(t, "will", mqtttest.Payloads(sitetest.Received(subscriber)), tt.want)
		}
	})
}

// muteBroker takes one MQTT 5 connection, and answers nothing but pings and, if it admits, CONNECT.
func muteBroker(admits bool) (mqttclient.DialFunc, <-chan *packets.Connect) {
	l, connects := mqtttest.NewListener(), make(chan *packets.Connect, 1)
	go func() {
		conn, _ := l.Accept()
		defer conn.Close()
		for p, err := packets.ReadPacket(conn); err == nil; p, err = packets.ReadPacket(conn) {
			var answer io.WriterTo
			switch p := p.Content.(type) {
			case *packets.Connect:
				connects <- p
				answer = &packets.Connack{Properties: &packets.Properties{}}
			case *packets.Pingreq:
				answer = &packets.Pingresp{}
			}
			if admits && answer != nil {
				_, _ = answer.WriteTo(conn) // If this fails, so does the next read.
			}
		}
	}()
	return through(l.Dial), connects
}

func TestRequestsGiveUpOnABrokerThatDoesNotAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := mqttclient.Options{Protocol: mqttclient.MQTT5, ClientID: "client"}
		o.Dial, _ = muteBroker(false)
		_, err := dial(t, o)
		expectError(t, err, "deadline exceeded")

		o.Dial, _ = muteBroker(true)
		c := connect(t, o)
		expectError(t, c.Subscribe(0, "a"), "subscribe to a: no answer from the broker for 1m0s")
		expectError(t, c.Unsubscribe("a"), "unsubscribe from a: no answer")
	})
}

func TestReceiveMaximumIsAnnouncedAndNeverZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for given, want := range map[uint16]uint16{0: 65535, 20: 20} {
			dial, connects := muteBroker(true)
			connect(t, mqttclient.Options{Protocol: mqttclient.MQTT5, ClientID: "client", ReceiveMaximum: given, Dial: dial})
			sent := <-connects
			mqtttest.Equal(t, "Receive Maximum", *sent.Properties.ReceiveMaximum, want)
			mqtttest.Equal(t, "will flag", sent.WillFlag, false)
		}
	})
}
