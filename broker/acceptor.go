package broker

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/broker/internal/codec"
)

// acceptPause is the wait before accepting is tried again. The usual cause of a
// failure is that file descriptors have run out, which passes.
const acceptPause = 50 * time.Millisecond

// An acceptor accepts connections, and runs the goroutine that reads each of them.
type acceptor struct {
	handshake func(*conn, net.Listener) error
	pending   *pendingConns
	deps      *connDeps
	wg        sync.WaitGroup // wg counts the goroutines of listeners, and the connections, parked or not.

	mu        sync.Mutex
	closed    bool
	listeners []net.Listener
	conns     []*conn // conns has each connection at its place.
}

func newAcceptor(handshake func(*conn, net.Listener) error, pending *pendingConns, deps *connDeps) *acceptor {
	a := &acceptor{handshake: handshake, pending: pending, deps: deps}
	deps.resume = a.resume
	return a
}

func (a *acceptor) serve(l net.Listener) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		_ = l.Close()
		return
	}
	a.listeners = append(a.listeners, l)
	a.wg.Go(func() { a.acceptLoop(l) })
}

func (a *acceptor) acceptLoop(l net.Listener) {
	for {
		nc, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			a.deps.log.Warn("cannot accept connections; retrying", "address", l.Addr(), "error", err)
			a.pending.evictAll() // Their file descriptors are better spent on clients that send something.
			time.Sleep(acceptPause)
		default:
			// While this socket waits for room, later ones wait in the kernel's backlog.
			for !a.tryStart(l, nc) {
				evicted := a.pending.makeRoom()
				if !evicted {
					time.Sleep(acceptPause)
				}
			}
		}
	}
}

// tryStart takes charge of nc, unless too many connections have yet to send CONNECT.
func (a *acceptor) tryStart(l net.Listener, nc net.Conn) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		_ = nc.Close()
		return true
	}
	c := newConn(nc, a.deps)
	added := a.pending.add(c)
	if !added {
		return false
	}
	c.place, a.conns = int32(len(a.conns)), append(a.conns, c)
	a.wg.Add(1)
	go a.run(c, func() error {
		if err := a.handshake(c, l); err != nil {
			return err
		}
		return c.readUntilIdle()
	})
	return true
}

// resume starts the next goroutine of a connection whose client was idle.
func (a *acceptor) resume(c *conn) { go a.run(c, c.readOn) }

// run calls read, which returns nil if the client is idle. Otherwise the connection is closed.
func (a *acceptor) run(c *conn, read func() error) {
	var err error
	returned := c.guard(func() { err = read() })
	if returned && err == nil {
		return
	}
	defer a.wg.Done()
	c.close(err)
	a.remove(c)
}

// remove gives the place of c to the last connection.
func (a *acceptor) remove(c *conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	last := len(a.conns) - 1
	a.conns[last].place, a.conns[c.place] = c.place, a.conns[last]
	a.conns = slices.Delete(a.conns, last, last+1)
}

// closeListeners stops accepting, for good.
func (a *acceptor) closeListeners() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	for _, l := range a.listeners {
		_ = l.Close()
	}
}

// closeConns ends every connection and waits for all goroutines. It is called after
// closeListeners.
func (a *acceptor) closeConns() {
	a.mu.Lock()
	conns := slices.Clone(a.conns)
	a.mu.Unlock()
	for _, c := range conns {
		c.end(Shutdown, codec.ServerShuttingDown)
	}
	a.wg.Wait()
	a.deps.close()
}
