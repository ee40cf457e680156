package broker

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// writeChunk is how much is written under one deadline.
	writeChunk = 64 << 10

	// maxUnwritten is how much may be queued behind a write before the client's own
	// packets are no longer read. It is also the largest buffer that is reused.
	maxUnwritten = 2 * writeChunk

	// linger is how long a socket that is being closed gets for its last bytes.
	linger = 250 * time.Millisecond
)

var (
	errInterrupted  = errors.New("connection is being closed")
	errWriteTimeout = errors.New("client read nothing for write_timeout")

	// writeBuffers is shared, so that an idle connection holds no buffer for writing.
	writeBuffers = sync.Pool{New: func() any { return new([]byte) }}
)

// A socket gathers writes, so that a burst of acknowledgements or messages
// takes one system call, and puts a deadline on every read and write.
type socket struct {
	nc           net.Conn
	writeTimeout time.Duration

	mu          sync.Mutex
	flushed     sync.Cond // flushed signals that flushing has become false.
	queued      *[]byte   // queued is nil if nothing waits to be written.
	beforeWrite func()    // beforeWrite, if not nil, has to return before queued is written.
	flushing    bool      // flushing is set during a flush, which also writes what is queued meanwhile.
	writeErr    error     // writeErr is from the first write that failed. Later bytes are discarded.
	interrupted bool      // interrupted is set once the deadlines may no longer be extended.
}

func (s *socket) init(nc net.Conn, writeTimeout time.Duration) {
	s.nc, s.writeTimeout, s.flushed.L = nc, writeTimeout, &s.mu
}

func (s *socket) remoteAddr() net.Addr { return s.nc.RemoteAddr() }

// queue adds whole packets to the next flush.
func (s *socket) queue(p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queueLocked(p)
}

// queueAfter is like queue, but p is not written until a call of wait has returned.
// The flush makes that call, with no lock held. If one flush finds several such
// functions, it calls only the last.
func (s *socket) queueAfter(wait func(), p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beforeWrite = wait
	s.queueLocked(p)
}

func (s *socket) queueLocked(p []byte) {
	if s.queued == nil {
		s.queued = writeBuffers.Get().(*[]byte)
	}
	*s.queued = append(*s.queued, p...)
}

// flush writes what is queued. If another flush is under way and less than
// maxUnwritten is queued, it leaves the work to that one, unless wait is set.
func (s *socket) flush(wait bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.flushing {
		if !wait && (s.queued == nil || len(*s.queued) < maxUnwritten) {
			return nil
		}
		s.flushed.Wait()
	}
	s.flushing = true
	defer func() {
		s.flushing = false
		s.flushed.Broadcast()
	}()
	for s.queued != nil {
		buf, beforeWrite := s.queued, s.beforeWrite
		s.queued, s.beforeWrite = nil, nil
		if beforeWrite != nil {
			s.withoutLock(beforeWrite)
		}
		for chunk := range slices.Chunk(*buf, writeChunk) {
			s.writeLocked(chunk)
		}
		if cap(*buf) <= maxUnwritten {
			*buf = (*buf)[:0]
			writeBuffers.Put(buf)
		}
	}
	return s.writeErr
}

// writeLocked releases mu while it writes.
func (s *socket) writeLocked(p []byte) {
	if s.writeErr != nil {
		return
	}
	if !s.interrupted {
		_ = s.nc.SetWriteDeadline(time.Now().Add(s.writeTimeout))
	}
	var err error
	s.withoutLock(func() { _, err = s.nc.Write(p) })
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errWriteTimeout
	}
	s.writeErr = err
}

// withoutLock releases mu while f runs, and takes it again even if f panics.
func (s *socket) withoutLock(f func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	f()
}

// read waits until deadline, or for ever if that is zero.
func (s *socket) read(p []byte, deadline time.Time) (int, error) {
	if err := s.setReadDeadline(deadline); err != nil {
		return 0, err
	}
	return s.nc.Read(p)
}

func (s *socket) setReadDeadline(deadline time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.interrupted {
		return errInterrupted
	}
	_ = s.nc.SetReadDeadline(deadline)
	return nil
}

// interrupt makes reads fail at once, and writes fail after linger.
func (s *socket) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.interrupted {
		s.interrupted = true
		_ = s.nc.SetReadDeadline(time.Now())
		_ = s.nc.SetWriteDeadline(time.Now().Add(linger))
	}
}

// close writes what is queued and closes. Closing with unread bytes resets a TCP
// connection, which can make the client lose the last bytes that it was sent. So a
// graceful close first waits a little for the client to hang up.
func (s *socket) close(graceful bool) {
	defer s.nc.Close()
	s.interrupt()
	err := s.flush(true)
	half, ok := s.nc.(interface{ CloseWrite() error })
	if !graceful || !ok || err != nil {
		return
	}
	if err := half.CloseWrite(); err == nil {
		_ = s.nc.SetReadDeadline(time.Now().Add(linger))
		_, _ = io.Copy(io.Discard, s.nc)
	}
}

// enableTCPKeepAlive has the kernel find out when a silent client is gone. It looks
// for the TCP connection under any TLS and WebSocket layers.
func enableTCPKeepAlive(nc net.Conn) {
	switch nc := nc.(type) {
	case *net.TCPConn:
		_ = nc.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Minute, Interval: 10 * time.Second, Count: 6})
	case interface{ NetConn() net.Conn }:
		enableTCPKeepAlive(nc.NetConn())
	}
}
