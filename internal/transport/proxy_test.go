package transport

import (
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

const (
	proxyLine      = "PROXY TCP4 192.0.2.7 192.0.2.1 4711 1883\r\n"
	proxySignature = "\r\n\r\n\x00\r\nQUIT\n"
	proxyAddresses = "\xc0\x00\x02\x07\xc0\x00\x02\x01\x12\x67\x07\x5b" // These are the same as in proxyLine.
	proxiedClient  = "192.0.2.7:4711"
)

func (s *server) trust(network string) { s.proxies = []netip.Prefix{netip.MustParsePrefix(network)} }

func TestProxyHeaderGivesTheAddress(t *testing.T) {
	forEach(t, "tcp tls ws wss", func(t *testing.T, s *server) {
		s.trust("127.0.0.0/8")
		longOption := "\x04\x03\xe8" + strings.Repeat("\x00", 1000)
		for header, want := range map[string]string{
			proxyLine: proxiedClient,
			"PROXY TCP6 2001:db8::7 2001:db8::1 4711 1883\r\n":                "[2001:db8::7]:4711",
			proxySignature + "\x21\x11\x00\x0c" + proxyAddresses:              proxiedClient,
			proxySignature + "\x21\x11\x03\xf7" + proxyAddresses + longOption: proxiedClient,

			// A proxy's own connections keep its address.
			"PROXY UNKNOWN\r\n":                                  "127.0.0.1:",
			proxySignature + "\x20\x00\x00\x00":                  "127.0.0.1:",
			proxySignature + "\x20\x11\x00\x0c" + proxyAddresses: "127.0.0.1:",
		} {
			s.header = header
			_, conn := s.connect()
			if got := conn.RemoteAddr().String(); !strings.HasPrefix(got, want) {
				t.Errorf("%.40q: got %s, want %s", header, got, want)
			}
			for under, ok := conn.(netConner); ok; under, ok = conn.(netConner) {
				conn = under.NetConn()
			}
			if _, ok := conn.(*net.TCPConn); !ok {
				t.Errorf("NetConn leads to a %T", conn)
			}
		}
	})
}

type netConner interface{ NetConn() net.Conn }

// A tricklingConn delivers one byte for each Read.
type tricklingConn struct{ net.Conn }

func (c tricklingConn) Read(p []byte) (int, error) { return iotest.OneByteReader(c.Conn).Read(p) }

func TestProxyHeaderMayComeInPiecesOrWithTheData(t *testing.T) {
	s := listen(t, "tcp")
	s.trust("127.0.0.1/32")
	data := strings.Repeat("0123456789", 200)
	for _, header := range []string{proxyLine, proxySignature + "\x21\x11\x00\x0c" + proxyAddresses} {
		for _, inPieces := range []bool{false, true} {
			raw, conn := s.socket()
			if inPieces {
				conn.(*proxyConn).Conn = tricklingConn{conn.(*proxyConn).Conn}
			}
			_, _ = io.WriteString(raw, header+data)
			raw.Close()
			if got, err := io.ReadAll(conn); string(got) != data || conn.RemoteAddr().String() != proxiedClient {
				t.Errorf("%q: got %d bytes from %v, %v", header, len(got), conn.RemoteAddr(), err)
			}
		}
	}
}

func TestSlowProxyHeaderHoldsUpNobody(t *testing.T) {
	forEach(t, "tcp tls ws wss", func(t *testing.T, s *server) {
		s.trust("127.0.0.1/32")
		raw, slow := s.socket()
		_, _ = io.WriteString(raw, proxyLine[:20])
		read := make(chan error)
		go func() { read <- readError(slow) }()

		s.header = proxyLine
		s.connect()
		if got, want := slow.RemoteAddr().String(), raw.LocalAddr().String(); got != want {
			t.Errorf("got %s, want the proxy's own %s", got, want)
		}
		must(t, slow.SetReadDeadline(time.Now()))
		wantError(t, <-read, os.ErrDeadlineExceeded)
	})
}

func TestProxyMustSendAGoodHeader(t *testing.T) {
	forEach(t, "tcp tls ws wss", func(t *testing.T, s *server) {
		s.trust("127.0.0.1/32")
		for sent, want := range map[string]string{
			"\x10\x18\x00\x04MQTT":              "proxy_protocol",
			"PROXY TCP4 secret\r\n":             "bad header",
			"PROXY " + strings.Repeat("x", 200): "bad header",
			proxySignature + "\x21\x11\xff\xff": "bad header",
		} {
			raw, conn := s.socket()
			_, _ = io.WriteString(raw, sent)
			err := readError(conn)
			wantError(t, err, ErrHandshake)
			if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%.30q: got %v, want %q", sent, err, want)
			}
		}
	})
}

func TestHealthCheckIsNoHandshakeError(t *testing.T) {
	forEach(t, "tcp tls ws wss", func(t *testing.T, s *server) {
		s.trust("127.0.0.1/32")
		for _, sent := range []string{"", "PROXY UNKNOWN\r\n"} {
			raw, conn := s.socket()
			_, _ = io.WriteString(raw, sent)
			must(t, raw.(*net.TCPConn).SetLinger(0)) // haproxy ends its checks with a reset.
			raw.Close()
			if err := readError(conn); err == nil || strings.Contains(err.Error(), ErrHandshake.Error()) {
				t.Errorf("%q: got %v", sent, err)
			}
		}
	})
}

func TestOnlyAProxyIsBelieved(t *testing.T) {
	s := listen(t, "tcp")
	s.trust("10.0.0.0/8")
	raw, conn := s.socket()
	_, _ = io.WriteString(raw, proxyLine)
	raw.Close()
	if got, err := io.ReadAll(conn); string(got) != proxyLine || conn.RemoteAddr().String() != raw.LocalAddr().String() {
		t.Errorf("got %q from %v, %v", got, conn.RemoteAddr(), err)
	}
}
