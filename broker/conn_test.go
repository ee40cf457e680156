package broker_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func TestClientIDHasOneConnection(t *testing.T) {
	const n = 20
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		var wg sync.WaitGroup
		clients := make([]*mqtttest.Client, n)
		for i := range clients {
			wg.Go(func() {
				var err error
				clients[i], err = mqtttest.Dial(t, r.address, options{ID: "d", Resume: i%2 == 0, SessionExpiry: 60, Dial: r.dial})
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		alive := slices.DeleteFunc(clients, func(c *mqtttest.Client) bool { return c == nil || c.Ping() != nil })
		equal(t, "connections alive", len(alive), 1)
		equal(t, "connections and sessions", [2]int{r.Stats().Connections, r.Stats().Sessions}, [2]int{1, 1})

		r.closeNow()
		for i, p := range r.peers[:len(r.peers)-1] {
			equal(t, "causes", p.causes, []broker.Cause{broker.TakenOver})
			if slices.Index(r.events, fmt.Sprint("detach ", i)) < slices.Index(r.events, fmt.Sprint("attach ", i+1)) {
				t.Fatalf("connection %d ended before the next was heard of: %q", i, r.events)
			}
		}
	})
}

func TestOnlyMQTT5IsSentDisconnect(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		old := r.connect(options{ID: "d", Version: v})
		r.connect(options{ID: "d"})
		if end := old.WaitClosed(); end.Disconnect != (v == mqtttest.V5) || end.Disconnect && end.Code != 0x8E {
			t.Errorf("a takeover ended the connection with %+v", end)
		}
	})
}

func TestEveryPeerIsDetachedOnceWithTheRealCause(t *testing.T) {
	r := start(t)
	tests := []struct {
		id, sends string
		cause     broker.Cause
		code      byte // code is the one in the broker's DISCONNECT.
	}{
		{"disconnect", "\xe0\x00", broker.Disconnected, 0},
		{"subscribe without options", "\x82\x06\x00\x01\x00\x00\x01a", broker.Kicked, 0x81},
		{"268 MB", "\x30\xff\xff\xff\x7f", broker.Kicked, 0x95},
		{"second connect", string(options{ID: "x"}.ConnectPacket()), broker.Kicked, 0x82},
		{"packet type 0", "\x00\x00", broker.Kicked, 0x82},
		{"pingresp", "\xd0\x00", broker.Kicked, 0x82},
		{"wildcard topic", "\x30\x04\x00\x01#\x00", broker.Kicked, 0x82},
		{"topic alias 17", "\x30\x07\x00\x01a\x03\x23\x00\x11", broker.Kicked, 0x94},
		{"late session expiry", "\xe0\x07\x00\x05\x11\x00\x00\x00\x09", broker.Kicked, 0x82},
	}
	for _, tt := range tests {
		c := r.connect(options{ID: tt.id})
		must(t, c.Write([]byte(tt.sends)))
		equal(t, tt.id+": code", c.WaitClosed().Code, tt.code)
		equal(t, tt.id+": cause", r.cause(tt.id), tt.cause)
		c.Close()
	}
	r.connect(options{ID: "closed"}).Close()
	r.connect(options{ID: "reset"}).Reset()
	must(t, r.raw(string(options{ID: "half a packet"}.ConnectPacket())+"\x30\x09\x00").Close())
	for _, id := range []string{"closed", "reset", "half a packet"} {
		equal(t, id, r.cause(id), broker.Lost)
	}
	nc := r.raw(string(options{ID: "no room for CONNACK", MaxPacketSize: 3}.ConnectPacket()))
	equal(t, "no room for CONNACK", r.cause("no room for CONNACK"), broker.Kicked)
	must(t, nc.Close())

	r.closeNow()
	for _, p := range r.peers {
		equal(t, p.ID+": calls of Detach", len(p.causes), 1)
	}
	equal(t, "sessions", r.Stats().Sessions, 0)
}

func TestKeepalive(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		// One and a half times 43,691 is 0 in 16 bits.
		patient := []*mqtttest.Client{r.connect(options{KeepAlive: 43691}), r.connect(options{KeepAlive: 0})}
		equal(t, "code", r.connect(options{ID: "silent", KeepAlive: 1}).WaitClosed().Code, 0x8D)
		equal(t, "cause", r.cause("silent"), broker.TimedOut)
		for _, c := range patient {
			must(t, c.Ping())
		}
	})
}

func TestMaxKeepalive(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		for asked, holds := range map[uint16]uint32{0: 10, 4: 4, 10: 10, 11: 10} {
			began := time.Now()
			c := r.connect(options{Version: v, KeepAlive: asked})
			var told []uint32
			if v == mqtttest.V5 && holds != uint32(asked) {
				told = []uint32{holds}
			}
			equal(t, "Server Keep Alive", c.Connack.Properties.Numbers(mqtttest.PropServerKeepAlive), told)
			c.WaitClosed()
			equal(t, "time", time.Since(began), time.Duration(holds)*1500*time.Millisecond)
		}
	}, func(l *broker.Limits) { l.MaxKeepalive = 10 * time.Second })
}

func TestSilentSocketIsClosed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.ConnectTimeout = time.Millisecond })
		equal(t, "answer", r.answer(""), "")
	})
}

func TestHugePacketIsRefusedByItsHeader(t *testing.T) {
	r := start(t, func(l *broker.Limits) { l.MaxPacketSize, l.ConnectTimeout = 1000, time.Hour })
	equal(t, "answer", r.answer("\x10\xff\xff\xff\x7f"), "")
	equal(t, "advertised", r.connect(options{}).Connack.Properties.Numbers(mqtttest.PropMaxPacketSize), []uint32{1000})
}

func TestLargeConnectsWaitInBoundedMemory(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		large := options{Version: v, User: "waiting", Password: make([]byte, 31<<10)}
		const tooMany = 8<<20/(31<<10) + 1
		for range tooMany {
			r.raw(string(large.ConnectPacket()))
		}
		mqtttest.Eventually(t, "a refusal", func() bool { return r.logged("too many large CONNECTs") > 0 })
		equal(t, "code", r.refused(large), codeIn(v, 0x88, 3))
		must(t, r.connect(options{Version: v, ID: "small"}).Ping())
	})
}

// A failingListener is out of file descriptors at its first Accept.
type failingListener struct {
	net.Listener
	failed bool
}

func (l *failingListener) Accept() (net.Conn, error) {
	if !l.failed {
		l.failed = true
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestAcceptGoesOnAfterAnError(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		r.Serve(&failingListener{Listener: r.listen()})
		must(t, r.connect(options{}).Ping())
	})
}

func TestRefusedClientTakesNothingOver(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		owner := r.connect(options{ID: "d"})
		equal(t, "code", r.refused(options{ID: "d", Version: v, User: "banned"}), codeIn(v, codeNotAuthorized, 5))
		must(t, owner.Ping())
	})
}

func TestInvalidConnectGetsItsCode(t *testing.T) {
	r := start(t)
	equal(t, "a session without an id", r.refused(options{Version: mqtttest.V311, Resume: true}), 2)
	equal(t, "protocol level 6", r.answer("\x10\x0d\x00\x04MQTT\x06\x02\x00\x00\x00\x01d"), "\x20\x02\x00\x01")
	scram := mqtttest.Properties{{Property: mqtttest.PropAuthMethod, Text: "SCRAM-SHA-1"}}
	equal(t, "enhanced authentication", r.refused(options{Properties: scram}), 0x8C)
}

func TestHandlerSeesWhatConnectSaid(t *testing.T) {
	r := start(t)
	for id, password := range map[string]string{"inline": "secret", "empty": "", "zero": "\x00"} {
		r.connect(options{ID: id, User: "u", Password: []byte(password)})
		p := r.peer(id)
		equal(t, id, []any{p.Client.User, string(p.Password), p.Assigned}, []any{"u", password, false})
	}
	id, _ := r.connect(options{}).Connack.Properties.Get(mqtttest.PropAssignedID)
	equal(t, "Assigned", r.peer(id.Text).Assigned, true)
}

func TestBridgeDoesNotLoop(t *testing.T) {
	r := start(t)
	bridge := r.connect(options{ID: "b", Version: mqtttest.V311, Bridge: true}, filter{Filter: "t"}, filter{Filter: "$share/g/s"})
	bridge.Publish(message{Topic: "t", Payload: "own", QoS: 1})
	r.publish(message{Topic: "t", Payload: "other", Retain: true}, message{Topic: "s"})
	r.expect(bridge, "t=other q0 retain", "s= q0")
}

func TestStalledSubscriberDelaysNobody(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.WriteTimeout, l.MaxQueuedMessages = time.Hour, 2 })
		r.connect(options{ID: "returns"}, filter{Filter: "big", QoS: 1}).Pause()
		r.connect(options{ID: "stays"}, filter{Filter: "big", QoS: 1}).Pause()
		reader := r.connect(options{}, filter{Filter: "big", QoS: 1})
		big := message{Topic: "big", Payload: strings.Repeat("x", 256<<10), QoS: 1}
		for r.Stats().Dropped < 10 {
			reader.Publish(big)
			equal(t, "bytes read", len(reader.Next().Payload), len(big.Payload))
		}
		must(t, r.connect(options{ID: "returns"}).Ping())
		r.closeNow()
		equal(t, "causes", []broker.Cause{r.cause("returns"), r.cause("stays")}, []broker.Cause{broker.TakenOver, broker.Shutdown})
	})
}

func TestCloseDeliversWhatIsQueued(t *testing.T) {
	const n = 2000
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		r.raw("")
		r.connect(options{ID: "d", Will: &will{Topic: "t", Retain: true, Payload: "will"}})
		c := r.connect(options{ReceiveMaximum: 1}, filter{Filter: "t", QoS: 1})
		c.Pause()
		r.publish(numbered(n, message{Topic: "t", QoS: 1})...)
		c.Resume()
		r.Close(context.Background())

		equal(t, "code", c.WaitClosed().Code, 0x8B)
		equal(t, "messages", len(c.Drain()), n+1) // The last is the will.
		equal(t, "cause", r.cause("d"), broker.Shutdown)
		equal(t, "wills", r.peer("d").wills, 1)

		l := r.listen()
		r.Serve(l)
		err := l.Close()
		if err == nil {
			t.Error("a closed broker left a listener open")
		}
	})
}

func TestIdleClientIsServedOn(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		c := r.connect(options{}, filter{Filter: "a", QoS: 1})
		time.Sleep(2500 * time.Millisecond) // After so long a wait, its next packet moves it to a new goroutine.
		must(t, c.Ping())
		must(t, c.Pipeline(3, func(i int) message { return message{Topic: "a", Payload: fmt.Sprint(i), QoS: 1} }))
		r.expect(c, "a=0 q1", "a=1 q1", "a=2 q1")
	})
}
