package broker

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"time"

	"example.com/rollcall/broker/internal/codec"
)

const (
	// readBufferSize is small, because every idle connection holds a buffer.
	readBufferSize = 1 << 10

	// idleAfter is how long a read has to wait for its client to count as idle.
	idleAfter = 2 * time.Second

	// forever is how long a client without a keepalive may stay silent.
	forever = 100 * 365 * 24 * time.Hour
)

// A packetReader splits what a client sends into packets, and enforces the limits
// on their size and on the time between them. One goroutine at a time uses it.
type packetReader struct {
	socket        *socket
	beforeRead    func()        // beforeRead is called whenever the buffer has to be filled.
	buffer        *bufio.Reader // buffer is filled through Read.
	maxPacketSize int
	keepAlive     time.Duration

	// timeLeft is how much longer reads may wait for the next packet to be whole. Time
	// that is not spent reading does not count against the client.
	timeLeft  time.Duration
	gotPacket bool // gotPacket is set if a packet has arrived since timeLeft was set.
	waited    bool // waited is set if a read has taken longer than idleAfter.
}

// A readError is a failure of the socket, as opposed to a fault in what was read.
type readError struct{ error }

func (e *readError) Unwrap() error { return e.error }

func (r *packetReader) init(s *socket, beforeRead func(), maxPacketSize int, connectTimeout time.Duration) {
	r.socket, r.beforeRead, r.maxPacketSize, r.timeLeft = s, beforeRead, maxPacketSize, connectTimeout
	r.buffer = bufio.NewReaderSize(r, readBufferSize)
}

// setKeepAlive sets the time between packets that the client has promised. Zero is no limit.
func (r *packetReader) setKeepAlive(keepAlive time.Duration) { r.keepAlive = keepAlive }

// readHeader waits for the next packet, and refuses a large one before any memory
// is set aside for it.
func (r *packetReader) readHeader() (codec.Header, error) {
	h, err := codec.ReadHeader(r.buffer)
	if err == nil && h.PacketSize() > r.maxPacketSize {
		err = fmt.Errorf("%w: %w", codec.PacketTooLarge, &LimitError{"max_packet_size", r.maxPacketSize})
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

// idle reports whether all that has arrived has been read, from a client that has kept
// a read waiting since resetIdle.
func (r *packetReader) idle() bool { return r.waited && r.buffer.Buffered() == 0 }

func (r *packetReader) resetIdle() { r.waited = false }

// Read fills the buffer. Only a whole packet moves the deadline, so a client cannot
// stay connected by sending a byte now and then.
func (r *packetReader) Read(p []byte) (int, error) {
	r.beforeRead()
	if r.gotPacket {
		r.gotPacket, r.timeLeft = false, cmp.Or(r.keepAlive*3/2, forever)
	}
	start := time.Now()
	n, err := r.socket.read(p, start.Add(r.timeLeft))
	took := time.Since(start)
	r.timeLeft -= took
	r.waited = r.waited || took > idleAfter
	if err != nil {
		return n, &readError{err}
	}
	return n, nil
}
