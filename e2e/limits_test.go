package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/wire"
)

const codePacketTooLarge = 0x95

// socket opens a connection that says nothing by itself.
func (e endpoint) socket() *net.TCPConn {
	e.t.Helper()
	nc, err := net.DialTimeout("tcp", e.addr, mqtttest.Patience)
	if err != nil {
		e.t.Fatal(err)
	}
	e.t.Cleanup(func() { _ = nc.Close() })
	return nc.(*net.TCPConn)
}

// expectHangUp reads until the gateway closes a socket.
func (e endpoint) expectHangUp(nc net.Conn) {
	e.t.Helper()
	_ = nc.SetReadDeadline(time.Now().Add(mqtttest.Patience))
	if _, err := io.Copy(io.Discard, nc); errors.Is(err, os.ErrDeadlineExceeded) {
		e.t.Fatal("the gateway keeps the socket open")
	}
}

// sendRaw sends bytes on a new socket, and waits until the gateway is done with them.
func (e endpoint) sendRaw(raw []byte) {
	e.t.Helper()
	nc := e.socket()
	_, _ = nc.Write(raw) // the gateway need not wait for all of it
	_ = nc.CloseWrite()
	e.expectHangUp(nc)
	_ = nc.Close()
}

// sendFatal sends bytes that must end the connection.
func (c client) sendFatal(raw []byte) mqtttest.Closure {
	c.t.Helper()
	_ = c.Write(raw) // the gateway need not wait for all of it
	return c.WaitClosed()
}

// malformedPackets each end an MQTT 5 connection.
var malformedPackets = map[string]string{
	"type 0":                     "\x00\x00",
	"endless length":             "\x30\xff\xff\xff\xff\xff",
	"QoS 3":                      "\x36\x06\x00\x01a\x00\x01\x00",
	"topic longer than packet":   "\x30\x03\xff\xffa",
	"topic not UTF-8":            "\x30\x04\x00\x01\xff\x00",
	"topic with NUL":             "\x30\x04\x00\x01\x00\x00",
	"packet id 0":                "\x32\x06\x00\x01a\x00\x00\x00",
	"properties past the packet": "\x30\x05\x00\x01a\x7f\x01",
	"unknown property":           "\x30\x06\x00\x01a\x02\x7e\x00",
	"SUBSCRIBE without a filter": "\x82\x03\x00\x01\x00",
	"SUBSCRIBE without options":  "\x82\x06\x00\x01\x00\x00\x01a",
	"SUBSCRIBE with wrong flags": "\x80\x07\x00\x01\x00\x00\x01a\x00",
	"short PUBACK":               "\x40\x01\x00",
	"CONNACK":                    "\x20\x03\x00\x00\x00",
	"second CONNECT":             string(mqtttest.Options{}.ConnectPacket()),
}

func TestMalformedPacketGetsItsSenderKicked(t *testing.T) {
	t.Parallel()
	s := start(t)
	for name, packet := range malformedPackets {
		c := s.connect(name)
		s.expect(name, online(""))
		if end := c.sendFatal([]byte(packet)); !end.Disconnect || end.Code < 0x80 {
			t.Errorf("%s: the connection ended with %+v", name, end)
		}
		s.expect(name, offline(wire.Kicked, ""))
	}
	s.expectRefusals("protocol_error", uint64(len(malformedPackets)))
}

func TestMaxPacketSize(t *testing.T) {
	t.Parallel()
	const limit = 1024
	s := start(t, func(cfg *gateway.Config) { cfg.Limits.MaxPacketSize = limit })
	c := s.connect(pump)
	s.expect(pump, online(""))
	told, _ := c.Connack.Properties.Get(mqtttest.PropMaxPacketSize)
	equal(t, "Maximum Packet Size", told.Number, limit)

	const overhead = 3 + 3 + 2 + 1 // header, topic, packet id, properties
	m := mqtttest.Message{Topic: "a", Payload: strings.Repeat("x", limit-overhead), QoS: 1}
	c.publish(m)
	m.Payload += "x"
	_, _ = c.Send(m)
	c.expectDisconnect(codePacketTooLarge)
	s.expect(pump, offline(wire.Kicked, ""))
	s.expectRefusals("max_packet_size", 1)
}

func TestConnectHasALimitOfItsOwn(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.connectWith(mqtttest.Options{Will: &mqtttest.Will{Topic: "a", Payload: strings.Repeat("x", 31<<10)}})
	s.expectShutOut(mqtttest.Options{Will: &mqtttest.Will{Topic: "a", Payload: strings.Repeat("x", 32<<10)}})
	s.expectRefusals("protocol_error", 1)
}

func TestMaxConnections(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t, func(cfg *gateway.Config) { cfg.Limits.MaxConnections = ownConnections + 1 })
		first, second := mqtttest.Options{ID: "first", Version: v}, mqtttest.Options{ID: "second", Version: v}
		s.connectWith(first)
		s.expectRefused(second, connackCode(v, codeQuotaExceeded, code3Unavailable))
		s.expectRefusals("max_connections", 1)
		s.expectDevices(s.live, "first")

		s.connectWith(first).Disconnect() // a takeover needs no room
		s.awaitConnections(0)
		s.connectWith(second)
	})
}

func TestMaxPendingConnections(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) {
		cfg.Limits.MaxPendingConnections, cfg.Limits.ConnectTimeout = 2, time.Hour
	})
	oldest, newer := s.socket(), s.socket()
	s.connect(pump)
	s.expectHangUp(oldest)
	s.expectRefusals("max_pending_connections", 1)
	s.connectWith(mqtttest.Options{Dial: func(string) (net.Conn, error) { return newer, nil }})
}

func TestConnectTimeout(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	s := start(t, withListener(gateway.Listener{Type: "tls"}, ca), withListener(gateway.Listener{Type: "ws"}, ca),
		func(cfg *gateway.Config) { cfg.Limits.ConnectTimeout = 2 * time.Second })
	c := s.connect(pump)
	var sockets []net.Conn
	for i, opening := range []string{"\x10\x20\x00", "\x16\x03\x01", "GET / HTTP/1.1\r\n"} {
		begun := s.door(i).socket()
		_, _ = io.WriteString(begun, opening)
		sockets = append(sockets, begun, s.door(i).socket())
	}
	for _, nc := range sockets {
		s.expectHangUp(nc)
	}
	s.expectRefusals("connect_timeout", uint64(len(sockets)))
	c.expectAlive()
}

func TestWriteTimeout(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Limits.WriteTimeout = 500 * time.Millisecond })
	stalled, sender := s.connectWith(mqtttest.Options{ID: pump, Dial: dialSmallBuffer}), s.tool()
	s.expect(pump, online(""))
	stalled.Subscribe(mqtttest.Subscription{Filter: "firmware"})
	stalled.Pause()
	for range 12 {
		sender.publish(mqtttest.Message{Topic: "firmware", Payload: strings.Repeat("x", 1<<20), QoS: 1})
	}
	s.expect(pump, offline(wire.Kicked, ""))
	s.expectRefusals("write_timeout", 1)
	sender.expectAlive()
}

func TestMaxSubscriptions(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t, func(cfg *gateway.Config) { cfg.Limits.MaxSubscriptions = 2 })
		c := s.connectWith(mqtttest.Options{ID: pump, Version: v})
		got := c.Subscribe([]mqtttest.Subscription{{Filter: "a"}, {Filter: "b"}, {Filter: "c"}, {Filter: "a"}}...)
		equal(t, "SUBACK", [4]byte(got), [4]byte{2: connackCode(v, codeQuotaExceeded, 0x80)})
		s.expectRefusals("max_subscriptions", 1)
		c.Unsubscribe("b")
		equal(t, "SUBACK once there is room", c.subscribeTo("c"), 1)
	})
}

func TestMaxSessions(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t, func(cfg *gateway.Config) { cfg.Limits.MaxSessions = 1 })
		first, second := mqtttest.Options{ID: "first", Version: v}, mqtttest.Options{ID: "second", Version: v}
		s.connectWith(resuming(first)).Disconnect()
		s.expectRefused(resuming(second), connackCode(v, codeQuotaExceeded, code3Unavailable))
		s.expectRefusals("max_sessions", 1)
		s.connectWith(second).Disconnect()
		s.connectWith(resuming(first)).Disconnect()

		s.connectWith(first).Disconnect() // ends its session
		s.connectWith(resuming(second))
	})
}

func TestSessionExpiryIsCapped(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Limits.SessionExpiry = time.Second })
	c := s.connectWith(resuming(mqtttest.Options{ID: "new"}))
	told, _ := c.Connack.Properties.Get(mqtttest.PropSessionExpiry)
	equal(t, "Session Expiry Interval", told.Number, 1)
	c.Disconnect()
	s.connectWith(resuming(mqtttest.Options{ID: "old", Version: mqtttest.V311})).Disconnect()
	mqtttest.Eventually(t, "the sessions to expire", func() bool { return s.gw.Stats().Broker.Sessions == ownConnections })
}

func TestQueuesAreCapped(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*gateway.Config){
		"max_queued_messages": func(cfg *gateway.Config) { cfg.Limits.MaxQueuedMessages = 2 },
		"max_queued_bytes":    func(cfg *gateway.Config) { cfg.Limits.MaxQueuedBytes = 4 * 20_000 },
	} {
		run(t, name, func(t *testing.T) {
			s := start(t, limit)
			o := resuming(mqtttest.Options{ID: pump})
			away, sender := s.connectWith(o), s.tool()
			away.subscribeTo("jobs/+")
			away.Disconnect()
			for i := range 5 {
				sender.publish(mqtttest.Message{Topic: fmt.Sprint("jobs/", i), Payload: strings.Repeat("x", 10_000), QoS: 1})
			}
			equal(t, "dropped", s.gw.Stats().Broker.Dropped, 3)
			s.connectWith(o).expectTopics("jobs/1", "jobs/0")
		})
	}
}

func TestRetainedMessagesAreCapped(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Limits.MaxRetainedMessages, cfg.Limits.MaxRetainedBytes = 1, 1000 })
	c := s.tool()
	retain := func(topic string, size int) byte {
		return c.Publish(mqtttest.Message{Topic: topic, Payload: strings.Repeat("x", size), QoS: 1, Retain: true})
	}
	equal(t, "the first", retain("a", 900), 0)
	equal(t, "a second", retain("b", 1), codeQuotaExceeded)
	equal(t, "a larger one", retain("a", 1000), codeQuotaExceeded)
	equal(t, "a deletion", retain("a", 0), 0)
	equal(t, "the second again", retain("b", 1), 0)
	s.expectRefusals("max_retained_messages", 1)
	s.expectRefusals("max_retained_bytes", 1)
}

func TestDevicesAndAttributesAreCapped(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Presence.MaxDevices, cfg.Presence.MaxAttributeBytes = 2, 1000 })
	c := s.tool()
	c.bind("first", carrying(attributesOf(900)))
	equal(t, "more attributes", c.Publish(bindMessage("second", carrying(attributesOf(200)))), codeQuotaExceeded)
	s.expectRefusals("max_attribute_bytes", 1)
	equal(t, "too many for one device", c.Publish(bindMessage("second", carrying(attributesOf(4097)))), codeInvalidPayload)
	s.expectRefusals("bad_payload", 1)
	c.bind("second", carrying(attributesOf(100)))

	equal(t, "a third device", c.Publish(bindMessage("third", "")), codeQuotaExceeded)
	s.expectRefused(mqtttest.Options{ID: "third"}, codeQuotaExceeded)
	s.expectRefusals("max_devices", 2)
	s.connect("second")
}

func TestIDsAndFiltersAreCapped(t *testing.T) {
	t.Parallel()
	const codeBadID, codeBadFilter = 0x85, 0x8f
	s := start(t)
	c := s.connect(strings.Repeat("x", wire.MaxID))
	s.expectRefused(mqtttest.Options{ID: strings.Repeat("x", wire.MaxID+1)}, codeBadID)
	s.expectRefusals("bad_client_id", 1)
	equal(t, "200 levels", c.subscribeTo(strings.Repeat("a/", 199)+"a"), 1)
	equal(t, "201 levels", c.subscribeTo(strings.Repeat("a/", 200)+"a"), codeBadFilter)
	s.expectRefusals("bad_topic", 1)
}
