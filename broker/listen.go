package broker

import (
	"errors"
	"net"
	"time"
)

// acceptPause is the wait after a failed accept. The usual cause is that file
// descriptors have run out, which passes.
const acceptPause = 100 * time.Millisecond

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
			time.Sleep(acceptPause)
		default:
			b.open(nc)
		}
	}
}

func (b *Broker) open(nc net.Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		_ = nc.Close()
		return
	}
	c := newConn(b, nc)
	b.conns[c] = struct{}{}
	b.wg.Go(c.run)
}
