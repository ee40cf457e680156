package uplink

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
)

const (
	// answerTimeout is how long the centre may stay silent while a request waits for its
	// answer.
	answerTimeout = 2 * keepAlive

	// headroom is what packets in either direction get beyond the site's limit.
	headroom = 16 << 20
)

var (
	errNoAnswer = fmt.Errorf("no answer from the centre for %v", answerTimeout)
	errCleared  = errors.New("the site's checkpoint was deleted at the centre")
	errStopped  = errors.New("the gateway is stopping")
)

// A link is one connection, as the parts of a session share it.
type link struct {
	*Uplink
	client
	ctx        context.Context // ends with the connection
	end        context.CancelCauseFunc
	wake       wakeup.Signal  // tells the session to look for work
	goroutines sync.WaitGroup // the goroutines that end with ctx
}

// A session is all that is done over one connection.
type session struct {
	*link
	socket    *socket
	inbox     *inbox
	pipeline  *pipeline
	presence  *presence
	announcer *announcer
	forwarder *forwarder

	forwardNext bool // says that a forwarded message has the next turn, not a record
}

// runSession returns once the connection has ended, and says whether it got as
// far as publishing the status.
func (u *Uplink) runSession(address *url.URL) (wasUp bool, err error) {
	s := &session{link: &link{Uplink: u, wake: wakeup.New()}}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	defer s.goroutines.Wait()
	defer s.end(nil)
	s.goroutines.Go(s.boundStop)
	s.inbox = newInbox(s.link)

	if err := s.connect(address); err != nil {
		return false, err
	}
	found, err := s.inbox.open()
	if err != nil {
		return false, err
	}
	s.presence = newPresence(s.link, s.inbox, found)
	defer s.presence.close()
	s.announcer = &announcer{link: s.link, presence: s.presence}
	s.forwarder = newForwarder(s.link, &s.inbox.echoes)
	s.pipeline = newPipeline(s.client, &u.carried.suspects, s.countRefusal)
	s.goroutines.Go(func() { s.pipeline.collect(s.ctx) })

	s.end(s.serve())
	for refusal := range s.pipeline.answers {
		s.pipeline.answer(refusal)
	}
	s.pipeline.blame()
	err = context.Cause(s.ctx)
	if errors.Is(err, errCleared) {
		u.carried.cleared = true
	}
	return s.pipeline.proven, err
}

// boundStop ends the connection if a stop takes too long.
func (s *session) boundStop() {
	select {
	case <-s.stopping.Done():
		if sleep(s.ctx, stopTime) {
			s.end(errStopped)
		}
	case <-s.ctx.Done():
	}
}

func (s *session) connect(address *url.URL) error {
	login, err := s.cfg.Login.load()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.stopping, connectTimeout)
	defer cancel()
	conn, err := s.cfg.dial(ctx, address, login.tls)
	if err != nil {
		return err
	}
	s.socket = newSocket(conn, s.cfg.MaxPacketSize+headroom)
	s.goroutines.Go(func() { s.socket.run(s.ctx) })
	s.goroutines.Go(func() {
		<-s.ctx.Done()
		s.socket.Close()
	})
	connect := connect5
	if s.cfg.Protocol == MQTT311 {
		connect = connect311
	}
	s.client, err = connect(ctx, s.socket, connectOptions{
		credentials: login, clientID: s.cfg.ClientID, will: s.will(), maxInbound: max(s.cfg.MaxPacketSize, headroom),
		received: s.inbox.dispatch, lost: func(err error) { s.end(fmt.Errorf("connection lost: %w", err)) },
	})
	return err
}

// serve returns why the connection is to end.
func (s *session) serve() error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	stopping, drained := s.stopping.Done(), (<-chan time.Time)(nil)
	for {
		s.presence.step()
		s.pipeline.fill(s.next)
		if drained != nil && s.pipeline.idle() {
			if s.announcer.leaving {
				return s.leave()
			}
			s.announcer.leave()
			continue
		}
		s.setProgress(s.presence.progress())

		select {
		case refusal, ok := <-s.pipeline.answers:
			if !ok {
				sleep(s.ctx, time.Second) // the library is about to say why
				return errClosed
			}
			s.pipeline.answer(refusal)
			for range len(s.pipeline.answers) { // taking all answers lets the next messages share a write
				s.pipeline.answer(<-s.pipeline.answers)
			}
		case <-s.inbox.overwritten:
			s.announcer.repeat()
		case <-s.inbox.cleared:
			return errCleared
		case <-stopping:
			stopping, drained = nil, time.After(drainTime)
		case <-drained:
			s.announcer.leave()
		case <-tick.C:
			if !s.pipeline.idle() && min(time.Since(s.pipeline.oldestSince), s.inbox.silence()) > answerTimeout {
				return errNoAnswer
			}
		case <-s.wake:
		case <-s.spool.ready:
		case <-s.ctx.Done():
			return nil
		}
	}
}

// next lets records and forwarded messages take turns, so that neither starves.
func (s *session) next() *delivery {
	if s.announcer.leaving && !s.pipeline.idle() {
		return nil // the last status counts all that went before it
	}
	if p := s.announcer.next(); p != nil || s.announcer.leaving {
		return p
	}
	for range 2 {
		next := s.presence.next
		s.forwardNext = !s.forwardNext
		if s.forwardNext {
			next = s.forwarder.next
		}
		if p := next(); p != nil {
			return p
		}
	}
	return nil
}

// leave has the centre close the connection, without the will.
func (s *session) leave() error {
	s.socket.disconnect()
	sleep(s.ctx, time.Second)
	return errStopped
}

func (s *session) countRefusal(m message, err error) {
	if errors.Is(err, errExpired) {
		s.update(func(state *report.Uplink) { state.Expired++ })
		return
	}
	s.update(func(state *report.Uplink) { state.Refused++ })
	s.cfg.Log.Warn("the centre refused a message", "topic", m.topic, "bytes", len(m.payload), "error", err)
}

// subscribeInTime is subscribe with a limit on the wait.
func (l *link) subscribeInTime(filter string, qos byte) error {
	ctx, cancel := context.WithTimeoutCause(l.ctx, answerTimeout, errNoAnswer)
	defer cancel()
	if err := l.subscribe(ctx, filter, qos); err != nil {
		return fmt.Errorf("subscribe to %s: %w", filter, err)
	}
	return nil
}
