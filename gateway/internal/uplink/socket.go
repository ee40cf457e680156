package uplink

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"example.com/rollcall/internal/wakeup"
)

var errUnread = errors.New("the centre has stopped reading")

// A socket is a connection whose writes never block, and are sent many at a time.
// Left alone, the libraries would send a TCP segment for each packet or field.
type socket struct {
	net.Conn
	sync.Mutex // paho.golang holds this lock around the writes of one packet.

	in     *bufio.Reader
	limit  int
	filled wakeup.Signal

	mu     sync.Mutex
	unsent []byte // Writes fail once unsent exceeds limit.
}

func newSocket(conn net.Conn, limit int) *socket {
	return &socket{Conn: conn, in: bufio.NewReader(conn), limit: limit, filled: wakeup.New()}
}

func (s *socket) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unsent) > s.limit {
		return 0, errors.Join(errUnread, s.Close())
	}
	s.unsent = append(s.unsent, p...)
	s.filled.Notify()
	return len(p), nil
}

// SetWriteDeadline does nothing. A deadline would apply to the writes of run, which a slow
// link may hold up.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

// run sends what is written until that fails or ctx ends.
func (s *socket) run(ctx context.Context) {
	for {
		select {
		case <-s.filled:
		case <-ctx.Done():
			return
		}
		s.Lock() // This waits for the rest of a packet.
		s.mu.Lock()
		b := s.unsent
		s.unsent = nil
		s.mu.Unlock()
		s.Unlock()
		if len(b) == 0 {
			continue
		}
		if _, err := s.Conn.Write(b); err != nil {
			return // Reading fails too, once the centre's last packets have been read.
		}
	}
}

// disconnect sends DISCONNECT, which is the same in both protocols. The libraries
// would close the socket straight after, which can lose it and set off the will.
func (s *socket) disconnect() {
	s.Lock()
	defer s.Unlock()
	_, _ = s.Write([]byte{0xe0, 0})
}

// Close discards what the kernel has yet to send, which could otherwise arrive
// after the next connection's newer records.
func (s *socket) Close() error {
	for conn := s.Conn; ; {
		switch c := conn.(type) {
		case interface{ NetConn() net.Conn }:
			conn = c.NetConn()
			continue
		case *net.TCPConn:
			_ = c.SetLinger(0)
		}
		return conn.Close()
	}
}
