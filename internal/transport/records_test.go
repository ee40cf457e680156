package transport

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// gcmOverhead is what AES-GCM adds to a record of TLS 1.2. No suite in these tests adds more.
const gcmOverhead = 8 + 16

// A tappedConn keeps what is written to the wire.
type tappedConn struct {
	net.Conn
	written bytes.Buffer
}

func (c *tappedConn) Write(p []byte) (int, error) {
	c.written.Write(p)
	return c.Conn.Write(p)
}

// largestRecords returns the length of the largest handshake record, and of the largest other one.
func (c *tappedConn) largestRecords() (handshake, other int) {
	for wire := c.written.Bytes(); len(wire) > 0; {
		size := int(binary.BigEndian.Uint16(wire[3:]))
		if wire[0] == handshakeRecord {
			handshake = max(handshake, size)
		} else {
			other = max(other, size)
		}
		wire = wire[recordHeaderSize+size:]
	}
	return handshake, other
}

// listenWithLongChain returns a server whose certificates take between 2 and 4 KiB.
func listenWithLongChain(t *testing.T, kind string, maxRecordSize int) (*server, *tappedConn) {
	s, tap := listen(t, kind), new(tappedConn)
	leaf, err := os.ReadFile(s.pair.CertFile)
	must(t, err)
	root, err := os.ReadFile(s.ca.File)
	must(t, err)
	must(t, os.WriteFile(s.pair.CertFile, append(leaf, bytes.Repeat(root, 6)...), 0o600))
	s.settings.MaxRecordSize = maxRecordSize
	s.reload("")
	s.wrapSocket(func(nc net.Conn) net.Conn { tap.Conn = nc; return tap })
	return s, tap
}

func TestNoRecordIsOverTheLimit(t *testing.T) {
	for _, kind := range []string{"tls", "wss"} {
		s, tap := listenWithLongChain(t, kind, 1024)
		c, conn := s.connect()
		sent := strings.Repeat("0123456789", 2000)
		_, err := io.WriteString(conn, sent)
		must(t, err)
		got := ""
		for len(got) < len(sent) {
			more, err := c.receive()
			must(t, err)
			got += more
		}
		if handshake, data := tap.largestRecords(); got != sent || handshake != 1024 || data <= 1024 || data > 1024+gcmOverhead {
			t.Errorf("%s: records of up to %d and %d bytes; the data is whole: %v", kind, handshake, data, got == sent)
		}
	}
}

func TestOpenSSLGetsRecordsThatFit(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil || testing.Short() {
		t.Skip("this needs openssl, and is not short")
	}
	for _, tt := range []struct {
		name                      string
		setting                   int
		flags                     string
		leastHandshake, handshake int
		data                      int
	}{
		{"no limit", 0, "-tls1_2", 2048, 4096, MaxRecordSize},
		{"setting", 1024, "", 1024, 1024, 1024},
		{"offer", 0, "-tls1_2 -maxfraglen 512", 2049, 4096, 512},
		{"larger offer", 0, "-tls1_2 -maxfraglen 2048", 2049, 4096, 512},
		{"offer with room for the chain", 0, "-tls1_2 -maxfraglen 4096", 2049, 4096, 512},
		{"offer under the setting", 1024, "-maxfraglen 512", 1024, 1024, 512},
		{"offer over the setting", 1024, "-maxfraglen 4096", 1024, 1024, 512},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			s, tap := listenWithLongChain(t, "tls", tt.setting)
			args := []string{"s_client", "-quiet", "-verify_return_error", "-CAfile", s.ca.File, "-connect", s.Addr().String()}
			client := exec.CommandContext(t.Context(), "openssl", append(args, strings.Fields(tt.flags)...)...)
			var got, diagnostics strings.Builder
			client.Stdin, client.Stdout, client.Stderr = strings.NewReader("x"), &got, &diagnostics
			must(t, client.Start())
			conn, err := s.Accept()
			must(t, err)
			defer conn.Close()
			must(t, readError(conn))
			sent := strings.Repeat("0123456789", 15_000)
			_, err = io.WriteString(conn, sent)
			must(t, err)
			must(t, conn.(*tlsConn).Conn.CloseWrite())
			if err := client.Wait(); err != nil || got.String() != sent {
				t.Fatalf("openssl got %d bytes, %v\n%s", got.Len(), err, &diagnostics)
			}
			handshake, data := tap.largestRecords()
			if handshake < tt.leastHandshake || handshake > tt.handshake || data <= tt.data || data > tt.data+gcmOverhead {
				t.Errorf("the largest records were %d bytes of handshake and %d of data", handshake, data)
			}
		})
	}
}

func TestTLS13IsKeptWithoutALimitAndForWhoHasNoOther(t *testing.T) {
	for limit, least := range map[int]uint16{0: tls.VersionTLS12, 1024: tls.VersionTLS13} {
		s, _ := listenWithLongChain(t, "tls", limit)
		s.client.MinVersion = least
		if c, _ := s.connect(); c.Conn.(*tls.Conn).ConnectionState().Version != tls.VersionTLS13 {
			t.Errorf("with a limit of %d the client did not get TLS 1.3", limit)
		}
	}
}

func TestAnOfferOfSmallRecordsKeepsTLS13(t *testing.T) {
	hello := &tls.ClientHelloInfo{Extensions: []uint16{maxFragmentLength}, SupportedVersions: []uint16{tls.VersionTLS13, tls.VersionTLS12}}
	certs := &Certs{config: new(tls.Config), recordSize: MaxRecordSize}
	if config := new(tlsConn).configure(certs, hello); config.MaxVersion != 0 {
		t.Errorf("the version is capped at %s", tls.VersionName(config.MaxVersion))
	}
}

func TestRSAKeyExchangeNeedsLegacyCiphersAndAnRSAKey(t *testing.T) {
	s := listen(t, "tls")
	s.client.MaxVersion, s.client.CipherSuites = tls.VersionTLS12, legacySuites()
	wantAdvice := func(advice string) {
		t.Helper()
		s.reload("")
		_, _, err := s.try()
		wantError(t, err, ErrHandshake)
		if !strings.HasSuffix(err.Error(), advice) {
			t.Errorf("got %v, want it to end in %q", err, advice)
		}
	}
	wantAdvice("a certificate with an RSA key")
	s.pair = s.ca.RSAServer()
	wantAdvice("legacy_ciphers = true")

	s.settings.LegacyCiphers = true
	s.reload("")
	for _, suite := range legacySuites() {
		s.client.CipherSuites = []uint16{suite}
		s.connect()
	}
	const better = tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA
	s.client.CipherSuites = append(legacySuites(), better)
	if c, _ := s.connect(); c.Conn.(*tls.Conn).ConnectionState().CipherSuite != better {
		t.Error("a client that has forward secrecy did not get it")
	}
}
