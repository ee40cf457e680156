package broker

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"

	"example.com/rollcall/broker/internal/codec"
)

const (
	// readBufferSize is small, because every connection that is not parked holds a buffer.
	readBufferSize = 1 << 10

	// A client whose packets come within busyGap of each other keeps its goroutine, which is
	// quicker than being parked between them.
	busyGap = 25 * time.Millisecond

	// idleAfter is how long a read has to wait for a client that cannot be parked to count as idle.
	idleAfter = 2 * time.Second

	// wakeGrace is the time allowed for reading a parked client's input if its keepalive has all but run out.
	wakeGrace = 250 * time.Millisecond

	// forever is how long a client without a keepalive may stay silent.
	forever = 100 * 365 * 24 * time.Hour
)

// readBuffers is shared, so that a parked connection holds no buffer for reading.
var readBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readBufferSize) }}

// A packetReader splits what a client sends into packets, and enforces the limits
// on their size and on the time between them. One goroutine at a time uses it.
type packetReader struct {
	socket     *socket
	beforeRead func()        // beforeRead is called whenever the buffer has to be filled.
	buffer     *bufio.Reader // buffer is filled through Read. It is nil while the reader is suspended.
	keepAlive  time.Duration

	// timeLeft is how much longer reads may wait for the next packet to be whole. Time
	// that is not spent reading does not count against the client.
	timeLeft  time.Duration
	gotPacket bool // gotPacket is set if a packet has arrived since timeLeft was set.

	waitingSince moment        // waitingSince is when the latest wait for input began.
	waited       time.Duration // waited is the time spent waiting since the buffer last ran empty.
}

// A readError is a failure of the socket, as opposed to a fault in what was read.
type readError struct{ error }

func (e *readError) Unwrap() error { return e.error }

func (r *packetReader) init(s *socket, beforeRead func()) {
	r.socket, r.beforeRead, r.timeLeft = s, beforeRead, s.deps.limits.ConnectTimeout
	r.takeBuffer()
	r.waited = idleAfter // Most clients are silent after their CONNECT.
}

func (r *packetReader) takeBuffer() {
	r.buffer = readBuffers.Get().(*bufio.Reader)
	r.buffer.Reset(r)
}

// setKeepAlive sets the time between packets that the client has promised. Zero is no limit.
func (r *packetReader) setKeepAlive(keepAlive time.Duration) { r.keepAlive = keepAlive }

// readHeader waits for the next packet, and refuses a large one before any memory
// is set aside for it.
func (r *packetReader) readHeader() (codec.Header, error) {
	h, err := codec.ReadHeader(r.buffer)
	if limit := r.socket.deps.limits.MaxPacketSize; err == nil && h.PacketSize() > limit {
		err = fmt.Errorf("%w: %w", codec.PacketTooLarge, &LimitError{"max_packet_size", limit})
	}
	return h, err
}

// readBody reads the rest of a packet. The body of a PUBLISH belongs to the caller,
// since its payload may wait in queues. Any other is valid only until the next read.
func (r *packetReader) readBody(h codec.Header) (body []byte, err error) {
	if h.Type == codec.TypePublish || h.BodySize > readBufferSize {
		body = make([]byte, h.BodySize)
		_, err = io.ReadFull(r.buffer, body)
	} else {
		body, err = r.peek(h.BodySize)
		_, _ = r.buffer.Discard(len(body)) // Discarding buffered bytes cannot fail.
	}
	r.gotPacket = err == nil
	return body, err
}

// peek returns the next n bytes without consuming them.
func (r *packetReader) peek(n int) ([]byte, error) { return r.buffer.Peek(n) }

// suspendIfIdle is called between packets. If the client is idle it gives up the buffer and parks
// the socket, and the caller must leave the connection to the goroutine that resumes it.
//
// A socket that cannot be parked is resumed at once on a new goroutine. That still saves memory,
// since handling packets has grown the old goroutine's stack to several times its first size.
func (r *packetReader) suspendIfIdle() (suspended bool) {
	if r.buffer.Buffered() > 0 || !r.idle() {
		return false
	}
	limit := r.beginWait()
	r.buffer.Reset(nil)
	readBuffers.Put(r.buffer)
	r.buffer = nil
	r.socket.park(limit)
	return true
}

// resume undoes suspendIfIdle. The time in between counts as a read that waited.
func (r *packetReader) resume() {
	r.socket.deadlines.endRead()
	r.endWait()
	if r.timeLeft < wakeGrace && r.socket.liftDeadlineForInput() {
		r.timeLeft = wakeGrace
	}
	r.takeBuffer()
}

// idle reports whether the client is likely to stay silent. It is if it kept the reader waiting
// for its last packets, or if it sends nothing within busyGap.
func (r *packetReader) idle() bool {
	waited := r.waited
	r.waited = 0
	switch {
	case waited >= idleAfter:
		return true
	case !r.socket.canPark():
		return false
	case waited >= busyGap:
		return true
	}
	r.beginWait()
	defer r.endWait()
	return !r.socket.awaitInput(busyGap)
}

// Read fills the buffer.
func (r *packetReader) Read(p []byte) (int, error) {
	n, err := r.socket.read(p, r.beginWait())
	r.endWait()
	if err != nil {
		return n, &readError{err}
	}
	return n, nil
}

// beginWait returns how long to wait for more input. Only a whole packet renews that, so a client
// cannot stay connected by sending a byte now and then.
func (r *packetReader) beginWait() (limit time.Duration) {
	r.beforeRead()
	if r.gotPacket {
		r.gotPacket, r.timeLeft = false, cmp.Or(r.keepAlive*3/2, forever)
	}
	r.waitingSince = r.socket.deps.now()
	return r.timeLeft
}

func (r *packetReader) endWait() {
	took := r.socket.deps.now() - r.waitingSince
	r.timeLeft -= took
	r.waited += took
}
