package transport

import (
	"crypto/tls"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/internal/testcert"
)

func TestLoadErrorsNameTheFile(t *testing.T) {
	ca := testcert.NewCA(t)
	a, b, missing := ca.Server(), ca.Server(), filepath.Join(t.TempDir(), "missing.pem")
	for _, c := range []struct{ cert, key, ca, bad string }{
		{missing, a.KeyFile, "", missing},
		{a.CertFile, missing, "", missing},
		{a.CertFile, b.KeyFile, "", b.KeyFile},
		{a.CertFile, a.KeyFile, missing, missing},
		{a.CertFile, a.KeyFile, b.KeyFile, b.KeyFile},
	} {
		if _, err := LoadCerts(TLSConfig{CertFile: c.cert, KeyFile: c.key, ClientCAFile: c.ca}); err == nil || !strings.Contains(err.Error(), c.bad) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestUserIsTheCommonNameWhileItsCAIsTrusted(t *testing.T) {
	forEach(t, "tls wss", func(t *testing.T, s *server) {
		_, anonymous := s.connect()
		if user, err := s.certs.Load().User(anonymous); user != "" || err != nil {
			t.Errorf("without a client CA: got %q, %v", user, err)
		}

		certs := s.reload(s.ca.File)
		s.client = s.ca.ClientConfig(s.ca.Client("pump-1"))
		_, conn := s.connect()
		if user, err := certs.User(conn); user != "pump-1" {
			t.Errorf("got %q, %v", user, err)
		}
		if _, err := certs.User(anonymous); err == nil {
			t.Error("a connection without a certificate has a user")
		}
		s.client = s.ca.ClientConfig(s.ca.Client(""))
		if _, nameless := s.connect(); !refuses(certs, nameless) {
			t.Error("an empty common name is a user")
		}

		if refuses(s.reload(s.ca.File), conn) {
			t.Error("refused after a reload with the same CA")
		}
		if !refuses(s.reload(testcert.NewCA(t).File), conn) {
			t.Error("accepted after its CA was dropped")
		}
	})
}

func refuses(certs *Certs, conn net.Conn) bool {
	_, err := certs.User(conn)
	return err != nil
}

func TestUserDoesNotWaitForAHandshake(t *testing.T) {
	s := listen(t, "tls")
	certs := s.reload(s.ca.File)
	raw, conn := s.socket()
	done := make(chan error)
	go func() { done <- readError(conn) }()
	s.client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if !refuses(certs, conn) {
			t.Error("has a user in mid-handshake")
		}
		return new(tls.Certificate), nil
	}
	_ = tls.Client(raw, s.client).Handshake()
	wantError(t, <-done, ErrHandshake)
}

func TestUnfitClientsAreRefused(t *testing.T) {
	forEach(t, "tls wss", func(t *testing.T, s *server) {
		s.reload(s.ca.File)
		old := s.ca.ClientConfig(s.ca.Client("pump-1"))
		old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
		for _, s.client = range []*tls.Config{
			s.ca.ClientConfig(),
			s.ca.ClientConfig(testcert.NewCA(t).Client("pump-1")),
			old,
		} {
			_, _, err := s.try()
			wantError(t, err, ErrHandshake)
		}
	})
}

func TestSessionResumesOnlyUnderItsCerts(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		s := listen(t, "tls")
		s.reload(s.ca.File)
		s.client = s.ca.ClientConfig(s.ca.Client("pump-1"))
		s.client.MaxVersion, s.client.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
		resumes := func() bool {
			c, conn := s.connect()
			_, _ = io.WriteString(conn, "x")
			_, err := c.receive() // the session ticket arrives with it
			must(t, err)
			_, err = s.certs.Load().User(conn)
			must(t, err)
			return c.Conn.(*tls.Conn).ConnectionState().DidResume
		}
		if resumes() || !resumes() {
			t.Error("only the second connection should resume")
		}
		s.reload(s.ca.File)
		if resumes() {
			t.Error("resumed after a reload")
		}
		s.reload(testcert.NewCA(t).File)
		_, _, err := s.try()
		wantError(t, err, ErrHandshake)
	}
}
