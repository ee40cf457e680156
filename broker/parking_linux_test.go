package broker_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/transport"
)

// eachTransport runs a test through real sockets, with each stack of layers and a rig of its own.
func eachTransport(t *testing.T, test func(*testing.T, *rig), adjust ...func(*broker.Limits)) {
	if testing.Short() {
		t.Skip("parking needs real sockets, and so real time")
	}
	t.Parallel()
	for _, layers := range []string{"tcp", "proxy", "tls", "ws", "proxy+tls+ws"} {
		t.Run(layers, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.load(adjust...)
			t.Cleanup(r.closeNow)
			l := r.listen()
			for layer := range strings.SplitSeq(layers, "+") {
				l = r.addLayer(l, layer)
			}
			r.Serve(l)
			test(t, r)
		})
	}
}

// addLayer puts a layer on the listener, and on the connections that the rig dials.
func (r *rig) addLayer(l net.Listener, layer string) net.Listener {
	over := func(nc net.Conn) (net.Conn, error) { return nc, nil }
	switch layer {
	case "proxy":
		l = transport.Proxied(l, func() []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")} })
		over = func(nc net.Conn) (net.Conn, error) {
			_, err := io.WriteString(nc, "PROXY TCP4 192.0.2.1 192.0.2.2 1000 1883\r\n")
			return nc, err
		}
	case "tls":
		ca := testcert.NewCA(r.t)
		pair, config := ca.Server(), ca.ClientConfig()
		certs, err := transport.LoadCerts(transport.TLSConfig{CertFile: pair.CertFile, KeyFile: pair.KeyFile})
		must(r.t, err)
		l = transport.TLS(l, func() *transport.Certs { return certs })
		over = func(nc net.Conn) (net.Conn, error) { return tls.Client(nc, config), nil }
	case "ws":
		l = transport.WebSocket(l, func() transport.Origins { return transport.Origins{} })
		over = func(nc net.Conn) (net.Conn, error) {
			d := websocket.Dialer{NetDial: func(_, _ string) (net.Conn, error) { return nc, nil }}
			ws, _, err := d.Dial("ws://"+r.address, nil)
			return &webSocket{Conn: nc, ws: ws}, err
		}
	}
	beneath := r.dial
	r.dial = func(address string) (net.Conn, error) {
		nc, err := beneath(address)
		if err != nil {
			return nil, err
		}
		return over(nc)
	}
	return l
}

// A webSocket is a client's side of MQTT over WebSocket.
type webSocket struct {
	net.Conn
	ws     *websocket.Conn
	unread []byte
}

func (c *webSocket) Write(p []byte) (int, error) {
	return len(p), c.ws.WriteMessage(websocket.BinaryMessage, p)
}

func (c *webSocket) Read(p []byte) (n int, err error) {
	for len(c.unread) == 0 && err == nil {
		_, c.unread, err = c.ws.ReadMessage()
	}
	n = copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, err
}

func (r *rig) awaitParked(n int) {
	r.t.Helper()
	mqtttest.Eventually(r.t, fmt.Sprint(n, " parked connections"), func() bool { return r.Parked() == n })
}

func TestIdleConnectionHasNoGoroutine(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		sub, pub := r.connect(options{}, filter{Filter: "t", QoS: 1}), r.connect(options{})
		// Some of these end exactly where a buffer or a TLS record does.
		for _, size := range []int{0, 503, 1015, 1016, 16375, 100_000} {
			r.awaitParked(2)
			pub.MustPublish(message{Topic: "t", Payload: strings.Repeat("x", size), QoS: 1})
			equal(t, "size", len(sub.Next().Payload), size)
		}
		r.awaitParked(2)
	})
}

func TestParkedConnectionEndsWithTheRealCause(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		wills, clients := r.connect(options{}, filter{Filter: "will/#"}), map[string]*mqtttest.Client{}
		for _, id := range []string{"closed", "reset", "kicked", "taken", "left", "stopped"} {
			clients[id] = r.connect(options{ID: id, Will: &will{Topic: "will/" + id}})
		}
		r.awaitParked(len(clients) + 1)
		expect := func(id string, cause broker.Cause) {
			t.Helper()
			equal(t, id, r.cause(id), cause)
			equal(t, "will", wills.Next().Topic, "will/"+id)
		}
		clients["left"].Disconnect()
		equal(t, "left", r.cause("left"), broker.Disconnected)
		clients["closed"].Close()
		expect("closed", broker.Lost)
		clients["reset"].Reset()
		expect("reset", broker.Lost)
		r.Kick("kicked")
		equal(t, "code", clients["kicked"].WaitClosed().Code, 0x98)
		expect("kicked", broker.Kicked)
		r.connect(options{ID: "taken"})
		equal(t, "code", clients["taken"].WaitClosed().Code, 0x8E)
		expect("taken", broker.TakenOver)
		r.awaitParked(3)
		r.Close(context.Background())
		equal(t, "code", clients["stopped"].WaitClosed().Code, 0x8B)
		expect("stopped", broker.Shutdown)
	})
}

func TestParkedClientTimesOutUnlessTheBrokerIsCatchingUp(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		r.catchingUp.Store(true)
		c := r.connect(options{ID: "d", KeepAlive: 1})
		r.awaitParked(1)
		time.Sleep(1700 * time.Millisecond)
		lastPacket := time.Now()
		must(t, c.Ping())
		r.catchingUp.Store(false)
		equal(t, "code", c.WaitClosed().Code, 0x8D)
		equal(t, "cause", r.cause("d"), broker.TimedOut)
		if silence := time.Since(lastPacket); silence < 1500*time.Millisecond {
			t.Errorf("it was closed after only %v", silence)
		}
	})
}

func TestParkedClientIsHeldToItsRate(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		c := r.connect(options{})
		r.awaitParked(1)
		began := time.Now()
		must(t, c.Pipeline(110, func(int) message { return message{Topic: "t", QoS: 1} }))
		if took := time.Since(began); took < 99*time.Millisecond {
			t.Errorf("110 messages took only %v", took)
		}
		r.awaitParked(1)
	}, publishRate(100))
}

// pause sleeps for about as long as it takes a connection to be parked, or not at all.
func pause() {
	pauses := []time.Duration{0, 0, 50 * time.Microsecond, 24 * time.Millisecond, 25 * time.Millisecond, 26 * time.Millisecond}
	time.Sleep(pauses[rand.IntN(len(pauses))])
}

func TestNoPacketIsMissedAroundParking(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		var wg sync.WaitGroup
		for range 8 {
			nc := r.raw(string(options{Version: mqtttest.V311}.ConnectPacket()) + "\xc0\x00")
			_, err := io.ReadFull(nc, make([]byte, 4+2))
			must(t, err)
			wg.Go(func() {
				for range 20 {
					// These PINGREQs often fill the broker's buffer exactly, and leave the rest in a layer beneath.
					pings := strings.Repeat("\xc0\x00", []int{1, 256, 512, 513, 1024}[rand.IntN(5)])
					cut := rand.IntN(2) * rand.IntN(len(pings))
					for _, piece := range []string{pings[:cut], pings[cut:]} {
						pause()
						_, _ = io.WriteString(nc, piece)
					}
					if _, err := io.ReadFull(nc, make([]byte, len(pings))); err != nil {
						t.Errorf("%d bytes, cut after %d, were not all answered: %v", len(pings), cut, err)
						return
					}
				}
			})
		}
		wg.Wait()
	})
}

func TestNoEndIsMissedAroundParking(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		var wg sync.WaitGroup
		for i := range 4 {
			o := options{ID: fmt.Sprint("d", i), Dial: r.dial}
			wg.Go(func() {
				for range 10 {
					// Each connection takes over from the last, and so waits until that has ended.
					c, err := mqtttest.Dial(t, r.address, o)
					if err != nil {
						t.Error(err)
						return
					}
					_ = c.Write([]byte("\xc0\x00"))
					pause()
					[]func(){c.Close, func() { r.Kick(o.ID) }, func() {}}[rand.IntN(3)]()
				}
			})
		}
		wg.Wait()
		r.closeNow()
		for _, p := range r.peers {
			equal(t, p.ID+": calls of Detach", len(p.causes), 1)
		}
	})
}

// A layer from another package may hold bytes of which the socket knows nothing.
func TestConnectionWithAnUnknownLayerIsNotParked(t *testing.T) {
	r := start(t)
	ca := testcert.NewCA(t)
	pair := ca.Server()
	cert, err := tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	must(t, err)
	r.Serve(tls.NewListener(r.listen(), &tls.Config{Certificates: []tls.Certificate{cert}}))
	r.dial = func(address string) (net.Conn, error) { return tls.Dial("tcp", address, ca.ClientConfig()) }
	c := r.connect(options{})
	must(t, c.Ping())
	time.Sleep(100 * time.Millisecond)
	equal(t, "parked", r.Parked(), 0)
	must(t, c.Ping())
}
