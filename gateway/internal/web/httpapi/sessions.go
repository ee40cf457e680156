package httpapi

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxSessions caps the table. Past it, the user with the most sessions loses the one
	// that has gone unused the longest, so that nobody can log everyone else out.
	maxSessions = 1024

	// A session ends when it has not been used for sessionIdle, and at the latest after sessionLife.
	sessionIdle = 12 * time.Hour
	sessionLife = 30 * 24 * time.Hour
)

// A session is a browser's login.
type session struct {
	key       sessionKey
	csrfToken string
	expires   time.Time

	// Requests share viewer, so only its User and Copy may be called. Each request works on a copy.
	viewer Viewer

	lastUsed time.Time // The table's lock guards this.
	ended    atomic.Bool
}

// A sessionKey is the hash of a cookie, so the time that a lookup takes tells nothing of any cookie.
type sessionKey [sha256.Size]byte

// A sessionViewer is a viewer whose Welcome also turns false when the session ends.
type sessionViewer struct {
	Viewer
	session *session
}

func (v sessionViewer) Welcome() bool {
	return !v.session.ended.Load() && time.Now().Before(v.session.expires) && v.Viewer.Welcome()
}

// A sessionTable holds the sessions, in memory only: a restart ends them all.
type sessionTable struct {
	mu    sync.Mutex
	byKey map[sessionKey]*session // It has at most maxSessions.
}

// begin returns a new session, and the secret that its cookie holds.
func (t *sessionTable) begin(viewer Viewer) (s *session, secret string) {
	secret, now := rand.Text(), time.Now()
	s = &session{key: sha256.Sum256([]byte(secret)), csrfToken: rand.Text(), expires: now.Add(sessionLife), viewer: viewer, lastUsed: now}
	t.sweep()
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byKey) >= maxSessions {
		t.endLocked(t.mostExpendableLocked())
	}
	t.byKey[s.key] = s
	return s, secret
}

func (t *sessionTable) mostExpendableLocked() (chosen *session) {
	held := map[string]int{}
	for _, s := range t.byKey {
		held[s.viewer.User()]++
	}
	most := 0
	for _, s := range t.byKey {
		if n := held[s.viewer.User()]; n > most || n == most && s.lastUsed.Before(chosen.lastUsed) {
			chosen, most = s, n
		}
	}
	return chosen
}

// resume returns the viewer for one request of a session, unless that has ended.
func (t *sessionTable) resume(secret string) (sessionViewer, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.byKey[sha256.Sum256([]byte(secret))]
	if s == nil {
		return sessionViewer{}, false
	}
	v, ok := t.checkLocked(s)
	s.lastUsed = time.Now()
	return v, ok
}

// checkLocked ends a session whose time is up, or whose user is no longer welcome.
func (t *sessionTable) checkLocked(s *session) (sessionViewer, bool) {
	v := sessionViewer{s.viewer.Copy(), s}
	if time.Since(s.lastUsed) >= sessionIdle || !v.Welcome() {
		t.endLocked(s)
		return sessionViewer{}, false
	}
	return v, true
}

func (t *sessionTable) end(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLocked(s)
}

func (t *sessionTable) endLocked(s *session) {
	s.ended.Store(true)
	delete(t.byKey, s.key)
}

func (t *sessionTable) sweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.byKey {
		t.checkLocked(s)
	}
}

// sweepAtReloads ends sessions as soon as a reload removes their user. Otherwise a later reload
// that puts the user back would revive them.
func (t *sessionTable) sweepAtReloads(ctx context.Context, backend Backend) {
	for {
		reloaded := backend.Reloaded()
		t.sweep()
		select {
		case <-reloaded:
		case <-ctx.Done():
			return
		}
	}
}
