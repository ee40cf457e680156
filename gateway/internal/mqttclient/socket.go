package mqttclient

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"example.com/rollcall/internal/wakeup"
)

// A socket is a connection whose writes never block, and are sent many at a time.
// Left alone, the libraries would send a TCP segment for each packet or field.
type socket struct {
	net.Conn
	sync.Mutex // paho.golang holds this lock around the writes of one packet.

	ctx    context.Context // ctx ends with the connection.
	in     *bufio.Reader
	limit  int
	peer   string
	filled wakeup.Signal
	read   atomic.Uint64 // read counts the bytes that have come.

	mu     sync.Mutex
	unsent []byte // Writes fail once unsent exceeds limit.
}

func newSocket(ctx context.Context, conn net.Conn, limit int, peer string) *socket {
	return &socket{Conn: conn, ctx: ctx, in: bufio.NewReader(conn), limit: limit, peer: peer, filled: wakeup.New()}
}

// Read fails with ErrClosed once ctx has ended. The MQTT 3.1.1 library passes over
// [net.ErrClosed], and would keep its goroutines until a ping had timed out.
func (s *socket) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	s.read.Add(uint64(n))
	if err != nil && s.ctx.Err() != nil {
		return n, ErrClosed
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unsent) > s.limit {
		return 0, errors.Join(fmt.Errorf("the %s has stopped reading", s.peer), s.Close())
	}
	s.unsent = append(s.unsent, p...)
	s.filled.Notify()
	return len(p), nil
}

// SetWriteDeadline does nothing. A deadline would apply to the writes of run, which a slow
// link may hold up.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

// run sends what is written until that fails or ctx ends.
func (s *socket) run() {
	for {
		select {
		case <-s.filled:
		case <-s.ctx.Done():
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
			return // Reading fails too, once the broker's last packets have been read.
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

// ping sends PINGREQ, which is the same in both protocols. Neither library minds an answer that it has not asked for.
func (s *socket) ping() {
	s.Lock()
	defer s.Unlock()
	_, _ = s.Write([]byte{0xc0, 0})
}

// Close discards what the kernel has yet to send, which could otherwise arrive
// after the next connection's newer messages.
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
