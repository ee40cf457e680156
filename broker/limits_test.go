package broker_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/transport"
)

// code3Unavailable is how an MQTT 3 CONNACK says that a limit is reached.
const code3Unavailable = 3

// expectHangUp reads until the broker closes a socket.
func expectHangUp(t *testing.T, nc net.Conn) {
	t.Helper()
	_, err := io.Copy(io.Discard, nc)
	must(t, err)
}

func TestMalformedPacketGetsItsSenderKicked(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		packets := mqtttest.MalformedPackets()
		for name, packet := range packets {
			c := r.connect(options{ID: name})
			must(t, c.Write([]byte(packet)))
			if end := c.WaitClosed(); !end.Disconnect || end.Code < 0x80 {
				t.Errorf("%s: the connection ended with %+v", name, end)
			}
			equal(t, name, r.cause(name), broker.Kicked)
		}
		r.expectRefusals("protocol_error", uint64(len(packets)))
		equal(t, "panics", r.logged("this is a bug"), 0)
	})
}

func TestMaxPacketSize(t *testing.T) {
	const limit = 1024
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.MaxPacketSize = limit })
		c := r.connect(options{ID: "d"})
		equal(t, "Maximum Packet Size", c.Connack.Properties.Numbers(mqtttest.PropMaxPacketSize), []uint32{limit})

		const overhead = 3 + 3 + 2 + 1 // These are the header, the topic, the packet id and the properties.
		m := message{Topic: "a", Payload: strings.Repeat("x", limit-overhead), QoS: 1}
		equal(t, "code at the limit", c.Publish(m), 0)
		m.Payload += "x"
		_, err := c.Send(m)
		must(t, err)
		equal(t, "code past the limit", c.WaitClosed().Code, codePacketTooLarge)
		equal(t, "cause", r.cause("d"), broker.Kicked)
		r.expectRefusals("max_packet_size", 1)
	})
}

func TestConnectHasALimitOfItsOwn(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		withWill := func(size int) options { return options{Will: &will{Topic: "a", Payload: strings.Repeat("x", size)}} }
		r.connect(withWill(31 << 10))
		equal(t, "answer", r.answer(string(withWill(32<<10).ConnectPacket())), "")
		r.expectRefusals("protocol_error", 1)
	})
}

func TestMaxConnections(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		first, second := options{ID: "first", Version: v}, options{ID: "second", Version: v}
		r.connect(first)
		equal(t, "CONNACK", r.refused(second), codeIn(v, codeQuotaExceeded, code3Unavailable))
		r.expectRefusals("max_connections", 1)
		equal(t, "what the Handler heard", r.events, []string{"attach 0"})

		r.connect(first).Disconnect() // A takeover needs no room.
		r.connect(second)
	}, func(l *broker.Limits) { l.MaxConnections = 1 })
}

func TestMaxPendingConnections(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.MaxPendingConnections, l.ConnectTimeout = 2, time.Hour })
		oldest, newer, opened := r.raw(""), r.raw(""), time.Now()
		r.connect(options{})
		equal(t, "time that the oldest was given", time.Since(opened), time.Second)
		expectHangUp(t, oldest)
		r.expectRefusals("max_pending_connections", 1)
		mqtttest.Connect(t, "", options{Dial: func(string) (net.Conn, error) { return newer, nil }})
	})
}

func TestConnectTimeout(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		server := testcert.NewCA(t).Server()
		certs, err := transport.LoadCerts(transport.TLSConfig{CertFile: server.CertFile, KeyFile: server.KeyFile})
		must(t, err)
		r := startInMemory(t, func(l *broker.Limits) { l.ConnectTimeout = 2 * time.Second })
		c, opened := r.connect(options{}), time.Now()

		// On each kind of listener, one socket says nothing and one stops partway.
		sockets := []net.Conn{r.raw(""), r.raw("\x10\x20\x00")}
		r.Serve(transport.TLS(r.listen(), func() *transport.Certs { return certs }))
		sockets = append(sockets, r.raw(""), r.raw("\x16\x03\x01"))
		r.Serve(transport.WebSocket(r.listen(), func() transport.Origins { return transport.Origins{} }))
		sockets = append(sockets, r.raw(""), r.raw("GET / HTTP/1.1\r\n"))
		for _, nc := range sockets {
			expectHangUp(t, nc)
			equal(t, "time that it was given", time.Since(opened), 2*time.Second)
		}
		r.expectRefusals("connect_timeout", uint64(len(sockets)))
		must(t, c.Ping())
	})
}

func TestWriteTimeout(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.WriteTimeout = 500 * time.Millisecond })
		r.connect(options{ID: "stalled"}, filter{Filter: "firmware"}).Pause()
		sender := r.connect(options{})
		for range 3 {
			equal(t, "code", sender.Publish(message{Topic: "firmware", Payload: strings.Repeat("x", mqtttest.SocketBuffer), QoS: 1}), 0)
		}
		equal(t, "cause", r.cause("stalled"), broker.Kicked)
		r.expectRefusals("write_timeout", 1)
		must(t, sender.Ping())
	})
}

func TestMaxSubscriptions(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		c := r.connect(options{ID: "d", Version: v})
		got := c.Subscribe(filter{Filter: "a"}, filter{Filter: "b"}, filter{Filter: "c"}, filter{Filter: "a"})
		equal(t, "SUBACK", got, []byte{0, 0, codeIn(v, codeQuotaExceeded, 0x80), 0})
		r.expectRefusals("max_subscriptions", 1)
		c.Unsubscribe("b")
		equal(t, "SUBACK once there is room", c.Subscribe(filter{Filter: "c", QoS: 1}), []byte{1})
	}, func(l *broker.Limits) { l.MaxSubscriptions = 2 })
}

func TestFilterLevelsAreCapped(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		levels := func(n int) filter { return filter{Filter: strings.Join(slices.Repeat([]string{"a"}, n), "/"), QoS: 1} }
		equal(t, "SUBACK", r.connect(options{}).Subscribe(levels(200), levels(201)), []byte{1, 0x8F})
		r.expectRefusals("bad_topic", 1)
	})
}

func TestMaxSessions(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		clean := func(id string) options { return options{ID: id, Version: v} }
		resuming := func(id string) options { return options{ID: id, Version: v, Resume: true, SessionExpiry: 3600} }
		r.connect(resuming("first")).Disconnect()
		equal(t, "CONNACK", r.refused(resuming("second")), codeIn(v, codeQuotaExceeded, code3Unavailable))
		r.expectRefusals("max_sessions", 1)
		r.connect(clean("second")).Disconnect()
		r.connect(resuming("first")).Disconnect()

		r.connect(clean("first")).Disconnect() // This ends its session.
		r.connect(resuming("second"))
	}, func(l *broker.Limits) { l.MaxSessions = 1 })
}

func TestSessionExpiryIsCapped(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.SessionExpiry = time.Second })
		c := r.connect(persistent("new"))
		equal(t, "Session Expiry Interval", c.Connack.Properties.Numbers(mqtttest.PropSessionExpiry), []uint32{1})
		c.Disconnect()
		r.connect(options{ID: "old", Version: mqtttest.V311, Resume: true}).Disconnect()
		equal(t, "sessions", r.Stats().Sessions, 2)
		time.Sleep(time.Second)
		r.expectRefusals("session_expiry", 2)
		equal(t, "sessions after a second", r.Stats().Sessions, 0)
	})
}

func TestFullQueueKeepsItsOldestMessages(t *testing.T) {
	for name, limit := range map[string]func(*broker.Limits){
		"max_queued_messages": func(l *broker.Limits) { l.MaxQueuedMessages = 2 },
		"max_queued_bytes":    func(l *broker.Limits) { l.MaxQueuedBytes = 4 * 20_000 },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				r := startInMemory(t, limit)
				r.connect(persistent("d"), filter{Filter: "jobs/+", QoS: 1}).Disconnect()
				for i := range 5 {
					r.publish(message{Topic: fmt.Sprint("jobs/", i), Payload: strings.Repeat("x", 10_000), QoS: 1})
				}
				equal(t, "dropped", r.Stats().Dropped, 3)
				equal(t, "warnings", r.logged("queue is full"), 1)
				var topics []string
				for _, m := range r.rest(r.connect(persistent("d"))) {
					topics = append(topics, m.Topic)
				}
				equal(t, "topics", topics, []string{"jobs/0", "jobs/1"})
			})
		})
	}
}

func TestRetainedMessagesAreCapped(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.MaxRetainedMessages, l.MaxRetainedBytes = 1, 1000 })
		c := r.connect(options{})
		retain := func(topic string, size int) byte { return c.Publish(retainedOn(topic, strings.Repeat("x", size))) }
		equal(t, "the first", retain("a", 900), 0)
		equal(t, "a second", retain("b", 1), codeQuotaExceeded)
		equal(t, "a larger one", retain("a", 1000), codeQuotaExceeded)
		equal(t, "a deletion", retain("a", 0), 0)
		equal(t, "the second again", retain("b", 1), 0)
		r.expectRefusals("max_retained_messages", 1)
		r.expectRefusals("max_retained_bytes", 1)
	})
}
