package mqtttest

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// SocketBuffer is how many unread bytes each direction of an in-memory
	// connection holds. Past it, Write waits.
	SocketBuffer = 256 << 10

	// backlog is how many connections may wait for Accept. Past it, Dial waits.
	backlog = 1024
)

// A Listener is a [net.Listener] whose connections exist only in memory, so that
// a server and its clients can run inside a testing/synctest bubble. It must be
// made inside that bubble. Set [Options.Dial] to its Dial to connect to it.
//
// Unlike those of [net.Pipe], its connections behave as TCP sockets do: a write
// returns once it is buffered, what was written before a Close can still be
// read, and CloseWrite ends one direction.
type Listener struct {
	waiting chan *memConn
	closed  chan struct{}
	closing sync.Once
	dialed  atomic.Uint32
}

// NewListener returns a listener that is ready for Dial.
func NewListener() *Listener {
	return &Listener{waiting: make(chan *memConn, backlog), closed: make(chan struct{})}
}

// Addr returns a loopback address that no real socket can have: its port is 0.
func (l *Listener) Addr() net.Addr { return loopback(0) }

func loopback(port uint16) net.Addr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)}
}

// Dial connects to the listener. It ignores the address.
func (l *Listener) Dial(string) (net.Conn, error) {
	up, down, address := new(stream), new(stream), loopback(uint16(l.dialed.Add(1)))
	select {
	case l.waiting <- &memConn{in: up, out: down, local: l.Addr(), remote: address}:
	case <-l.closed:
	}
	select {
	case <-l.closed:
		l.closeWaiting()
		return nil, net.ErrClosed
	default:
		return &memConn{in: down, out: up, local: address, remote: l.Addr()}, nil
	}
}

// Accept returns the server's end of the oldest connection.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.waiting:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close also closes the connections that have not been accepted. A second call
// returns [net.ErrClosed].
func (l *Listener) Close() error {
	err := net.ErrClosed
	l.closing.Do(func() {
		close(l.closed)
		l.closeWaiting()
		err = nil
	})
	return err
}

func (l *Listener) closeWaiting() {
	for {
		select {
		case c := <-l.waiting:
			_ = c.Close()
		default:
			return
		}
	}
}

// A memConn is one end of an in-memory connection.
type memConn struct {
	in, out       *stream
	local, remote net.Addr
}

func (c *memConn) Read(p []byte) (int, error)  { return c.in.read(p) }
func (c *memConn) Write(p []byte) (int, error) { return c.out.write(p) }
func (c *memConn) LocalAddr() net.Addr         { return c.local }
func (c *memConn) RemoteAddr() net.Addr        { return c.remote }

func (c *memConn) Close() error {
	c.in.update(func() { c.in.readerClosed = true })
	return c.CloseWrite()
}

func (c *memConn) CloseWrite() error {
	c.out.update(func() { c.out.writerClosed = true })
	return nil
}

func (c *memConn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *memConn) SetReadDeadline(t time.Time) error {
	c.in.update(func() { c.in.readDeadline = t })
	return nil
}

func (c *memConn) SetWriteDeadline(t time.Time) error {
	c.out.update(func() { c.out.writeDeadline = t })
	return nil
}

// A stream is one direction of an in-memory connection.
type stream struct {
	monitor
	unread                      bytes.Buffer // at most SocketBuffer
	readerClosed, writerClosed  bool
	readDeadline, writeDeadline time.Time
}

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.readerClosed:
			return 0, net.ErrClosed
		case passed(s.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case s.unread.Len() > 0:
			s.wakeLocked()
			return s.unread.Read(p)
		case s.writerClosed:
			return 0, io.EOF
		}
		s.waitLocked(s.readDeadline)
	}
}

func (s *stream) write(p []byte) (written int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.writerClosed:
			return written, net.ErrClosed
		case s.readerClosed:
			return written, io.ErrClosedPipe
		case passed(s.writeDeadline):
			return written, os.ErrDeadlineExceeded
		}
		if n := min(len(p)-written, SocketBuffer-s.unread.Len()); n > 0 {
			s.unread.Write(p[written : written+n])
			written += n
			s.wakeLocked()
		}
		if written == len(p) {
			return written, nil
		}
		s.waitLocked(s.writeDeadline)
	}
}
