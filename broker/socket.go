package broker

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/rollcall/broker/internal/codec"
)

const (
	// writeChunk is how much is written under one deadline.
	writeChunk = 64 << 10

	// maxUnwritten is how much may be queued behind a write while the transitBudget has room.
	// It is also the size of the largest buffer that is reused.
	maxUnwritten = 2 * writeChunk

	// linger is how long a socket that is being closed gets for its last bytes.
	linger = 250 * time.Millisecond
)

var (
	errInterrupted  = errors.New("connection is being closed")
	errWriteTimeout = errors.New("client read nothing for write_timeout")

	// writeBuffers is shared, so that an idle connection holds no buffer for writing.
	writeBuffers = sync.Pool{New: func() any { return new(writeBuffer) }}
)

// A socket gathers writes, so that a burst of acknowledgements or messages
// takes one system call, and puts a deadline on every read and write.
type socket struct {
	nc          net.Conn
	deps        *connDeps
	parking     parking
	deadlines   deadlines
	interrupted atomic.Bool

	mu       sync.Mutex
	flushed  sync.Cond    // flushed signals that flushing has become false.
	queued   *writeBuffer // queued is nil if nothing waits to be written.
	flushing bool         // flushing is set during a flush, which also writes what is queued meanwhile.
	writeErr error        // writeErr is from the first write that failed. Later bytes are discarded.
}

// A writeBuffer is what one flush writes.
type writeBuffer struct {
	bytes []byte

	// shared is written after the first sharedAt bytes, from the memory that it is in.
	shared   codec.Tail
	sharedAt int
}

func (s *socket) init(nc net.Conn, deps *connDeps, resume func()) {
	s.nc, s.deps, s.flushed.L, s.deadlines.timer.Owner = nc, deps, &s.mu, s
	s.parking.resume = resume
	if deps.parkIdle {
		s.parking.tcp = pollable(nc)
	}
}

func (s *socket) remoteAddr() net.Addr { return s.nc.RemoteAddr() }

// queue adds whole packets to the next flush.
func (s *socket) queue(p []byte) { s.queueShared(p, codec.Tail{}) }

// queueShared is queue for packets of which the last ends in tail, which is not copied.
// After a call with a tail, flush(true) must return before another tail is queued.
func (s *socket) queueShared(p []byte, tail codec.Tail) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queued == nil {
		s.queued = s.takeBuffer()
	}
	before := cap(s.queued.bytes)
	s.queued.bytes = append(s.queued.bytes, p...)
	s.deps.transit.add(cap(s.queued.bytes) - before)
	if tail.Len() > 0 {
		s.queued.shared, s.queued.sharedAt = tail, len(s.queued.bytes)
	}
}

// takeBuffer returns an empty buffer, which counts against the transitBudget until returnBuffer.
func (s *socket) takeBuffer() *writeBuffer {
	if s.deps.transit.exhausted() {
		return new(writeBuffer) // One from the pool may be far larger than is needed.
	}
	buf := writeBuffers.Get().(*writeBuffer)
	s.deps.transit.add(cap(buf.bytes))
	return buf
}

func (s *socket) returnBuffer(buf *writeBuffer) {
	s.deps.transit.add(-cap(buf.bytes))
	if cap(buf.bytes) <= maxUnwritten {
		*buf = writeBuffer{bytes: buf.bytes[:0]}
		writeBuffers.Put(buf)
	}
}

// flush writes what is queued. If another flush is under way and less than the pace's
// maxUnwritten is queued, it leaves the work to that one, unless wait is set.
func (s *socket) flush(wait bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.flushing {
		if !wait && (s.queued == nil || len(s.queued.bytes) < s.deps.transit.pace().maxUnwritten) {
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
		s.writeQueuedLocked()
	}
	return s.writeErr
}

func (s *socket) writeQueuedLocked() {
	buf := s.queued
	s.queued = nil
	defer s.returnBuffer(buf)
	s.writeLocked(buf.bytes[:buf.sharedAt])
	for rest := buf.shared.Properties; rest != ""; {
		// A string has to be copied to be written, so that is done a little at a time.
		n := min(len(rest), s.deps.transit.pace().minSharedBytes)
		s.writeLocked([]byte(rest[:n]))
		rest = rest[n:]
	}
	s.writeLocked(buf.shared.Payload)
	s.writeLocked(buf.bytes[buf.sharedAt:])
}

// writeLocked releases mu while it writes.
func (s *socket) writeLocked(p []byte) {
	for chunk := range slices.Chunk(p, writeChunk) {
		s.writeChunkLocked(chunk)
	}
}

func (s *socket) writeChunkLocked(p []byte) {
	if s.writeErr != nil {
		return
	}
	var err error
	s.withoutLock(func() {
		s.deadlines.startWrite(s.deps.limits.WriteTimeout)
		defer s.deadlines.endWrite()
		_, err = s.nc.Write(p)
	})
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

// read waits no longer than limit.
func (s *socket) read(p []byte, limit time.Duration) (int, error) {
	if s.interrupted.Load() {
		return 0, errInterrupted
	}
	s.deadlines.startRead(limit)
	defer s.deadlines.endRead()
	return s.nc.Read(p)
}

// interrupt makes reads fail at once, and writes fail after linger.
func (s *socket) interrupt() {
	already := s.interrupted.Swap(true)
	if !already {
		defer s.unpark()
		_ = s.nc.SetReadDeadline(time.Now())
		_ = s.nc.SetWriteDeadline(time.Now().Add(linger))
	}
}

// close writes what is queued and closes. Closing with unread bytes resets a TCP
// connection, which can make the client lose the last bytes that it was sent. So a
// graceful close first waits a little for the client to hang up.
func (s *socket) close(graceful bool) {
	defer s.nc.Close()
	defer s.deadlines.stop()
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

// enableTCPKeepAlive has the kernel find out when a silent client is gone.
func (s *socket) enableTCPKeepAlive() {
	if tcp := tcpUnder(s.nc); tcp != nil {
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Minute, Interval: 10 * time.Second, Count: 6})
	}
}

// closedByPeer reports whether the client is known to have closed its side.
func (s *socket) closedByPeer() bool {
	tcp := tcpUnder(s.nc)
	return tcp != nil && peerHasClosed(tcp)
}

// tcpUnder returns the TCP connection under any layers such as TLS and WebSocket, or nil.
func tcpUnder(nc net.Conn) *net.TCPConn {
	switch nc := nc.(type) {
	case *net.TCPConn:
		return nc
	case interface{ NetConn() net.Conn }:
		return tcpUnder(nc.NetConn())
	}
	return nil
}
