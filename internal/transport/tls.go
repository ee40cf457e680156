package transport

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
)

// TLS serves TLS 1.2 and later on l. It calls current for each handshake.
func TLS(l net.Listener, current func() *Certs) net.Listener {
	return &listener{l, func(nc net.Conn) net.Conn {
		c := &tlsConn{records: recordConn{Conn: nc}}
		c.Conn = tls.Server(&c.records, &tls.Config{
			GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) { return c.configure(current(), hello), nil },
		})
		return c
	}}
}

type tlsConn struct {
	*tls.Conn
	records recordConn

	// These are set during the handshake, and fixed after it.
	recordSize int    // recordSize is the most plain bytes in a record of data.
	advice     string // advice says which setting this client needs, if one is missing.

	// The chain is kept because ConnectionState waits for a handshake under way.
	handshakeDone atomic.Bool
	chain         []*x509.Certificate // the client's certificates; fixed after the handshake

	// These belong to Read, which first returns what drained has read ahead.
	ahead    [1]byte
	hasAhead bool
	aheadErr error
}

// configure chooses the settings that suit a client.
func (c *tlsConn) configure(certs *Certs, hello *tls.ClientHelloInfo) *tls.Config {
	c.advice = cipherAdvice(certs.config, hello)
	c.recordSize = certs.recordSize
	// crypto/tls cannot confirm this extension, but a client that offers it has little room.
	// The offer does not split the handshake, since Mbed TLS 2 cannot join the pieces.
	if slices.Contains(hello.Extensions, maxFragmentLength) {
		c.recordSize = MinRecordSize
	}
	c.records.limit = certs.recordSize
	if certs.recordSize == MaxRecordSize || !slices.Contains(hello.SupportedVersions, tls.VersionTLS12) {
		return certs.config
	}
	// TLS 1.3 encrypts the certificates, whose record can then no longer be split.
	config := certs.config.Clone()
	config.MaxVersion = tls.VersionTLS12
	return config
}

func (c *tlsConn) Read(p []byte) (int, error) {
	if !c.handshakeDone.Load() {
		if err := c.Handshake(); err != nil {
			if c.advice != "" {
				err = fmt.Errorf("%w; %s", err, c.advice)
			}
			return 0, handshakeError("TLS", err)
		}
		c.chain = c.ConnectionState().PeerCertificates
		c.handshakeDone.Store(true)
	}
	switch {
	case c.hasAhead && len(p) > 0:
		p[0], c.hasAhead = c.ahead[0], false
		return 1, nil
	case c.aheadErr != nil:
		return 0, c.aheadErr
	}
	return c.Conn.Read(p)
}

func (c *tlsConn) Write(p []byte) (written int, err error) {
	if err := c.Handshake(); err != nil {
		return 0, err
	}
	for piece := range slices.Chunk(p, c.recordSize) {
		n, err := c.Conn.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite tells the client that nothing more will come.
func (c *tlsConn) CloseWrite() error { return sayGoodbye(c, c.Conn.CloseWrite) }

func (c *tlsConn) Close() error { return sayGoodbye(c, c.Conn.Close) }
