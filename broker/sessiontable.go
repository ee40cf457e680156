package broker

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/rollcall/broker/internal/codec"
	"example.com/rollcall/internal/timers"
)

const (
	// resubscribeTime is how long a clean start leaves the subscriptions of the session
	// that it replaces on disk. Most clients make the same ones again at once.
	resubscribeTime = 10 * time.Second

	// absenceStep is how often the time that clients have been away is stored, so that
	// sessions also expire on a machine that is never shut down in order.
	absenceStep = time.Hour
)

// A sessionTable knows which connection owns each client id. It starts and ends the
// sessions, and publishes wills when they are due.
type sessionTable struct {
	limits      *Limits
	wills       willPublisher
	refusals    *refusalCounts
	sessionDeps *sessionDeps

	mu       sync.Mutex
	owners   map[string]*claim // owners has the newest claim to each client id.
	arrivals arrivals
	entries  map[string]*sessionEntry
	timers   *timers.Queue[*sessionEntry]

	// persistent counts the sessions that outlive their connection, and the places that
	// claims have reserved for such sessions. It is at most MaxSessions.
	persistent int
	lastNumber uint64 // lastNumber is the number of the newest session.

	closed   bool
	closedAt time.Duration // closedAt is on the clock of timers.
}

// A willPublisher passes on a will. It is the router.
type willPublisher interface {
	publish(m *Message, from *session) error
}

// A claimant is what the table needs of the connection that makes a claim.
type claimant interface {
	end(Cause, codec.Code)
	kick(code codec.Code, err error)
	waitReleased()
}

// A claim is one connection's hold on a client id and on its session. It goes through
// acquire, openSession and release, all called by the goroutine that reads the connection.
type claim struct {
	id         string
	peer       Peer
	conn       claimant
	acceptedAt moment
	inherits   bool // inherits is set if another user's session may pass to this connection.

	// These fields say what happens after the connection. A DISCONNECT may change the expiry.
	expiry    time.Duration
	willDelay time.Duration

	// publishing is held while the client's message or will is passed on, so that no
	// message follows the will. It guards will and willPublished.
	publishing    sync.Mutex
	will          *Message
	willPublished bool

	// revoked is set if the Peer has failed a Recheck. Its session and its will are then discarded.
	revoked atomic.Bool

	// The table's lock guards these fields.
	reserved bool          // reserved is set while the claim, and not yet its session, counts as persistent.
	entry    *sessionEntry // entry is nil until openSession.
}

// persistent reports whether the client wants its session to outlive the connection.
func (c *claim) persistent() bool { return c.expiry > 0 }

// takeWill returns the will, if it has not been taken before.
func (c *claim) takeWill() *Message {
	c.publishing.Lock()
	defer c.publishing.Unlock()
	will := c.will
	c.will = nil
	return will
}

// A sessionEntry is what the table knows of a session. The table's lock guards it.
type sessionEntry struct {
	session    *session
	claim      *claim // claim is nil between connections.
	persistent bool   // persistent is set if the session is stored, and counts against MaxSessions.
	expiry     time.Duration
	timer      timers.Timer[*sessionEntry]

	// replacedFilters are those of the session that a clean start replaced. They are
	// still stored, in case the client subscribes to them again.
	replacedFilters []string

	// These fields are used only between connections.
	disconnectedAt time.Duration // disconnectedAt is on the clock of the table's timers.
	will           *Message      // will waits for its delay.
}

func newSessionTable(limits *Limits, catchingUp func() bool, wills willPublisher, refusals *refusalCounts, deps *sessionDeps) *sessionTable {
	t := &sessionTable{
		limits: limits, wills: wills, refusals: refusals, sessionDeps: deps,
		owners: map[string]*claim{}, entries: map[string]*sessionEntry{}, arrivals: arrivals{waiting: map[string][]*arrival{}},
	}
	t.timers = timers.New(timers.NewClock(0).Start(), &t.mu, t.timerFiredLocked)
	t.timers.Postpone = catchingUp
	return t
}

func (t *sessionTable) size() (connections, sessions int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.owners), len(t.entries)
}

func (t *sessionTable) contains(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[id] != nil
}

// connected returns the sessions that have a connection.
func (t *sessionTable) connected() []*session {
	t.mu.Lock()
	defer t.mu.Unlock()
	sessions := make([]*session, 0, len(t.owners))
	for _, c := range t.owners {
		if c.entry != nil {
			sessions = append(sessions, c.entry.session)
		}
	}
	return sessions
}

// arrive gives a CONNECT its place in the order of arrival. Depart must follow.
func (t *sessionTable) arrive(id string, a *arrival) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.arrivals.add(id, a)
	if t.closed {
		a.cancel(errClosed)
	}
}

// depart removes an arrival once its CONNECT has been admitted or refused.
func (t *sessionTable) depart(id string, a *arrival) {
	a.cancel(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.arrivals.remove(id, a)
}

// acquire attaches the claim's Peer, and returns once no other connection holds its
// client id. After an error nothing has changed. Otherwise release must follow.
func (t *sessionTable) acquire(c *claim, a *arrival) error {
	previous, err := t.replaceOwner(c, a)
	if previous != nil {
		// Waiting for the previous owner is enough, since it waited for its own predecessor.
		previous.conn.end(TakenOver, codec.SessionTakenOver)
		previous.conn.waitReleased()
	}
	return err
}

func (t *sessionTable) replaceOwner(c *claim, a *arrival) (previous *claim, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	previous, e := t.owners[c.id], t.entries[c.id]
	hasPersistent := e != nil && e.persistent
	needsPlace := c.persistent() && !hasPersistent
	if err := t.arrivals.check(c.id, a, previous); err != nil {
		return nil, err
	}
	switch {
	case previous == nil && len(t.owners) >= t.limits.MaxConnections:
		return nil, &LimitError{"max_connections", t.limits.MaxConnections}
	case hasPersistent && !c.inherits && e.session.isProtectedFrom(c.peer.User()):
		return nil, fmt.Errorf("%w: another user has a session under this client id", ErrNotAuthorized)
	case needsPlace && t.persistent >= t.limits.MaxSessions:
		return nil, &LimitError{"max_sessions", t.limits.MaxSessions}
	}
	if err := c.peer.Attach(); err != nil {
		return nil, err
	}
	if needsPlace {
		// The session is opened later, and by then others may have asked for the same place.
		c.reserved = true
		t.persistent++
	}
	t.owners[c.id] = c
	t.arrivals.admitted(c.id, a)
	return previous, nil
}

// openSession resumes or starts the session for a claim that has been acquired.
func (t *sessionTable) openSession(c *claim, cleanStart bool) (s *session, resumed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unreserveLocked(c)
	user, e := c.peer.User(), t.entries[c.id]
	if e != nil && c.inherits {
		e.session.user = user
	}
	switch {
	case e == nil:
		e = t.addLocked(c.id, user, c.persistent(), 0)
	case e.session.user == user && !cleanStart:
		resumed = true
		t.timers.Stop(&e.timer)
		e.will = nil
	case e.session.user == user && c.persistent():
		e = t.replaceKeepingStoredLocked(e)
	default:
		t.discardLocked(e)
		e = t.addLocked(c.id, user, c.persistent(), 0)
	}
	c.entry, e.claim, e.expiry = e, c, c.expiry
	// The session gets a copy, since a pointer into the claim would keep the connection in memory.
	e.session.peer.Store(new(c.peer))
	if c.persistent() {
		t.putTermsLocked(e, 0)
	} else if e.persistent {
		t.eraseLocked(e)
	}
	t.setPersistentLocked(e, c.persistent())
	return e.session, resumed
}

// replaceKeepingStoredLocked replaces a session with an empty one, to which its stored
// values pass. A client that then subscribes as it did before causes no write.
func (t *sessionTable) replaceKeepingStoredLocked(old *sessionEntry) *sessionEntry {
	filters := old.session.filters()
	t.setPersistentLocked(old, false)
	t.discardLocked(old)

	e := t.addLocked(old.session.id, old.session.user, true, old.session.durable.reusableID())
	e.session.writer.inherit(&old.session.writer)
	e.replacedFilters = filters
	if len(filters) > 0 {
		t.timers.Set(&e.timer, t.timers.Now()+resubscribeTime)
	}
	return e
}

// release ends a claim. Its session is kept or discarded, and its will becomes due.
func (t *sessionTable) release(c *claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.owners[c.id] == c {
		delete(t.owners, c.id)
	}
	t.unreserveLocked(c)
	e := c.entry
	if e == nil {
		return
	}
	e.claim = nil
	revoked := c.revoked.Load()
	if !revoked {
		e.will = c.takeWill()
	}
	resumable := e.session.detach()
	if !resumable || !c.persistent() || revoked {
		t.discardLocked(e)
		return
	}
	e.expiry, e.disconnectedAt = c.expiry, t.timers.Now()
	t.putTermsLocked(e, 0) // A DISCONNECT may have changed the expiry.
	t.eraseReplacedFiltersLocked(e)
	if e.will != nil && c.willDelay > 0 && !t.closed {
		t.timers.Set(&e.timer, e.disconnectedAt+min(c.willDelay, e.expiry))
	} else {
		t.scheduleExpiryLocked(e)
		t.publishWillLocked(e)
	}
}

// recheck asks the Peer of each session whether it may stay. It holds no lock while it asks.
func (t *sessionTable) recheck() {
	t.mu.Lock()
	entries := slices.Collect(maps.Values(t.entries))
	t.mu.Unlock()
	for _, e := range entries {
		peer := e.session.peer.Load()
		if peer == nil {
			continue
		}
		changed, err := (*peer).Recheck()
		if err != nil {
			t.revoke(e, peer, err)
		} else if changed {
			e.session.resendFeed()
		}
	}
}

func (t *sessionTable) kick(clientID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The owner may still be waiting for its predecessor, and so have no session yet.
	c := t.owners[clientID]
	if c == nil {
		return false
	}
	c.conn.end(Kicked, codec.AdministrativeAction)
	return true
}

// revoke ends a session whose Peer has failed a Recheck, unless the session has ended
// or passed to another Peer since.
func (t *sessionTable) revoke(e *sessionEntry, peer *Peer, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries[e.session.id] != e || e.session.peer.Load() != peer {
		return
	}
	if e.claim != nil {
		e.claim.revoked.Store(true)
		e.claim.conn.kick(codec.NotAuthorized, err)
		return
	}
	e.will = nil
	t.discardLocked(e)
}

// restore adds a session from before a restart, and returns how many of its messages
// no longer fit the limits.
func (t *sessionTable) restore(loaded *loadedSession) (dropped int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.persistent >= t.limits.MaxSessions {
		return 0, &LimitError{"max_sessions", t.limits.MaxSessions}
	}
	e := t.addLocked(loaded.id, loaded.terms.user, true, loaded.terms.queue)
	e.expiry, e.disconnectedAt = loaded.terms.expiry, t.timers.Now()-loaded.terms.away
	t.setPersistentLocked(e, true)
	t.scheduleExpiryLocked(e)
	if e.session.durable.storedID() != loaded.terms.queue {
		t.putTermsLocked(e, loaded.terms.away)
	}
	return e.session.restore(loaded), nil
}

// close refuses further claims, stops the clock of expiry, and publishes the wills
// that wait for their delay. It returns the claims that have a session.
func (t *sessionTable) close() (connected []*claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed, t.closedAt = true, t.timers.Now()
	t.timers.Close()
	t.arrivals.close()
	for _, e := range t.entries {
		t.publishWillLocked(e)
		if e.claim != nil {
			connected = append(connected, e.claim)
		}
	}
	return connected
}

// publishWillEarly publishes the will of a client that is still connected, so that the
// other clients can be sent it before their own connections are closed.
func (t *sessionTable) publishWillEarly(c *claim) {
	c.publishing.Lock()
	defer c.publishing.Unlock()
	if !c.revoked.Load() {
		c.willPublished = t.publishWill(c.will, c.peer, c.entry.session)
		c.will = nil
	}
}

// saveTerms stores how long each client has been away, and returns the sessions. It is
// called once all connections are gone. The time since close does not count.
func (t *sessionTable) saveTerms() []*session {
	t.mu.Lock()
	defer t.mu.Unlock()
	sessions := make([]*session, 0, len(t.entries))
	for _, e := range t.entries {
		t.putTermsLocked(e, max(0, t.closedAt-e.disconnectedAt))
		sessions = append(sessions, e.session)
	}
	return sessions
}

func (t *sessionTable) addLocked(id, user string, persistent bool, queueID uint64) *sessionEntry {
	t.lastNumber++
	e := &sessionEntry{session: newSession(t.sessionDeps, id, user, t.lastNumber, persistent, queueID)}
	e.timer.Owner = e
	t.entries[id] = e
	return e
}

// discardLocked ends a session that has no connection, and publishes its will.
func (t *sessionTable) discardLocked(e *sessionEntry) {
	delete(t.entries, e.session.id)
	if e.persistent {
		t.eraseLocked(e)
	}
	t.setPersistentLocked(e, false)
	t.timers.Stop(&e.timer)
	e.session.discard()
	t.publishWillLocked(e)
}

func (t *sessionTable) setPersistentLocked(e *sessionEntry, persistent bool) {
	if e.persistent {
		t.persistent--
	}
	e.persistent = persistent
	if e.persistent {
		t.persistent++
	}
}

func (t *sessionTable) unreserveLocked(c *claim) {
	if c.reserved {
		c.reserved = false
		t.persistent--
	}
}

// timerFiredLocked does whichever job a session's timer was set for.
func (t *sessionTable) timerFiredLocked(e *sessionEntry) {
	switch away := t.timers.Now() - e.disconnectedAt; {
	case e.claim != nil:
		t.eraseReplacedFiltersLocked(e)
	case away >= e.expiry:
		if e.expiry == t.limits.SessionExpiry {
			t.refusals.add("session_expiry")
		}
		t.discardLocked(e)
	default:
		t.publishWillLocked(e)
		if away >= absenceStep {
			t.putTermsLocked(e, away)
		}
		t.scheduleExpiryLocked(e)
	}
}

// scheduleExpiryLocked sets the timer for the session's expiry, or for the next multiple
// of absenceStep if that is sooner. All sessions thus store their absence in one commit.
func (t *sessionTable) scheduleExpiryLocked(e *sessionEntry) {
	now := t.timers.Now()
	nextStep := now.Truncate(absenceStep) + absenceStep
	t.timers.Set(&e.timer, now+min(nextStep-now, e.expiry-(now-e.disconnectedAt)))
}

func (t *sessionTable) publishWillLocked(e *sessionEntry) {
	will := e.will
	e.will = nil
	if will != nil {
		t.publishWill(will, *e.session.peer.Load(), e.session)
	}
}

// publishWill reports whether there is a will, and the Peer lets it be published.
func (t *sessionTable) publishWill(will *Message, peer Peer, from *session) bool {
	allowed := will != nil && peer.Will(will)
	if !allowed {
		return false
	}
	if err := t.wills.publish(will, from); err != nil {
		will.Retain = false // There is no room to retain it, and no client to tell so.
		_ = t.wills.publish(will, from)
	}
	return true
}

// putTermsLocked stores the terms of a session whose client has been away for so long.
func (t *sessionTable) putTermsLocked(e *sessionEntry, away time.Duration) {
	e.session.writer.putTerms(sessionTerms{user: e.session.user, expiry: e.expiry, away: away, queue: e.session.durable.storedID()})
}

// eraseLocked takes a session off the disk.
func (t *sessionTable) eraseLocked(e *sessionEntry) {
	e.session.writer.eraseTerms()
	t.eraseReplacedFiltersLocked(e)
	for _, filter := range e.session.filters() {
		e.session.writer.eraseSubscription(filter)
	}
}

// eraseReplacedFiltersLocked erases the subscriptions from before a clean start that the
// client has not made again.
func (t *sessionTable) eraseReplacedFiltersLocked(e *sessionEntry) {
	e.session.eraseUnusedFilters(e.replacedFilters)
	e.replacedFilters = nil
}
