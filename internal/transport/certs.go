package transport

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"example.com/rollcall/internal/pemfile"
)

// TLSConfig is a listener's settings for TLS.
type TLSConfig struct {
	// These name PEM files. With a ClientCAFile, every client has to present a
	// certificate from one of the authorities in it.
	CertFile, KeyFile, ClientCAFile string

	// MaxRecordSize is the most plain bytes in a record, from [MinRecordSize] to
	// [MaxRecordSize]. Zero means the latter.
	MaxRecordSize int

	// LegacyCiphers also allows RSA key exchange.
	LegacyCiphers bool
}

// Certs is a [TLSConfig] with the content of its files: a listener's certificate and the
// authorities that it accepts client certificates from. It does not change once loaded.
type Certs struct {
	config     *tls.Config
	recordSize int
}

// LoadCerts reads the files that cfg names.
func LoadCerts(cfg TLSConfig) (*Certs, error) {
	pair, err := pemfile.KeyPair(cfg.CertFile, cfg.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("load certificate: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	// Seal session tickets with this config's keys instead of the listener's,
	// so that they are void after a reload.
	config.WrapSession, config.UnwrapSession = config.EncryptTicket, config.DecryptTicket

	if cfg.LegacyCiphers {
		config.CipherSuites = append(modernSuites(), legacySuites()...)
	}
	if cfg.ClientCAFile != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs, err = pemfile.Authorities(cfg.ClientCAFile)
		if err != nil {
			return nil, fmt.Errorf("load client CA: %w", err)
		}
	}
	return &Certs{config, cmp.Or(cfg.MaxRecordSize, MaxRecordSize)}, nil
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
