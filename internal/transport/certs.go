package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
)

// Certs is a listener's certificate and the authorities that it accepts client
// certificates from. It does not change once loaded.
type Certs struct {
	config *tls.Config
}

// LoadCerts reads PEM files. With a clientCAFile, every client has to present
// a certificate from one of the authorities in it.
func LoadCerts(certFile, keyFile, clientCAFile string) (*Certs, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("load certificate %s with key %s: %w", certFile, keyFile, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	// Seal session tickets with this config's keys instead of the listener's,
	// so that they are void after a reload.
	config.WrapSession, config.UnwrapSession = config.EncryptTicket, config.DecryptTicket

	if clientCAFile != "" {
		pem, err := os.ReadFile(clientCAFile)
		if err != nil {
			return nil, fmt.Errorf("load client CA: %w", err)
		}
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("load client CA: %s holds no PEM certificate", clientCAFile)
		}
	}
	return &Certs{config}, nil
}

// User returns the common name of the client's certificate, or "" if c has no
// client CA. It verifies the certificate afresh, so it tells whether a
// connection made under earlier Certs is still welcome. It never waits for
// conn: until the handshake is over there is no certificate.
func (c *Certs) User(conn net.Conn) (string, error) {
	if c.config.ClientCAs == nil {
		return "", nil
	}
	chain := peerChain(conn)
	if len(chain) == 0 {
		return "", errors.New("no client certificate")
	}
	opts := x509.VerifyOptions{
		Roots:         c.config.ClientCAs,
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, cert := range chain[1:] {
		opts.Intermediates.AddCert(cert)
	}
	subject := chain[0].Subject
	if _, err := chain[0].Verify(opts); err != nil {
		return "", fmt.Errorf("verify client certificate %q: %w", subject, err)
	}
	if subject.CommonName == "" {
		return "", fmt.Errorf("client certificate %q has no common name to serve as the user", subject)
	}
	return subject.CommonName, nil
}

func peerChain(conn net.Conn) []*x509.Certificate {
	switch c := conn.(type) {
	case *tlsConn:
		if c.handshakeDone.Load() {
			return c.chain
		}
	case interface{ NetConn() net.Conn }:
		return peerChain(c.NetConn())
	}
	return nil
}
