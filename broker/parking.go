package broker

import (
	"net"
	"sync"
	"time"

	"example.com/rollcall/internal/transport"
)

// A parking stands in for the goroutine that would wait for an idle client. It has the reading
// resumed when the socket has input, when the read's deadline passes, or when the connection is
// ended. To be resumed for no reason does no harm: the new goroutine then waits in a read.
type parking struct {
	tcp    *net.TCPConn // tcp is nil if the connection can never be parked.
	resume func()       // resume starts the goroutine that reads on. It does not block.

	mu     sync.Mutex
	parked bool  // parked is set while no goroutine reads the connection.
	fd     int32 // fd is the poller's name for the socket, while it is parked.
}

// canPark reports whether the socket alone will tell when there is more to read.
func (s *socket) canPark() bool { return s.parking.tcp != nil && transport.Drained(s.nc) }

// park takes the place of a read that waits no longer than limit. The caller must leave the connection
// alone from then on. If it cannot be parked, the reading is resumed at once.
func (s *socket) park(limit time.Duration) {
	parked := s.canPark() && s.tryPark(limit)
	if !parked {
		s.parking.resume()
	}
}

// tryPark reports whether it parked the socket. It holds the lock throughout, so no wake-up is
// lost: a later unpark finds the socket parked, and the reason for an earlier one is noticed here.
// The interrupted flag stays set, and the poller also reports input that is already there.
func (s *socket) tryPark(limit time.Duration) bool {
	p := &s.parking
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.interrupted.Load() {
		return false
	}
	p.fd, p.parked = s.deps.poller.watch(s)
	if p.parked {
		s.deadlines.startRead(limit)
	}
	return p.parked
}

// unpark resumes the reading, if the connection is parked. It does not block.
func (s *socket) unpark() {
	p := &s.parking
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.parked {
		p.parked = false
		s.deps.poller.forget(p.fd, s)
		p.resume()
	}
}

// liftDeadlineForInput removes the read deadline of a socket that has input, and reports whether
// it did. The input may well have come in time, and waited for a busy broker.
func (s *socket) liftDeadlineForInput() bool {
	tcp := s.parking.tcp
	return tcp != nil && readable(tcp) && tcp.SetReadDeadline(time.Time{}) == nil
}

// awaitInput reports whether the socket has input within a short time. It reads nothing, so
// TLS and WebSocket do not notice the timeout. It may be called only if canPark is true.
func (s *socket) awaitInput(within time.Duration) bool {
	tcp := s.parking.tcp
	// This may overwrite the deadline that interrupt has set, but read and park also check the interrupted flag.
	_ = tcp.SetReadDeadline(time.Now().Add(within))
	defer tcp.SetReadDeadline(time.Time{}) //nolint:errcheck // The next read reports a closed socket.
	return awaitReadable(tcp)
}
