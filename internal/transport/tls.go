package transport

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync/atomic"
)

// TLS serves TLS 1.2 and later on l. It calls current for each handshake.
func TLS(l net.Listener, current func() *Certs) net.Listener {
	config := &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current().config, nil },
	}
	return &listener{l, func(nc net.Conn) net.Conn { return &tlsConn{Conn: tls.Server(nc, config)} }}
}

type tlsConn struct {
	*tls.Conn

	// The chain is kept because ConnectionState waits for a handshake under way.
	handshakeDone atomic.Bool
	chain         []*x509.Certificate // the client's certificates; fixed after the handshake
}

func (c *tlsConn) Read(p []byte) (int, error) {
	if !c.handshakeDone.Load() {
		if err := c.Handshake(); err != nil {
			return 0, handshakeError("TLS", err)
		}
		c.chain = c.ConnectionState().PeerCertificates
		c.handshakeDone.Store(true)
	}
	return c.Conn.Read(p)
}

// CloseWrite tells the client that nothing more will come.
func (c *tlsConn) CloseWrite() error { return sayGoodbye(c, c.Conn.CloseWrite) }

func (c *tlsConn) Close() error { return sayGoodbye(c, c.Conn.Close) }
