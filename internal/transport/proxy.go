package transport

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/pires/go-proxyproto"
)

const (
	// maxProxyLine is the length of the longest header of version 1.
	maxProxyLine = 107

	// maxProxyHeader is the length of the longest header of version 2 that the protocol can express.
	maxProxyHeader = 16 + 65535
)

var errNoProxyHeader = errors.New("no header came from an address in the listener's proxy_protocol; " +
	"have the proxy send one (haproxy: send-proxy-v2), or take its address out")

// Proxied expects a PROXY protocol header, of version 1 or 2, from each peer in the networks
// that proxies returns when the peer connects. Any other peer is served as it is, and
// cannot claim another address. TLS and WebSocket go on top of the result.
func Proxied(l net.Listener, proxies func() []netip.Prefix) net.Listener {
	return &listener{l, func(nc net.Conn) net.Conn {
		tcp, ok := nc.(*net.TCPConn)
		if !ok {
			return nc
		}
		from, _ := tcp.RemoteAddr().(*net.TCPAddr)
		peer := from.AddrPort().Addr().Unmap().WithZone("")
		if !slices.ContainsFunc(proxies(), func(p netip.Prefix) bool { return p.Contains(peer) }) {
			return nc
		}
		return &proxyConn{Conn: tcp, tcp: tcp}
	}}
}

// A proxyConn reads the header in its first Read. The library's own connection would
// also wait for it in RemoteAddr and Write, and would replace the caller's deadline.
type proxyConn struct {
	net.Conn
	tcp *net.TCPConn // tcp is Conn, which hides the methods that could read past the header.

	// client is nil until the header is read, and stays so if the header names no client.
	client atomic.Pointer[net.TCPAddr]

	// These belong to Read.
	headerRead bool
	headerErr  error
	unread     []byte // unread holds what arrived together with the header.
}

// NetConn returns the TCP connection beneath.
func (c *proxyConn) NetConn() net.Conn { return c.Conn }

// RemoteAddr returns the client's address, or the proxy's while that is not known.
func (c *proxyConn) RemoteAddr() net.Addr {
	if client := c.client.Load(); client != nil {
		return client
	}
	return c.Conn.RemoteAddr()
}

func (c *proxyConn) CloseWrite() error { return c.tcp.CloseWrite() }

func (c *proxyConn) Read(p []byte) (int, error) {
	if !c.headerRead {
		c.headerRead, c.headerErr = true, handshakeError("PROXY protocol", c.readHeader())
	}
	switch {
	case c.headerErr != nil:
		return 0, c.headerErr
	case len(c.unread) == 0:
		c.unread = nil
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *proxyConn) readHeader() error {
	src := &requestReader{r: c.Conn, left: maxProxyHeader}
	br := bufio.NewReaderSize(src, readBuffer)
	awaitProxyLine(br)
	header, err := proxyproto.Read(br)
	switch {
	case src.err != nil:
		return src.err
	case errors.Is(err, proxyproto.ErrNoProxyProtocol):
		return errNoProxyHeader
	case err != nil:
		return fmt.Errorf("bad header: %w", err)
	}
	// A LOCAL header starts a connection of the proxy's own, such as a health check.
	if client, _, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		c.client.Store(client)
	}
	c.unread, _ = br.Peek(br.Buffered())
	return nil
}

// awaitProxyLine buffers the whole of a header of version 1, which the library
// refuses if it arrives in pieces.
func awaitProxyLine(br *bufio.Reader) {
	for n := 1; n <= maxProxyLine; n++ {
		line, err := br.Peek(n)
		if err != nil || line[n-1] == '\n' || !bytes.HasPrefix(proxyproto.SIGV1, line[:min(n, len(proxyproto.SIGV1))]) {
			return
		}
	}
}
