package transport

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/gorilla/websocket"
)

func TestPahoConnects(t *testing.T) {
	forEach(t, "tls ws wss", func(t *testing.T, s *server) {
		opts := paho.NewClientOptions().AddBroker(s.kind + "://" + s.Addr().String() + "/any/path")
		c := paho.NewClient(opts.SetTLSConfig(s.client).SetAutoReconnect(false))
		connected := c.Connect()
		conn, err := s.Accept()
		must(t, err)
		defer conn.Close()
		_, err = packets.ReadPacket(conn)
		must(t, err)
		must(t, packets.NewControlPacket(packets.Connack).Write(conn))
		connected.Wait()
		must(t, connected.Error())
		defer c.Disconnect(0)

		payload := strings.Repeat("0123456789", 20_000)
		c.Publish("t", 0, false, payload)
		p, err := packets.ReadPacket(conn)
		must(t, err)
		if string(p.(*packets.PublishPacket).Payload) != payload {
			t.Error("the payload changed")
		}
	})
}

func TestMessagesMakeOneStream(t *testing.T) {
	c, conn := listen(t, "ws").connect()
	for _, message := range []string{"a", "", "bcd", "ef"} {
		must(t, c.send(message))
	}
	must(t, c.ws.WriteMessage(websocket.CloseMessage, nil))
	if got, err := io.ReadAll(conn); string(got) != "abcdef" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestHugeFrameIsStreamed(t *testing.T) {
	c, conn := listen(t, "ws").connect()
	const terabyteFrame, zeroMask = "\x82\xff\x00\x00\x01\x00\x00\x00\x00\x00", "\x00\x00\x00\x00"
	_, _ = io.WriteString(c, terabyteFrame+zeroMask+"start")
	got := make([]byte, 5)
	if _, err := io.ReadFull(conn, got); string(got) != "start" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTextFrameEndsTheConnection(t *testing.T) {
	c, conn := listen(t, "ws").connect()
	must(t, c.ws.WriteMessage(websocket.TextMessage, []byte("x")))
	wantError(t, readError(conn), errTextFrame)
	if _, err := c.receive(); !websocket.IsCloseError(err, websocket.CloseUnsupportedData) {
		t.Error(err)
	}
}

func TestPingIsAnsweredAfterTheWriteDeadline(t *testing.T) {
	forEach(t, "ws wss", func(t *testing.T, s *server) {
		c, conn := s.connect()
		must(t, conn.SetWriteDeadline(time.Now()))
		must(t, c.ws.WriteMessage(websocket.PingMessage, nil))
		must(t, c.send("x"))
		must(t, readError(conn))

		must(t, conn.SetWriteDeadline(time.Time{}))
		_, err := io.WriteString(conn, "y")
		must(t, err)
		answered := false
		c.ws.SetPongHandler(func(string) error { answered = true; return nil })
		if got, err := c.receive(); got != "y" || !answered {
			t.Errorf("got %q, %v; answered: %v", got, err, answered)
		}
	})
}

const upgradeRequest = "GET /mqtt HTTP/1.1\r\nHost: gateway\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"

// request returns the answer to an HTTP request, and the error of the server's Read.
func (s *server) request(text string) (status int, header http.Header, readErr error) {
	raw, conn := s.socket()
	_, _ = io.WriteString(raw, text)
	must(s.t, raw.(*net.TCPConn).CloseWrite())
	readErr = readError(conn)
	conn.Close()
	resp, err := http.ReadResponse(bufio.NewReader(raw), nil)
	if err != nil {
		return 0, nil, readErr
	}
	defer resp.Body.Close()
	return resp.StatusCode, resp.Header, readErr
}

func TestHandshake(t *testing.T) {
	s := listen(t, "ws")
	s.origins = []string{"https://scada.example.com"}
	for name, c := range map[string]struct {
		request     string
		status      int
		subprotocol string
		err         error
	}{
		"mqtt":           {upgradeRequest + "Sec-WebSocket-Protocol: chat, mqtt\r\n\r\n", 101, "mqtt", io.EOF},
		"mqttv3.1":       {upgradeRequest + "Sec-WebSocket-Protocol: mqttv3.1\r\n\r\n", 101, "mqttv3.1", io.EOF},
		"listed origin":  {upgradeRequest + "Origin: https://scada.example.com\r\n\r\n", 101, "", io.EOF},
		"foreign origin": {upgradeRequest + "Origin: https://other.example\r\n\r\n", 403, "", ErrOrigin},
		"web page":       {"GET / HTTP/1.1\r\nHost: gateway\r\n\r\n", 400, "", ErrHandshake},
		"malformed":      {"GET\r\n\r\n", 400, "", ErrHandshake},
		"cut short":      {"GET / HT", 0, "", io.EOF},
		"too large":      {upgradeRequest + "Cookie: " + strings.Repeat("x", maxRequest) + "\r\n\r\n", 0, "", ErrHandshake},
	} {
		t.Run(name, func(t *testing.T) {
			status, header, err := s.request(c.request)
			wantError(t, err, c.err)
			if got := header.Get("Sec-WebSocket-Protocol"); status != c.status || got != c.subprotocol {
				t.Errorf("got status %d, subprotocol %q", status, got)
			}
		})
	}
}

func TestOrigins(t *testing.T) {
	for _, c := range []struct {
		origin, host, allowed string
		ok                    bool
	}{
		{"", "gateway", "", true},
		{"", "gateway", "https://a.example", true},
		{"http://localhost:3000", "gateway", "", true},
		{"https://127.0.0.1", "gateway", "", true},
		{"http://[::1]:80", "gateway", "", true},
		{"http://192.0.2.1:8080", "192.0.2.1:9001", "", true},
		{"http://[2001:db8::1]", "[2001:db8::1]:9001", "", true},
		{"http://192.0.2.2", "192.0.2.1:9001", "", false},
		{"http://a.example:9001", "a.example:9001", "", false},
		{"https://a.example", "A.example:9001", "", true},
		{"https://a.example", "b.example", "", false},
		{"http://gw.plant.example", "gw.plant.example:9001", "", true},
		{"http://hmi.plant.example", "gw.plant.example:9001", "", false},
		{"http://gw.plant.example", "gw.plant.example:9001", "https://a.example", false},
		{"http://localhost.a.example", "localhost", "", false},
		{"null", "localhost", "", false},
		{"null", "localhost", "*", true},
		{"https://b.example.com", "gateway", "https://a.example https://*.Example.com", true},
		{"https://b.example.com.a.example", "gateway", "https://*.example.com", false},
		{"http://localhost", "localhost", "https://a.example", false},
	} {
		err := Origins{Pages: strings.Fields(c.allowed), Hosts: []string{"*.Plant.example"}}.check(c.origin, c.host)
		if c.ok != (err == nil) {
			t.Errorf("%+v: got %v", c, err)
		}
		if err != nil && (!errors.Is(err, ErrOrigin) || !strings.Contains(err.Error(), c.origin) || !strings.Contains(err.Error(), "origins")) {
			t.Errorf("%+v: unhelpful error %q", c, err)
		}
	}
}
