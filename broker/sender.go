package broker

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"example.com/rollcall/broker/internal/codec"
)

// maxWindow caps the messages that await one client's acknowledgement.
const maxWindow = 1024

// A packetWriter is what a sender needs of its connection.
type packetWriter interface {
	queue(packets []byte)
	queueShared(packets []byte, tail codec.Tail)
	flush(wait bool)
	kick(code codec.Code, err error)
	guard(func()) (returned bool)
}

// A sender moves a session's messages to its connection. It has a goroutine only
// while there is something to move.
type sender struct {
	conn    packetWriter
	encoder *codec.Encoder
	window  int // window is how many messages may await the client's acknowledgement.
	session *session

	// No message is sent while subacks holds a packet back, since it may be the SUBACK
	// that the message should follow.
	subacks subackQueue

	// acknowledged is set if an acknowledgement has made room in the window, and the
	// sender has not been woken for it yet.
	acknowledged atomic.Bool

	mu      sync.Mutex
	running bool // running is set while the goroutine exists.
	woken   bool // woken is set if there may be more to send than the current batch saw.
	stopped bool
	wg      sync.WaitGroup
}

// init takes the client's Receive Maximum, which is zero if it gave none.
func (s *sender) init(conn packetWriter, encoder *codec.Encoder, clientMaximum int) {
	s.conn, s.encoder, s.window = conn, encoder, min(cmp.Or(clientMaximum, maxWindow), maxWindow)
}

func (s *sender) start(session *session) {
	s.session = session
	s.subacks.sender = s
	session.attach(s)
}

// wake makes sure that the session is looked at again. It never blocks.
func (s *sender) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.woken = true
	if !s.running && !s.stopped {
		s.running = true
		s.wg.Go(s.sendLoop)
	}
}

// noteAcknowledgement leaves the waking to wakeIfAcknowledged, so that a whole batch
// of acknowledgements causes only one.
func (s *sender) noteAcknowledgement() { s.acknowledged.Store(true) }

func (s *sender) wakeIfAcknowledged() {
	if s.acknowledged.Load() {
		s.wake()
		s.acknowledged.Store(false)
	}
}

// busy reports whether the sender is sending, or is about to be woken. It reads the
// flags in the order in which one leads to the next, so it cannot miss them all.
func (s *sender) busy() bool {
	if s.subacks.holding() || s.acknowledged.Load() {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running
}

// stop waits for the goroutine to end. No other is started afterwards.
func (s *sender) stop() {
	s.disable()
	s.wg.Wait()
}

func (s *sender) disable() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
}

func (s *sender) sendLoop() {
	more := false
	for s.keepRunning(more) {
		returned := s.conn.guard(func() { more = s.sendBatch() })
		if !returned {
			s.disable()
		}
	}
}

// keepRunning reports whether the goroutine has another batch to send. If not, the
// next wake starts a new goroutine.
func (s *sender) keepRunning(more bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = (more || s.woken) && !s.stopped
	s.woken = false
	return s.running
}

// paused reports whether messages have to wait.
func (s *sender) paused() bool { return s.subacks.holding() }

// evict ends the connection, to free the message that is being written to it.
func (s *sender) evict(err error) { s.conn.kick(codec.QuotaExceeded, err) }

// sendBatch reports whether more messages may be ready.
func (s *sender) sendBatch() bool {
	s.session.deps.budget.makeRoom()
	pace := s.session.deps.budget.transit.pace()
	pace.window = min(pace.window, s.window)
	if err := s.session.fetch(pace.window); err != nil {
		time.AfterFunc(retryDelay, s.wake)
		return false
	}
	more, shared, err := s.session.nextBatch(*s.encoder, pace, s.conn.queueShared)
	if err != nil {
		s.conn.kick(codec.QuotaExceeded, fmt.Errorf("deliver retained messages: %w", err))
	}
	s.conn.flush(true)
	if shared {
		s.session.finishWrite()
	}
	return more && err == nil
}
