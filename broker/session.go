package broker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/timers"
)

// resubscribeTime is how long a clean start leaves the former session's
// subscriptions on disk. Most clients make the same ones again at once.
const resubscribeTime = 10 * time.Second

// A session is what MQTT keeps for a client id, perhaps across connections.
type session struct {
	b       *Broker
	id      string
	number  uint64               // orders sessions
	inbound *mqtt.Inflight       // QoS 2 messages from the client that await PUBREL
	user    string               // whose it is
	peer    atomic.Pointer[Peer] // of its latest connection; nil if that was in an earlier run

	syncing  sync.Mutex  // taken under no other lock
	unsynced atomic.Bool // a stored value has changed, and may not be on disk

	// Guarded by b.mu. Only between connections are vacated and will used.
	holder  *conn    // has claimed it, and has not let go
	kept    bool     // it is stored, and counts against MaxSessions
	former  []string // the filters of the session that it replaced, which are still stored
	timer   timers.Timer[*session]
	expiry  time.Duration
	vacated time.Duration // when its connection ended, on the clock of b.timers
	will    *Message      // waits for its delay

	mu       sync.Mutex
	conn     *conn                    // nil until the CONNACK, and after the connection
	subs     map[string]*subscription // by filter; changing it also needs b.routes
	subBytes int                      // the size of subs
	outbox
	feed feed
}

// claimSession returns the session for a connection that now owns its id.
func (b *Broker) claimSession(c *conn, clean bool) (s *session, resumed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	peer := c.peer
	if c.promised {
		b.kept--
	}
	var former []string
	var unsynced bool
	s = b.sessions[c.id]
	if s != nil && (clean || s.user != peer.User()) {
		if s.user == peer.User() && c.expiry > 0 {
			former, unsynced = slices.Collect(maps.Keys(s.subs)), s.unsynced.Load()
			b.keepLocked(s, false) // its stored values pass to the new one
		}
		b.discardLocked(s)
		s = nil
	}
	if resumed = s != nil; resumed {
		b.timers.Stop(&s.timer)
		s.will = nil
	} else {
		s = b.newSessionLocked(c.id, peer.User())
		s.unsynced.Store(unsynced)
	}
	s.holder, s.expiry = c, c.expiry
	s.peer.Store(&peer)
	if s.former = former; former != nil {
		b.timers.Set(&s.timer, b.timers.Now()+resubscribeTime)
	}
	if c.expiry > 0 {
		b.saveLocked(s, 0)
	} else if s.kept {
		b.eraseLocked(s)
	}
	b.keepLocked(s, c.expiry > 0)
	return s, resumed
}

func (b *Broker) keepLocked(s *session, kept bool) {
	if s.kept {
		b.kept--
	}
	if s.kept = kept; kept {
		b.kept++
	}
}

func (s *session) mayRead(topic string) bool {
	peer := s.peer.Load()
	return peer == nil || (*peer).MayRead(topic)
}

// expel ends a session, unless it has passed from peer to another.
func (b *Broker) expel(s *session, peer *Peer, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sessions[s.id] != s || s.peer.Load() != peer {
		return
	}
	if c := s.holder; c != nil {
		c.expelled.Store(true)
		c.kick(packets.ErrNotAuthorized, err)
		return
	}
	s.will = nil
	b.discardLocked(s)
}

func (b *Broker) newSessionLocked(id, user string) *session {
	b.lastID++
	s := &session{b: b, id: id, user: user, number: b.lastID}
	s.timer.Owner = s
	b.sessions[id] = s
	return s
}

// attach starts delivery to c.
func (s *session) attach(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn = c
	s.resumeFeedLocked()
	if len(s.flights) > 0 || len(s.queue) > 0 || s.feed.follower != nil {
		c.wake()
	}
}

// detach keeps what the session is owed for its next connection, and reports
// whether it still can be given all of that.
func (s *session) detach() (whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn = nil
	s.suspendFeedLocked()
	s.unsent = len(s.flights)
	return !s.feed.lost
}

// release ends c's hold on its client id and session.
func (b *Broker) release(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owners[c.id] == c {
		delete(b.owners, c.id)
	}
	s := c.session.Load()
	if s == nil {
		return
	}
	expelled := c.expelled.Load()
	if s.holder = nil; !b.closed && !expelled {
		s.will = c.will
	}
	if !s.detach() || c.expiry == 0 || expelled {
		b.discardLocked(s)
		return
	}
	s.expiry, s.vacated = c.expiry, b.timers.Now()
	b.saveLocked(s, 0) // DISCONNECT may have changed the expiry
	b.pruneLocked(s)
	if s.will != nil && c.willDelay > 0 {
		b.timers.Set(&s.timer, s.vacated+min(c.willDelay, s.expiry))
	} else {
		b.publishWillLocked(s)
		b.awaitExpiryLocked(s)
	}
}
