package broker

import (
	"errors"
	"net"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	// acceptPause is the wait before accepting is tried again. The usual cause
	// of a failure is that file descriptors have run out, which passes.
	acceptPause = 50 * time.Millisecond

	// connectAllowance is the least time that a socket gets to send CONNECT,
	// however many others want its place.
	connectAllowance = time.Second
)

// Serve accepts clients on l, in the background, until [Broker.Close] closes it.
func (b *Broker) Serve(l net.Listener) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		_ = l.Close()
		return
	}
	b.listeners = append(b.listeners, l)
	b.wg.Go(func() { b.accept(l) })
}

func (b *Broker) accept(l net.Listener) {
	for {
		nc, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			b.cfg.Log.Warn("cannot accept connections; retrying", "address", l.Addr(), "error", err)
			for b.evict(0) { // their descriptors are better spent on a client that talks
			}
			time.Sleep(acceptPause)
		default:
			// Meanwhile further sockets wait in the kernel's backlog.
			for !b.open(l, nc) {
				if !b.evict(b.cfg.Limits.MaxPendingConnections) {
					time.Sleep(acceptPause)
				}
			}
		}
	}
}

// open takes charge of nc, unless too many sockets have yet to send CONNECT.
func (b *Broker) open(l net.Listener, nc net.Conn) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		_ = nc.Close()
		return true
	}
	if b.pending.Len() >= b.cfg.Limits.MaxPendingConnections {
		return false
	}
	c := newConn(b, l, nc)
	b.conns[c], c.pending = struct{}{}, b.pending.PushBack(c)
	b.wg.Go(c.start)
	return true
}

// evict closes the oldest socket that has not sent CONNECT, if at least so many
// have not and it has had its allowance.
func (b *Broker) evict(atLeast int) bool {
	b.mu.Lock()
	var oldest *conn
	if b.pending.Len() >= max(atLeast, 1) {
		oldest = b.pending.Front().Value.(*conn)
	}
	if oldest == nil || time.Since(oldest.accepted) < connectAllowance {
		b.mu.Unlock()
		return false
	}
	b.pending.Remove(oldest.pending)
	b.mu.Unlock()

	b.refusals.add("max_pending_connections")
	b.cfg.Log.Warn("closing a socket that has not sent CONNECT, to make room", "address", oldest.socket.nc.RemoteAddr())
	oldest.end(Lost, packets.CodeSuccess)
	return true
}

// settle takes c off the sockets that have yet to send CONNECT.
func (b *Broker) settle(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending.Remove(c.pending) // nothing, if it was before
}
