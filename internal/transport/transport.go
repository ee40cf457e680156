// Package transport turns a TCP listener into one for the PROXY protocol, TLS and
// WebSocket, or any of them.
//
// # Guarantees
//
//   - Accept does no I/O. Handshakes happen in a connection's first Read, under
//     the caller's deadlines. RemoteAddr never waits for one.
//   - A timeout is [os.ErrDeadlineExceeded], and an interrupted Read leaves
//     Write working.
//   - Close does not wait for a peer that has stopped reading.
//   - A TLS session is resumed only under the [Certs] that began it.
//   - No TLS record is larger than [TLSConfig] allows, but for those of the handshake
//     with a client that lacks TLS 1.2.
//   - Only a proxy that is named can give a connection another address.
//   - A WebSocket frame is streamed, whatever its size.
//   - A connection that is [Drained] hides nothing that could be read.
//
// A connection takes one Read and one Write at a time; its other methods may
// be called at any time. NetConn returns the connection beneath it.
package transport

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

var (
	// ErrHandshake is wrapped by the error of a Read whose PROXY header, TLS or WebSocket
	// handshake failed, unless the peer just hung up or ran out of time.
	ErrHandshake = errors.New("handshake failed")

	// ErrOrigin is wrapped, beside [ErrHandshake], when a WebSocket is refused
	// for its Origin header.
	ErrOrigin = errors.New("origin not allowed")
)

// goodbyeTimeout is how long a closing message may wait for room in the socket.
const goodbyeTimeout = 50 * time.Millisecond

// A listener wraps each connection that it accepts.
type listener struct {
	net.Listener
	wrap func(net.Conn) net.Conn
}

func (l *listener) Accept() (net.Conn, error) {
	nc, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.wrap(nc), nil
}

// handshakeError marks err as [ErrHandshake] if it is worth telling an operator.
func handshakeError(protocol string, err error) error {
	for _, plain := range []error{nil, io.EOF, syscall.ECONNRESET, os.ErrDeadlineExceeded, net.ErrClosed, ErrHandshake} {
		if errors.Is(err, plain) {
			return err
		}
	}
	return fmt.Errorf("%s %w: %w", protocol, ErrHandshake, err)
}

// sayGoodbye runs say, and closes the socket under nc if that stalls. A
// deadline would not do, since crypto/tls replaces it with one of 5 seconds.
func sayGoodbye(nc net.Conn, say func() error) error {
	if c, ok := nc.(*tlsConn); ok {
		nc = c.NetConn()
	}
	defer time.AfterFunc(goodbyeTimeout, func() { _ = nc.Close() }).Stop()
	return say()
}
