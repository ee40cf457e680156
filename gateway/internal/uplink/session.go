package uplink

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/internal/backoff"
	"example.com/rollcall/internal/report"
)

var (
	errCleared  = errors.New("the site's checkpoint was deleted at the centre")
	errNoAnswer = fmt.Errorf("no answer from the centre for %v", mqttclient.AnswerTimeout)
	errStopped  = errors.New("the gateway is stopping")
)

// A session joins the parts that work over one connection, and runs them in one goroutine.
type session struct {
	*connection
	inbox     *inbox
	pipeline  *pipeline
	verifier  *verifier
	sender    *recordSender
	announcer *announcer
	forwarder *forwarder

	forwardNext bool // forwardNext alternates, so that records and forwarded messages take turns.
}

// runSession is the link's [mqttclient.Session].
func (u *Uplink) runSession(address *url.URL) (deliberate bool, err error) {
	s := &session{connection: newConnection(context.Background(), u, address)}
	defer s.close()
	s.goroutines.Go(s.boundStop)
	s.inbox = newInbox(s.connection)

	err = s.connect(mqttclient.Options{
		Protocol: u.cfg.Protocol, ClientID: u.cfg.ClientID, Will: new(u.will()),
		ReceiveMaximum: maxInFlight, Received: s.inbox.dispatch,
	})
	if err != nil {
		return false, err
	}
	found, err := s.inbox.open()
	if err != nil {
		return false, err
	}
	s.verifier = newVerifier(s.inbox)
	s.sender = newRecordSender(s.connection, s.verifier, found)
	defer s.sender.close()
	s.announcer = &announcer{connection: s.connection, sender: s.sender, verifier: s.verifier}
	s.forwarder = newForwarder(s.connection, &s.inbox.echoes)
	s.pipeline = newPipeline(s.client, &u.carried.suspects, s.countRefusal)
	s.goroutines.Go(func() { s.pipeline.collect(s.ctx) })

	s.end(s.serve())
	for refusal := range s.pipeline.answers {
		s.pipeline.answer(refusal)
	}
	s.pipeline.blame()
	if s.verifier.running != nil {
		u.carried.smallPackets = true
	}
	err = context.Cause(s.ctx)
	if errors.Is(err, errCleared) {
		u.carried.cleared = true
	}
	if u.stopping.Err() == nil {
		u.update(func(state *report.Uplink) { state.CaughtUp = false })
	}
	return u.carried.suspects.searching(), err
}

// boundStop ends the connection if a stop takes too long.
func (s *session) boundStop() {
	select {
	case <-s.stopping.Done():
		if backoff.Sleep(s.ctx, stopTime) {
			s.end(errStopped)
		}
	case <-s.ctx.Done():
	}
}

// serve returns why the connection is to end.
func (s *session) serve() error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	stopping, drainEnd := s.stopping.Done(), (<-chan time.Time)(nil)
	for {
		s.verifier.finishReading()
		s.sender.step()
		if !s.sender.auditor.replaying() {
			s.verifier.startReading()
		}
		s.pipeline.fill(s.next)
		if drainEnd != nil && s.drained() {
			if s.announcer.leaving {
				s.client.Disconnect()
				return errStopped
			}
			s.announcer.leave()
			continue
		}
		s.setProgress(s.sender.progress())

		select {
		case refusal, ok := <-s.pipeline.answers:
			if !ok {
				backoff.Sleep(s.ctx, time.Second) // The MQTT library is about to report the cause.
				return mqttclient.ErrClosed
			}
			s.pipeline.answer(refusal)
			for range len(s.pipeline.answers) { // Taking all answers lets the next messages share a write.
				s.pipeline.answer(<-s.pipeline.answers)
			}
		case <-s.inbox.overwritten:
			s.announcer.repeat()
		case <-s.inbox.cleared:
			return errCleared
		case <-stopping:
			stopping, drainEnd = nil, time.After(drainTime)
		case <-drainEnd:
			s.announcer.leave()
		case <-tick.C:
			if !s.pipeline.idle() && min(time.Since(s.pipeline.oldestSince), s.client.Silence()) > mqttclient.AnswerTimeout {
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
		return nil // The last status has to count every message before it.
	}
	if p := s.announcer.next(); p != nil || s.announcer.leaving || s.sender.auditor.exclusive() {
		return p
	}
	for range 2 {
		next := s.sender.next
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

// drained reports whether all that a stop waits for is done.
func (s *session) drained() bool {
	if s.announcer.leaving {
		return s.pipeline.idle() && s.announcer.hasLeft()
	}
	return s.pipeline.idle() && s.verifier.idle() && !s.sender.pending()
}

func (s *session) countRefusal(m message, err error) {
	if errors.Is(err, errExpired) {
		s.update(func(state *report.Uplink) { state.Expired++ })
		return
	}
	s.update(func(state *report.Uplink) { state.Refused++ })
	s.cfg.Log.Warn("the centre refused a message", "topic", m.Topic, "bytes", len(m.Payload), "error", err)
}
