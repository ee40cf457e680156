package httpapi

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
)

// connections keeps to maxConnections by closing an old one for each new one.
// Refusing the new one instead would let silent sockets lock everybody out.
type connections struct {
	open sync.WaitGroup

	mu      sync.Mutex
	waiting []net.Conn // These connections are not being served. The first has waited longest.
	served  int        // The sum of len(waiting) and served is at most maxConnections.
}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// track is the server's ConnState hook.
func (cs *connections) track(c net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		cs.open.Add(1)
		if oldest := cs.add(c); oldest != nil {
			oldest.Close()
		}
	case http.StateClosed, http.StateHijacked:
		cs.mu.Lock()
		cs.removeLocked(c)
		cs.mu.Unlock()
		cs.open.Done()
	}
}

// add returns the connection that has to make room for c, if any.
func (cs *connections) add(c net.Conn) (oldest net.Conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.waiting = append(cs.waiting, c)
	if len(cs.waiting)+cs.served > maxConnections {
		oldest = cs.waiting[0]
		cs.removeLocked(oldest)
	}
	return oldest
}

// keep protects a request's connection from being closed for room, until done is called.
func (cs *connections) keep(r *http.Request) (done func()) {
	c, _ := r.Context().Value(connKey{}).(net.Conn)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if !cs.removeLocked(c) {
		return func() {} // The connection has been closed to make room.
	}
	cs.served++
	return func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		cs.served--
		cs.waiting = append(cs.waiting, c)
	}
}

func (cs *connections) removeLocked(c net.Conn) bool {
	i := slices.Index(cs.waiting, c)
	if i >= 0 {
		cs.waiting = slices.Delete(cs.waiting, i, i+1)
	}
	return i >= 0
}
