package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"example.com/rollcall/internal/testcert"
)

// A server is a listener of one type, and what a client needs to reach it.
type server struct {
	net.Listener
	t        *testing.T
	kind     string
	bottom   *listener
	ca       *testcert.CA
	pair     testcert.Pair
	client   *tls.Config
	certs    atomic.Pointer[Certs]
	settings TLSConfig
	origins  []string
	proxies  []netip.Prefix
	header   string // Each client that is tried sends this first.
}

func listen(t *testing.T, kind string) *server {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	s := &server{t: t, kind: kind, ca: testcert.NewCA(t)}
	s.pair, s.client = s.ca.Server(), s.ca.ClientConfig()
	s.reload("")
	s.bottom = Proxied(l, func() []netip.Prefix { return s.proxies }).(*listener)
	l = s.bottom
	if s.hasTLS() {
		l = TLS(l, s.certs.Load)
	}
	if s.hasWebSocket() {
		l = WebSocket(l, func() Origins { return Origins{Pages: s.origins} })
	}
	s.Listener = l
	return s
}

func (s *server) hasTLS() bool       { return s.kind == "tls" || s.kind == "wss" }
func (s *server) hasWebSocket() bool { return s.kind == "ws" || s.kind == "wss" }

// wrapSocket puts a connection of the test's own beneath TLS and WebSocket.
func (s *server) wrapSocket(wrap func(net.Conn) net.Conn) { s.bottom.wrap = wrap }

func forEach(t *testing.T, kinds string, test func(*testing.T, *server)) {
	for kind := range strings.FieldsSeq(kinds) {
		t.Run(kind, func(t *testing.T) { test(t, listen(t, kind)) })
	}
}

func (s *server) reload(clientCAFile string) *Certs {
	s.settings.CertFile, s.settings.KeyFile, s.settings.ClientCAFile = s.pair.CertFile, s.pair.KeyFile, clientCAFile
	certs, err := LoadCerts(s.settings)
	must(s.t, err)
	s.certs.Store(certs)
	return certs
}

// socket returns both ends of a connection on which nothing has been sent.
func (s *server) socket() (raw, conn net.Conn) {
	raw, err := net.Dial("tcp", s.Addr().String())
	must(s.t, err)
	conn, err = s.Accept()
	must(s.t, err)
	s.t.Cleanup(func() { raw.Close(); conn.Close() })
	return raw, conn
}

// A client has either a WebSocket or just its connection.
type client struct {
	net.Conn
	ws *websocket.Conn
}

func (s *server) handshake(raw net.Conn) (c client, err error) {
	c.Conn = raw
	if s.hasTLS() {
		c.Conn = tls.Client(raw, s.client)
	}
	if s.hasWebSocket() {
		d := websocket.Dialer{NetDial: func(_, _ string) (net.Conn, error) { return c.Conn, nil }}
		c.ws, _, err = d.Dial("ws://"+s.Addr().String(), nil) //nolint:bodyclose // gorilla's needs no closing
	}
	return c, err
}

// try connects and sends a byte. The error is that of the server's Read.
func (s *server) try() (c client, conn net.Conn, err error) {
	raw, conn := s.socket()
	read := make(chan error)
	go func() {
		_, err := conn.Read(make([]byte, 1))
		read <- err
	}()
	_, _ = io.WriteString(raw, s.header)
	c, err = s.handshake(raw)
	if err == nil {
		_ = c.send("x")
	}
	return c, conn, <-read
}

func (s *server) connect() (client, net.Conn) {
	s.t.Helper()
	c, conn, err := s.try()
	must(s.t, err)
	return c, conn
}

func (c client) send(s string) error {
	if c.ws != nil {
		return c.ws.WriteMessage(websocket.BinaryMessage, []byte(s))
	}
	_, err := io.WriteString(c, s)
	return err
}

func (c client) receive() (string, error) {
	if c.ws != nil {
		_, p, err := c.ws.ReadMessage()
		return string(p), err
	}
	p := make([]byte, 100)
	n, err := c.Read(p)
	return string(p[:n]), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) || errors.Is(err, ErrHandshake) != (errors.Is(want, ErrHandshake) || errors.Is(want, ErrOrigin)) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func readError(conn net.Conn) error {
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestAcceptDoesNoIO(t *testing.T) {
	forEach(t, "tls ws wss", func(t *testing.T, s *server) {
		_, silent := s.socket()
		s.connect()
		must(t, silent.SetReadDeadline(time.Now()))
		wantError(t, readError(silent), os.ErrDeadlineExceeded)
	})
}

func TestHangingUpIsNoHandshakeError(t *testing.T) {
	forEach(t, "tls ws wss", func(t *testing.T, s *server) {
		raw, conn := s.socket()
		raw.Close()
		wantError(t, readError(conn), io.EOF)
	})
}

func TestPlainMQTTIsAHandshakeErrorThatQuotesNothing(t *testing.T) {
	forEach(t, "tls ws wss", func(t *testing.T, s *server) {
		raw, conn := s.socket()
		_, _ = io.WriteString(raw, "\x10\x18\x00\x04MQTT\x04\xc2\x00\x3c\x00\x01c\x00\x01u\x00\x06secret")
		err := readError(conn)
		wantError(t, err, ErrHandshake)
		if text := err.Error(); strings.Contains(text, "secret") || strings.Count(text, ErrHandshake.Error()) != 1 {
			t.Error(text)
		}
	})
}

func TestReadDeadlineOutlastsTheHandshake(t *testing.T) {
	forEach(t, "ws wss", func(t *testing.T, s *server) {
		raw, conn := s.socket()
		done := make(chan struct{})
		go func() { defer close(done); _, _ = s.handshake(raw) }()
		must(t, conn.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		wantError(t, readError(conn), os.ErrDeadlineExceeded)
		conn.Close()
		<-done
	})
}

func TestInterruptedReadLeavesWriteWorking(t *testing.T) {
	forEach(t, "tls ws wss", func(t *testing.T, s *server) {
		c, conn := s.connect()
		go func() { _ = conn.SetReadDeadline(time.Now()) }()
		for range 2000 { // gorilla panics at the thousandth failed read
			wantError(t, readError(conn), os.ErrDeadlineExceeded)
		}
		_, err := io.WriteString(conn, "last")
		must(t, err)
		must(t, conn.(interface{ CloseWrite() error }).CloseWrite())

		if got, err := c.receive(); got != "last" {
			t.Fatalf("got %q, %v", got, err)
		}
		if _, err := c.receive(); !errors.Is(err, io.EOF) && !websocket.IsCloseError(err, websocket.CloseNormalClosure) {
			t.Fatalf("got %v, want an orderly end", err)
		}
		c.Close()
		must(t, conn.SetReadDeadline(time.Time{}))
		wantError(t, readError(conn), io.EOF)
	})
}

func TestStalledWriteCanBeInterrupted(t *testing.T) {
	forEach(t, "tls ws wss", func(t *testing.T, s *server) {
		_, conn := s.connect()
		time.AfterFunc(50*time.Millisecond, func() { _ = conn.SetWriteDeadline(time.Now()) })
		var err error
		for chunk := make([]byte, 64<<10); err == nil; {
			_, err = conn.Write(chunk)
		}
		wantError(t, err, os.ErrDeadlineExceeded)
	})
}

// A stallingConn stops taking writes when told, and then heeds only Close.
type stallingConn struct {
	net.Conn
	stalled atomic.Bool
	closed  chan struct{}
	closing atomic.Bool
}

func (c *stallingConn) Write(p []byte) (int, error) {
	if c.stalled.Load() {
		<-c.closed
	}
	return c.Conn.Write(p)
}

func (c *stallingConn) Close() error {
	if !c.closing.Swap(true) {
		defer close(c.closed)
	}
	return c.Conn.Close()
}

func TestCloseDoesNotWaitForAStalledPeer(t *testing.T) {
	forEach(t, "tls ws wss", func(t *testing.T, s *server) {
		socket := &stallingConn{closed: make(chan struct{})}
		s.wrapSocket(func(nc net.Conn) net.Conn { socket.Conn = nc; return socket })

		_, conn := s.connect()
		socket.stalled.Store(true)
		conn.Close()
		<-socket.closed
	})
}
