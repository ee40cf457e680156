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
	// writeChunk is how much is written under one deadline, and how much may be
	// queued before a client's own packets are no longer read.
	writeChunk = 64 << 10

	// linger is how long a socket that is being closed gets for its last bytes.
	linger = 250 * time.Millisecond
)

var (
	errInterrupted = errors.New("connection is being closed")
	errStalled     = errors.New("client read nothing for write_timeout")

	// buffers lets an idle connection hold none.
	buffers = sync.Pool{New: func() any { return new([]byte) }}
)

// A socket gathers writes, so that a burst of acknowledgements or messages
// takes one system call, and puts a deadline on every read and write.
type socket struct {
	nc           net.Conn
	writeTimeout time.Duration

	mu          sync.Mutex
	written     sync.Cond // signals that writing went false
	out         *[]byte   // queued; nil if nothing is
	barrier     func()    // has to return before out is written
	writing     bool      // a flush is under way, and will also write what is queued meanwhile
	err         error     // of the first write that failed; later bytes are discarded
	interrupted bool      // the deadlines are final
}

func (s *socket) init(nc net.Conn, writeTimeout time.Duration) {
	s.nc, s.writeTimeout, s.written.L = nc, writeTimeout, &s.mu
}

// queue adds whole packets to the next flush.
func (s *socket) queue(p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.out == nil {
		s.out = buffers.Get().(*[]byte)
	}
	*s.out = append(*s.out, p...)
}

// holdFor keeps what is queued from now on from being written until a call of
// wait has returned. Of several that one flush finds, only the last is called.
func (s *socket) holdFor(wait func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.barrier = wait
}

// flush writes what is queued. If another flush is under way it leaves a small
// amount to that one, unless told to wait.
func (s *socket) flush(wait bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing {
		if !wait && (s.out == nil || len(*s.out) < 2*writeChunk) {
			return nil
		}
		s.written.Wait()
	}
	s.writing = true
	for s.out != nil {
		out, barrier := s.out, s.barrier
		if s.out, s.barrier = nil, nil; barrier != nil {
			s.mu.Unlock()
			barrier()
			s.mu.Lock()
		}
		for chunk := range slices.Chunk(*out, writeChunk) {
			s.writeLocked(chunk)
		}
		release(out)
	}
	s.writing = false
	s.written.Broadcast()
	return s.err
}

// writeLocked lets go of mu while it writes.
func (s *socket) writeLocked(p []byte) {
	if s.err != nil {
		return
	}
	if !s.interrupted {
		_ = s.nc.SetWriteDeadline(time.Now().Add(s.writeTimeout))
	}
	s.mu.Unlock()
	_, err := s.nc.Write(p)
	s.mu.Lock()
	if s.err = err; errors.Is(err, os.ErrDeadlineExceeded) {
		s.err = errStalled
	}
}

func release(buf *[]byte) {
	if cap(*buf) <= 2*writeChunk {
		*buf = (*buf)[:0]
		buffers.Put(buf)
	}
}

// read waits until deadline, or for ever if it is zero.
func (s *socket) read(p []byte, deadline time.Time) (int, error) {
	s.mu.Lock()
	if s.interrupted {
		s.mu.Unlock()
		return 0, errInterrupted
	}
	_ = s.nc.SetReadDeadline(deadline)
	s.mu.Unlock()
	return s.nc.Read(p)
}

// interrupt fails reads now, and writes that take longer than linger.
func (s *socket) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.interrupted {
		s.interrupted = true
		_ = s.nc.SetReadDeadline(time.Now())
		_ = s.nc.SetWriteDeadline(time.Now().Add(linger))
	}
}

// close writes what is queued and closes. Closing on unread bytes resets a TCP
// connection, which can cost the client the last that it was sent, so a gentle
// close first waits a little for the client to hang up.
func (s *socket) close(gentle bool) {
	s.interrupt()
	err := s.flush(true)
	if half, ok := s.nc.(interface{ CloseWrite() error }); ok && gentle && err == nil && half.CloseWrite() == nil {
		_ = s.nc.SetReadDeadline(time.Now().Add(linger))
		_, _ = io.Copy(io.Discard, s.nc)
	}
	_ = s.nc.Close()
}
