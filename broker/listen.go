package broker

import (
	"container/list"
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

	// maxAdmitting caps the CONNECTs larger than plainConnectSize that are being
	// read or wait for the Handler, in bytes. Smaller ones are capped in number.
	maxAdmitting     = 8 << 20
	plainConnectSize = 1 << 10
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
			for b.evict(&b.pending, 0) != nil { // their descriptors are better spent on a client that talks
			}
			time.Sleep(acceptPause)
		default:
			// Meanwhile further sockets wait in the kernel's backlog.
			for !b.open(l, nc) {
				if b.evict(&b.pending, b.cfg.Limits.MaxPendingConnections) == nil {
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

// reserve counts a large CONNECT that c is about to read. Others that have
// stalled halfway give way to it.
func (b *Broker) reserve(c *conn, size int64) bool {
	for b.admitting.Add(size) > maxAdmitting {
		b.admitting.Add(-size)
		stalled := b.evict(&b.unfinished, 0)
		if stalled == nil {
			return false
		}
		<-stalled.done
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	c.unfinished = b.unfinished.PushBack(c)
	return true
}

// evict closes the oldest in a list of sockets that have not sent CONNECT, if
// there are at least so many and it has had its allowance.
func (b *Broker) evict(from *list.List, atLeast int) (oldest *conn) {
	b.mu.Lock()
	if from.Len() >= max(atLeast, 1) {
		oldest = from.Front().Value.(*conn)
	}
	if oldest == nil || time.Since(oldest.accepted) < connectAllowance {
		b.mu.Unlock()
		return nil
	}
	from.Remove(from.Front())
	b.mu.Unlock()

	b.refusals.add("max_pending_connections")
	b.cfg.Log.Warn("closing a socket that has not sent CONNECT, to make room", "address", oldest.socket.nc.RemoteAddr())
	oldest.end(Lost, packets.CodeSuccess)
	return oldest
}

// settle takes c off the sockets that have yet to send CONNECT.
func (b *Broker) settle(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending.Remove(c.pending) // nothing, if it was before
	if c.unfinished != nil {
		b.unfinished.Remove(c.unfinished)
	}
}
