package e2e

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A wan is the way from a site to a centre. Its address outlasts the centre's.
type wan struct {
	addr        string
	up, down    atomic.Int64 // These count the bytes so far.
	connections atomic.Int64
	slow        atomic.Bool

	mu      sync.Mutex
	target  string
	broken  bool
	stalled bool  // While this is set, nothing goes up.
	cutAt   int64 // Unless this is 0, the connections end once up reaches it.
	era     context.Context
	endEra  context.CancelFunc
}

func newWAN(t *testing.T, target string) *wan {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	w := &wan{addr: l.Addr().String(), target: target}
	w.era, w.endEra = context.WithCancel(context.Background())
	var wg sync.WaitGroup
	t.Cleanup(func() {
		_ = l.Close()
		w.cut()
		wg.Wait()
	})
	wg.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { w.carry(conn) })
		}
	})
	return w
}

func (w *wan) carry(site net.Conn) {
	defer site.Close()
	w.mu.Lock()
	target, broken, era := w.target, w.broken, w.era
	w.mu.Unlock()
	if broken {
		return
	}
	centre, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	w.connections.Add(1)
	hangUp := func() { _, _ = site.Close(), centre.Close() }
	defer context.AfterFunc(era, hangUp)()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		defer hangUp()
		_, _ = io.Copy(site, io.TeeReader(centre, meter(w.cameDown)))
	})
	defer hangUp()
	_, _ = io.Copy(centre, io.TeeReader(site, meter(func(n int) {
		if w.wentUp(n) {
			<-era.Done()
			hangUp()
		}
	})))
}

// A meter is told the size of each write.
type meter func(n int)

func (m meter) Write(p []byte) (int, error) {
	m(len(p))
	return len(p), nil
}

func (w *wan) cameDown(n int) {
	w.down.Add(int64(n))
	if w.slow.Load() {
		time.Sleep(time.Duration(n) * time.Second / 10e6)
	}
}

// slowDown lets at most 10 MB a second come down, which is less than a broker can write.
func (w *wan) slowDown() { w.slow.Store(true) }

func (w *wan) wentUp(n int) (held bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if total := w.up.Add(int64(n)); w.cutAt > 0 && total >= w.cutAt {
		w.cutAt = 0
		w.dropLocked()
		return true
	}
	return w.stalled
}

func (w *wan) dropLocked() {
	w.endEra()
	w.era, w.endEra = context.WithCancel(context.Background())
}

func (w *wan) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// cut ends the connections, and lets no new one through until mend.
func (w *wan) cut()  { w.change(func() { w.broken = true; w.dropLocked() }) }
func (w *wan) mend() { w.change(func() { w.broken = false }) }

// stall stops reading from the site, and leaves its socket open.
func (w *wan) stall() { w.change(func() { w.stalled = true }) }

// dropAfter ends the connections once, when n more bytes have gone up.
func (w *wan) dropAfter(n int64) { w.change(func() { w.cutAt = w.up.Load() + n }) }

func (w *wan) leadTo(target string) { w.change(func() { w.target = target }) }
