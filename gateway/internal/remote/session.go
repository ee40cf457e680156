package remote

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/internal/backoff"
	"example.com/rollcall/internal/wakeup"
)

const (
	// A connection is pinged after pingAfter without a byte, and given up after deadAfter. Until then
	// its devices' heartbeats run, so this is much shorter than MQTT's keepalive.
	pingAfter = 5 * time.Second
	deadAfter = 15 * time.Second

	// maxUnapplied caps the messages that the MQTT 5 library reads ahead of ingest.
	maxUnapplied = 16384

	// maxRetryPause caps the pause before a refused filter is asked for again, which doubles from a second.
	maxRetryPause = time.Minute
)

var errStopped = errors.New("the gateway is stopping")

// A session is one connection to the broker.
type session struct {
	*Remote
	address *url.URL
	conn    *mqttclient.Conn
	subs    *subscriber
	// siteChanged is notified of each status of a site.
	siteChanged wakeup.Signal

	// applying is held while a message is applied, and while the connection's start or end is.
	applying sync.Mutex
	// open is set from the start to the end, and messages are ignored without it. The MQTT library may pass one on after the end.
	open bool
}

// runSession is the link's [mqttclient.Session].
func (r *Remote) runSession(address *url.URL) (deliberate bool, err error) {
	s := &session{Remote: r, address: address, conn: mqttclient.NewConn(context.Background()), siteChanged: wakeup.New()}
	s.subs = &subscriber{session: s, patient: r.patient, asked: map[string]bool{}}
	var goroutines sync.WaitGroup
	defer s.end()
	defer goroutines.Wait()
	defer s.conn.Close()

	if err := s.conn.Connect(r.stopping, address, s.options()); err != nil {
		return false, err
	}
	s.locked(func() {
		r.devices.Connected(r.cfg.Client.ClientID, r.cfg.Client.Login.Username, address.Host)
		s.open = true
	})
	r.current.Store(address)
	r.link.Up()
	goroutines.Go(func() { s.conn.KeepChecking(pingAfter, deadAfter) })

	replayed := make(chan struct{})
	goroutines.Go(func() {
		err := s.read(replayed)
		r.patient = r.patient || s.conn.Context().Err() == nil
		s.conn.End(err)
	})
	select {
	case <-replayed:
		if r.cfg.Publish {
			s.conn.End(s.publish())
		}
	case <-s.conn.Context().Done():
	case <-r.stopping.Done():
	}
	select {
	case <-s.conn.Context().Done():
	case <-r.stopping.Done():
		s.conn.Disconnect()
		s.conn.End(errStopped)
	}
	return false, context.Cause(s.conn.Context())
}

func (s *session) options() mqttclient.Options {
	o := s.cfg.Client
	o.Received, o.ReceiveMaximum = s.receive, maxUnapplied
	return o
}

func (s *session) locked(do func()) {
	s.applying.Lock()
	defer s.applying.Unlock()
	do()
}

// end hides the remote's devices, after a connection has ended or could not be made.
func (s *session) end() {
	s.update(func() { s.caughtUp, s.refused, s.cutShort = false, nil, nil })
	s.locked(func() {
		s.open = false
		s.devices.Lost()
		if s.sites != nil {
			s.sites.Lost()
		}
	})
}

// receive applies a message.
func (s *session) receive(m mqttclient.Message) {
	s.applying.Lock()
	defer s.applying.Unlock()
	if !s.open {
		return
	}
	s.received.Add(1)
	var err error
	if s.sites != nil && ingest.IsSiteTopic(m.Topic) {
		err = s.sites.Apply(m.Topic, m.Payload, m.Retain)
		if ingest.IsSiteStatus(m.Topic) {
			s.siteChanged.Notify()
		}
	} else {
		err = s.devices.Apply(m.Topic, m.Payload, m.Retain)
	}
	if err != nil {
		s.rejected.Add(1)
		s.log.Warn("cannot use a message of a remote", "topic", m.Topic, "error", err)
	}
	if m.Retain {
		s.subs.countLocked(m.Topic)
	}
}

// read subscribes, closes replayed, and then keeps the subscriptions complete. It returns why it cannot go on.
func (s *session) read(replayed chan<- struct{}) error {
	retained, live := s.devices.Filters()
	if s.sites != nil {
		retained = slices.Insert(retained, 0, ingest.SiteStatusFilter)
	}
	if err := s.subs.subscribe(retained, live); err != nil {
		return err
	}
	if err := s.readSites(); err != nil {
		return err
	}
	s.locked(func() {
		s.devices.Replayed()
		if s.sites != nil && !slices.Contains(s.subs.refusedFilters(), ingest.SiteStatusFilter) {
			s.sites.Replayed()
		}
	})
	s.update(func() { s.caughtUp = true })
	s.log.Info("remote has sent its retained messages")
	close(replayed)

	for tries, due := 0, time.After(time.Second); ; {
		var err error
		select {
		case <-s.conn.Context().Done():
			return context.Cause(s.conn.Context())
		case <-s.siteChanged:
			err = s.readSites()
		case <-due:
			tries++
			due = time.After(backoff.Doubled(time.Second, tries, maxRetryPause))
			s.locked(s.devices.Prune)
			err = s.subs.retryRefused()
		}
		if err != nil {
			return err
		}
	}
}

// readSites subscribes to the records of the sites that are new. Each site has a filter of its own, so that
// a replay is no larger than one site, and the sites that are not wanted cost nothing.
func (s *session) readSites() error {
	if s.sites == nil {
		return nil
	}
	return s.subs.subscribe(s.sites.Filters(), nil)
}
