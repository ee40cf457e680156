package ordering

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type funcPool = Pool[int, func()]

// fixed is a pool of n workers with limits too wide to matter.
func fixed(n int) Config {
	return Config{MinWorkers: n, MaxWorkers: n, MaxQueued: 1 << 20, MaxBlocked: 1 << 20, IdleTimeout: time.Minute}
}

func newPool(tb testing.TB, cfg Config) *funcPool {
	tb.Helper()
	p, err := New(cfg, func(_ int, task func()) { task() })
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return p
}

// newGate returns a task that waits until release is called or the test ends.
// Call it after newPool, so that it opens before the pool drains.
func newGate(t *testing.T) (hold, release func()) {
	open := make(chan struct{})
	release = sync.OnceFunc(func() { close(open) })
	t.Cleanup(release)
	return func() { <-open }, release
}

func nothing() {}

func submit(t *testing.T, p *funcPool, key int, task func()) {
	t.Helper()
	if err := p.Submit(key, task); err != nil {
		t.Fatalf("Submit(%d): %v", key, err)
	}
}

func wantRefusal(t *testing.T, p *funcPool, key int, want error) {
	t.Helper()
	if err := p.Submit(key, func() { t.Error("a refused task ran") }); !errors.Is(err, want) {
		t.Fatalf("Submit(%d) = %v, want %v", key, err, want)
	}
}

func resize(t *testing.T, p *funcPool, cfg Config) {
	t.Helper()
	if err := p.Resize(cfg); err != nil {
		t.Fatal(err)
	}
}

func wantStats(t *testing.T, p *funcPool, want Stats) {
	t.Helper()
	if got := p.Stats(); got != want {
		t.Fatalf("stats:\n got %+v\nwant %+v", got, want)
	}
}

func wantWorkers(t *testing.T, p *funcPool, want int) {
	t.Helper()
	if got := p.Stats().Workers; got != want {
		t.Fatalf("%d workers, want %d", got, want)
	}
}

// pass moves the bubble's clock on and lets the pool react.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
