package broker

import (
	"container/list"
	"log/slog"
	"sync"
	"time"

	"example.com/rollcall/broker/internal/codec"
)

const (
	// minConnectTime is the least time that a connection gets to send CONNECT,
	// however many others want its place.
	minConnectTime = time.Second

	// A CONNECT with a body of more than largeConnectSize bytes is large. While large
	// ones are being read or wait for the Handler, maxLargeConnectBytes caps their
	// total. Smaller ones are only capped in number.
	largeConnectSize     = 1 << 10
	maxLargeConnectBytes = 8 << 20
)

// pendingConns bounds what strangers can make the broker hold: the connections that
// have yet to send CONNECT, and the memory of large CONNECTs.
type pendingConns struct {
	limits *Limits
	log    *slog.Logger

	mu         sync.Mutex
	all        connQueue
	large      connQueue // large holds the connections that are partway through a large CONNECT.
	largeBytes int       // largeBytes is at most maxLargeConnectBytes.
}

func newPendingConns(limits *Limits, log *slog.Logger) *pendingConns {
	return &pendingConns{limits: limits, log: log}
}

// add reports whether there was room for a new connection.
func (p *pendingConns) add(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all.len() >= p.limits.MaxPendingConnections {
		return false
	}
	p.all.push(c)
	return true
}

// remove forgets a connection that has sent its CONNECT, or never will.
func (p *pendingConns) remove(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all.remove(c)
	p.large.remove(c)
}

// reserve counts a large CONNECT that c is about to read, and reports whether there
// is room for it. Connections that have stalled partway through one are evicted to
// make that room.
func (p *pendingConns) reserve(c *conn, size int) bool {
	for !p.tryReserve(c, size) {
		stalled := p.evict(&p.large, 0)
		if stalled == nil {
			return false
		}
		stalled.waitReleased()
	}
	return true
}

func (p *pendingConns) tryReserve(c *conn, size int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.largeBytes+size > maxLargeConnectBytes {
		return false
	}
	p.largeBytes += size
	p.large.push(c)
	return true
}

// unreserve undoes reserve, once the CONNECT has been answered or has failed.
func (p *pendingConns) unreserve(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.largeBytes -= size
}

// makeRoom reports whether it evicted a connection because the limit is reached.
func (p *pendingConns) makeRoom() bool {
	return p.evict(&p.all, p.limits.MaxPendingConnections) != nil
}

// evictAll evicts every connection that has had minConnectTime.
func (p *pendingConns) evictAll() {
	for p.evict(&p.all, 0) != nil {
	}
}

// evict ends and returns the oldest connection in q. It returns nil instead if q
// holds fewer than minLen, or if that connection has not had minConnectTime.
func (p *pendingConns) evict(q *connQueue, minLen int) *conn {
	p.mu.Lock()
	c := q.oldest()
	if c == nil || q.len() < minLen || c.deps.now()-c.acceptedAt < minConnectTime {
		p.mu.Unlock()
		return nil
	}
	q.remove(c)
	p.mu.Unlock()

	c.noteSilence("max_pending_connections", errEvicted)
	p.log.Warn("closing a socket that has not sent CONNECT, to make room", "address", c.socket.remoteAddr())
	c.end(Lost, codec.Success)
	return c
}

// A connQueue holds connections in the order of their arrival, and can remove any
// of them in constant time. The zero connQueue is empty.
type connQueue struct {
	order    list.List
	elements map[*conn]*list.Element
}

func (q *connQueue) len() int { return q.order.Len() }

func (q *connQueue) push(c *conn) {
	if q.elements == nil {
		q.elements = map[*conn]*list.Element{}
	}
	q.elements[c] = q.order.PushBack(c)
}

// remove does nothing if c is not in the queue.
func (q *connQueue) remove(c *conn) {
	if e := q.elements[c]; e != nil {
		q.order.Remove(e)
		delete(q.elements, c)
	}
}

// oldest returns nil if the queue is empty.
func (q *connQueue) oldest() *conn {
	if e := q.order.Front(); e != nil {
		return e.Value.(*conn)
	}
	return nil
}
