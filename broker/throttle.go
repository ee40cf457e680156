package broker

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A throttle holds one connection to MaxPublishRate, by making the goroutine that reads it
// wait. The client's bytes then back up in TCP, so nothing is lost or held in memory. The
// wait does not count against the keepalive, which runs only during reads.
type throttle struct {
	limiter  *rate.Limiter
	conn     *conn
	stopping <-chan struct{}
	delayed  *atomic.Uint64 // delayed counts the messages that had to wait, on all connections.
}

// newThrottle returns nil if there is no limit. The limit is lifted once stopping is
// closed: a broker that stops waits for acknowledgements, which may lie behind many messages.
func newThrottle(perSecond int, c *conn, stopping <-chan struct{}, delayed *atomic.Uint64) *throttle {
	if perSecond <= 0 {
		return nil
	}
	return &throttle{limiter: rate.NewLimiter(rate.Limit(perSecond), perSecond), conn: c, stopping: stopping, delayed: delayed}
}

// wait returns nil once the next message may be read, or an error if the connection is
// ended before that.
func (t *throttle) wait() error {
	if t == nil {
		return nil
	}
	delay := t.limiter.Reserve().Delay()
	if delay == 0 {
		return nil
	}
	t.delayed.Add(1)
	due := time.After(delay)
	t.conn.endBatch() // The answers to the client's earlier packets do not wait.
	select {
	case <-due:
	case <-t.stopping:
	case <-t.conn.ended.done():
		return errInterrupted
	}
	return nil
}
