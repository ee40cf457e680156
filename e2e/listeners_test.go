package e2e

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/wire"
)

// withListener adds a listener, with a certificate from ca if its type needs one.
func withListener(l gateway.Listener, ca *testcert.CA) func(*gateway.Config) {
	return func(cfg *gateway.Config) {
		l.Address = "127.0.0.1:0"
		if l.Type == "tls" || l.Type == "wss" {
			pair := ca.Server()
			l.CertFile, l.KeyFile = pair.CertFile, pair.KeyFile
		}
		cfg.Listeners = append(cfg.Listeners, l)
	}
}

// over returns o for a listener of some type. Origin is empty but for a browser.
func over(o mqtttest.Options, kind string, cfg *tls.Config, origin string) mqtttest.Options {
	switch kind {
	case "tls":
		o.Dial = func(address string) (net.Conn, error) { return tls.Dial("tcp", address, cfg) }
	case "ws", "wss":
		o.Dial = func(address string) (net.Conn, error) {
			header := http.Header{}
			if origin != "" {
				header.Set("Origin", origin)
			}
			d := websocket.Dialer{TLSClientConfig: cfg, Subprotocols: []string{"mqtt"}, HandshakeTimeout: mqtttest.Patience}
			ws, response, err := d.Dial(kind+"://"+address+"/mqtt", header)
			if err != nil {
				return nil, err
			}
			return &webSocketStream{Conn: ws.NetConn(), ws: ws, message: strings.NewReader("")}, response.Body.Close()
		}
	}
	return o
}

// A webSocketStream is the bytes of a WebSocket's messages.
type webSocketStream struct {
	net.Conn
	ws      *websocket.Conn
	message io.Reader
}

func (s *webSocketStream) Read(p []byte) (int, error) {
	for {
		if n, err := s.message.Read(p); n > 0 {
			return n, nil
		} else if !errors.Is(err, io.EOF) {
			return 0, err
		}
		_, next, err := s.ws.NextReader()
		if err != nil {
			return 0, err
		}
		s.message = next
	}
}

func (s *webSocketStream) Write(p []byte) (int, error) {
	return len(p), s.ws.WriteMessage(websocket.BinaryMessage, p)
}

// expectShutOut checks that a client gets no CONNACK at all.
func (e endpoint) expectShutOut(o mqtttest.Options) {
	e.T.Helper()
	_, err := mqtttest.Dial(e.T, e.Addr, o)
	if _, answered := errors.AsType[*mqtttest.RefusedError](err); err == nil || answered {
		e.T.Fatalf("got %v, want a failed handshake", err)
	}
}

func TestAllListenerTypesAtOnce(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	s := startWithLogins(t,
		withListener(gateway.Listener{Type: "tls"}, ca),
		withListener(gateway.Listener{Type: "ws"}, ca),
		withListener(gateway.Listener{Type: "wss"}, ca))
	large := mqtttest.Message{Topic: "devices/valve-1/set", Payload: strings.Repeat("x", 200<<10), QoS: 1}
	hubs := map[string]*mqtttest.Client{}
	for i, kind := range []string{"tcp", "tls", "ws", "wss"} {
		door, id := s.listener(i+1), "hub-"+kind
		door.ExpectRefused(over(mqtttest.Options{}, kind, ca.ClientConfig(), ""), mqtttest.CodeNotAuthorized)
		hubs[id] = door.ConnectWith(over(mqtttest.AsClient("hub-1", id), kind, ca.ClientConfig(), ""))
		hubs[id].SubscribeTo(large.Topic)
		s.expect(id, online(""))
	}
	for _, sender := range hubs {
		sender.MustPublish(large)
		for id, hub := range hubs {
			mqtttest.Equal(t, id+" got the message whole", hub.Next().Payload == large.Payload, true)
		}
	}
	for id, hub := range hubs {
		hub.Close()
		s.expect(id, offline(wire.ConnectionLost, ""))
	}
}

func TestClientOfTheWrongTypeIsShutOut(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	s := start(t, withListener(gateway.Listener{Type: "tls"}, ca), withListener(gateway.Listener{Type: "ws"}, ca))
	old := ca.ClientConfig()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	s.listener(0).expectShutOut(over(mqtttest.Options{}, "tls", ca.ClientConfig(), ""))
	s.listener(1).expectShutOut(mqtttest.Options{})
	s.listener(1).expectShutOut(over(mqtttest.Options{}, "tls", old, ""))
	s.listener(2).expectShutOut(mqtttest.Options{})
	s.expectRefusals("protocol_error", 4)
}

func TestClientCertificateNamesTheUser(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"tls", "wss"} {
		runParallel(t, kind, func(t *testing.T) {
			ca := testcert.NewCA(t)
			s := startWithLogins(t, withListener(gateway.Listener{Type: kind, ClientCAFile: ca.File}, ca))
			door := s.listener(2)
			with := func(o mqtttest.Options, pair ...testcert.Pair) mqtttest.Options {
				return over(o, kind, ca.ClientConfig(pair...), "")
			}
			door.expectShutOut(with(mqtttest.As("root")))
			door.expectShutOut(with(mqtttest.As("root"), testcert.NewCA(t).Client("root")))
			door.expectShutOut(with(mqtttest.As("root"), ca.Server()))
			s.expectRefusals("protocol_error", 3)
			door.ExpectRefused(with(mqtttest.As("root"), ca.Client("")), mqtttest.CodeBadLogin)
			door.ExpectRefused(with(mqtttest.As("pump-1"), ca.Client("meter")), mqtttest.CodeNotAuthorized)

			// The certificate counts, even beside an admin's password.
			c := door.ConnectWith(with(mqtttest.AsClient("root", "meter"), ca.Client("meter")))
			s.expect("meter", online(""))
			c.Say("devices/meter/reading")
			c.ExpectMayNotPublish("alarms")
			door.ConnectWith(with(mqtttest.Options{}, ca.Client("root"))).Say("alarms")
		})
	}
}

func TestWebSocketOrigins(t *testing.T) {
	t.Parallel()
	s := start(t,
		withListener(gateway.Listener{Type: "ws"}, nil),
		withListener(gateway.Listener{Type: "ws", Origins: []string{"https://*.plant.example"}}, nil))
	from := func(origin string) mqtttest.Options { return over(mqtttest.Options{}, "ws", nil, origin) }
	for _, origin := range []string{"", "http://localhost:3000", "http://127.0.0.1"} {
		s.listener(1).ConnectWith(from(origin))
	}
	for _, origin := range []string{"https://hmi.plant.example", "http://localhost.other.example", "null"} {
		s.listener(1).expectShutOut(from(origin))
	}
	for _, origin := range []string{"", "https://hmi.plant.example"} {
		s.listener(2).ConnectWith(from(origin))
	}
	for _, origin := range []string{"http://localhost", "http://hmi.plant.example", "https://hmi.plant.example.other.example"} {
		s.listener(2).expectShutOut(from(origin))
	}
	s.expectRefusals("not_authorized", 6)
	s.log.ExpectText(t, "add it to the listener's origins")
}

func TestPageOpensAWebSocketOnItsOwnHostName(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	s := startWithLogins(t,
		withListener(gateway.Listener{Type: "ws"}, nil),
		withListener(gateway.Listener{Type: "wss", AllowAnonymous: new(true)}, ca),
		withListener(gateway.Listener{Type: "ws", AllowAnonymous: new(true)}, nil))
	open := func(listener int, origin string) (status int, answer string) {
		d := websocket.Dialer{TLSClientConfig: ca.ClientConfig(), HandshakeTimeout: mqtttest.Patience}
		header := http.Header{"Host": {proxyName + ":9001"}, "Origin": {origin}}
		ws, response, err := d.Dial(s.cfg.Listeners[listener].Type+"://"+s.listener(listener).Addr, header)
		if err == nil {
			defer ws.Close()
		} else if response == nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(body)
	}
	expect := func(want, listener int, origin string) {
		t.Helper()
		if status, answer := open(listener, origin); status != want || status == 403 && !strings.Contains(answer, "origins setting") {
			t.Errorf("%s on listener %d: got %d %q, want %d", origin, listener, status, answer, want)
		}
	}
	const withLogin, withTLS, unguarded, ownPage = 2, 3, 4, "http://" + proxyName
	expect(101, withLogin, ownPage)
	expect(101, withTLS, ownPage)
	expect(403, unguarded, ownPage) // This is what DNS rebinding looks like.
	s.cfg.HTTP.Hosts = []string{proxyName}
	s.reload()
	expect(101, unguarded, ownPage)
	for _, listener := range []int{withLogin, withTLS, unguarded} {
		expect(403, listener, "https://other.test")
	}
}

func TestListenerServesAnOldModem(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	pair := ca.RSAServer()
	s := start(t, func(cfg *gateway.Config) {
		cfg.Listeners = append(cfg.Listeners, gateway.Listener{Address: "127.0.0.1:0", Type: "tls", CertFile: pair.CertFile, KeyFile: pair.KeyFile})
	})
	old := ca.ClientConfig()
	old.MaxVersion, old.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA}
	s.listener(1).expectShutOut(over(mqtttest.Options{}, "tls", old, ""))
	s.log.ExpectText(t, "legacy_ciphers = true")

	s.cfg.Listeners[1].LegacyCiphers, s.cfg.Listeners[1].MaxRecordSize = true, 600
	s.reload()
	var largest atomic.Int64
	modem := s.listener(1).ConnectWith(mqtttest.Options{Dial: func(address string) (net.Conn, error) {
		conn, err := tls.Dial("tcp", address, old)
		return recordMeter{conn, &largest}, err
	}})
	modem.SubscribeTo("firmware")
	s.Tool().Tell("firmware", strings.Repeat("x", 5000))
	mqtttest.Equal(t, "size of the message", len(modem.Next().Payload), 5000)
	mqtttest.Equal(t, "largest record", largest.Load(), 600)
}

// A recordMeter notes its largest Read, which over TLS is never more than one record.
type recordMeter struct {
	net.Conn
	largest *atomic.Int64
}

func (m recordMeter) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	m.largest.Store(max(m.largest.Load(), int64(n)))
	return n, err
}
