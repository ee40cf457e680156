package ordering

import (
	"bytes"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestEqualKeysNeverOverlapAndStartInOrder(t *testing.T) {
	const keys, each = 8, 1000
	p := newPool(t, fixed(4))
	var next [keys]int // unguarded, so that the race detector sees any overlap
	var submitters sync.WaitGroup
	for key := range keys {
		submitters.Go(func() {
			for i := range each {
				err := p.Submit(key, func() {
					if next[key] != i {
						t.Errorf("key %d ran task %d, want %d", key, i, next[key])
					}
					runtime.Gosched()
					next[key]++
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	submitters.Wait()
	p.Close()
	wantStats(t, p, Stats{Completed: keys * each})
}

func TestAcceptedTaskRunsOnceAndRejectedTaskNever(t *testing.T) {
	const submitters, each = 4, 2000
	cfg := Config{MinWorkers: 1, MaxWorkers: 4, MaxQueued: 2, MaxBlocked: 4, MaxBlockedPerKey: 2,
		GrowAfter: time.Microsecond, IdleTimeout: time.Microsecond}
	p := newPool(t, cfg)
	var want, got [submitters * each]int
	var wg sync.WaitGroup
	for s := range submitters {
		wg.Go(func() {
			cfg := cfg
			for i := s * each; i < (s+1)*each; i++ {
				if p.Submit(i%11, func() { got[i]++ }) == nil {
					want[i] = 1
				}
				if i%16 == 0 {
					cfg.MaxWorkers = 1 + i%5
					_ = p.Resize(cfg) // fails once another submitter has closed the pool
					runtime.Gosched()
				}
			}
			p.Close()
		})
	}
	wg.Wait()
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("task %d ran %d times, want %d", i, got[i], want[i])
		}
	}
}

func TestSubmitNeverWaitsForATask(t *testing.T) {
	p := newPool(t, fixed(2))
	var mu sync.Mutex
	var tasks sync.WaitGroup
	use := func(key int, task func()) {
		mu.Lock()
		defer mu.Unlock()
		p.HasRoom(key)
		p.Stats()
		tasks.Add(1)
		if err := p.Submit(key, func() { task(); tasks.Done() }); err != nil {
			t.Error(err)
			tasks.Done()
		}
	}
	for i := range 500 {
		use(i%7, func() { use(i%5, nothing) })
	}
	tasks.Wait()
}

// There is no synctest.Wait here: the numbers must hold before any worker has run.
func TestAdmissionIsExact(t *testing.T) {
	p := newPool(t, Config{MinWorkers: 2, MaxWorkers: 5, MaxQueued: 3, MaxBlocked: 3, MaxBlockedPerKey: 2, IdleTimeout: time.Hour})
	hold, release := newGate(t)
	for key, want := range []Stats{
		{Workers: 2, Running: 1},
		{Workers: 2, Running: 2},
		{Workers: 2, Running: 2, Ready: 1},
		{Workers: 2, Running: 2, Ready: 2},
		{Workers: 2, Running: 2, Ready: 3},
		{Workers: 3, Running: 3, Ready: 3},
		{Workers: 4, Running: 4, Ready: 3},
		{Workers: 5, Running: 5, Ready: 3},
	} {
		submit(t, p, key, hold)
		wantStats(t, p, want)
	}
	wantRefusal(t, p, 8, ErrQueueFull)

	const running, ready = 0, 7
	submit(t, p, running, hold)
	submit(t, p, running, hold)
	wantRefusal(t, p, running, ErrKeyFull)
	submit(t, p, ready, hold)
	wantRefusal(t, p, ready, ErrBlockedFull)
	wantRefusal(t, p, running, ErrKeyFull)

	release()
	p.Close()
	wantStats(t, p, Stats{Completed: 11, RejectedQueued: 1, RejectedBlocked: 1, RejectedPerKey: 2})
}

func TestSlowKeyOccupiesOneWorkerAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, DefaultConfig())
		hold, _ := newGate(t)
		for range 100 {
			submit(t, p, 0, hold)
		}
		for key := range 50 {
			submit(t, p, 1+key, nothing)
		}
		pass(time.Second)
		wantStats(t, p, Stats{Workers: 4, Running: 1, Blocked: 99, Completed: 50})
	})
}

func TestKeyGoesToTheBackOfTheLine(t *testing.T) {
	p := newPool(t, fixed(1))
	hold, release := newGate(t)
	submit(t, p, 0, hold)
	var got []int
	for _, key := range []int{1, 1, 1, 2, 2, 3} {
		submit(t, p, key, func() { got = append(got, key) })
	}
	release()
	p.Close()
	if want := []int{1, 2, 3, 1, 2, 1}; !slices.Equal(got, want) {
		t.Errorf("ran %v, want %v", got, want)
	}
}

func explode() { panic("boom") }

func TestPanicCostsNoWorkerAndDoesNotHoldUpItsKey(t *testing.T) {
	for _, tc := range []struct {
		frame string
		task  func()
		value any
	}{
		{"explode", explode, "boom"},
		{"Goexit", runtime.Goexit, errGoexit},
	} {
		t.Run(tc.frame, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var p *funcPool
				var reports uint64
				cfg := fixed(1)
				cfg.OnPanic = func(value any, stack []byte) {
					reports = p.Stats().Panics
					if value != tc.value || !bytes.Contains(stack, []byte(tc.frame)) {
						t.Errorf("OnPanic got %v at\n%s", value, stack)
					}
				}
				p = newPool(t, cfg)
				submit(t, p, 0, tc.task)
				submit(t, p, 0, nothing)
				submit(t, p, 0, tc.task)
				synctest.Wait()
				wantStats(t, p, Stats{Workers: 1, Completed: 3, Panics: 2})

				submit(t, p, 0, tc.task)
				p.Close()
				wantStats(t, p, Stats{Completed: 4, Panics: 3})
				if reports != 3 {
					t.Errorf("OnPanic heard of %d panics, want 3", reports)
				}
			})
		})
	}
}

func TestPanicIsLoggedByDefault(t *testing.T) {
	var out strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
	p := newPool(t, fixed(1))
	submit(t, p, 0, explode)
	p.Close()
	if got := out.String(); !strings.Contains(got, "panic=boom") || !strings.Contains(got, "explode") {
		t.Errorf("logged %q, want the value and the stack", got)
	}
}

func TestHasRoomWhileEveryLimitIsUnderHalfUsed(t *testing.T) {
	for name, tc := range map[string]struct {
		keys       []int // the last one brings a limit to half
		othersRoom bool
	}{
		"ready":   {[]int{0, 1, 2, 3, 4}, false},
		"blocked": {[]int{0, 1, 2, 0, 1, 2}, false},
		"per key": {[]int{0, 0, 0}, true},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := fixed(1)
			cfg.MaxQueued, cfg.MaxBlocked, cfg.MaxBlockedPerKey = 8, 5, 4
			p := newPool(t, cfg)
			hold, _ := newGate(t)
			for i, key := range tc.keys {
				if !p.HasRoom(0) {
					t.Fatalf("no room after %d tasks", i)
				}
				submit(t, p, key, hold)
			}
			if p.HasRoom(0) {
				t.Error("room at half")
			}
			if got := p.HasRoom(99); got != tc.othersRoom {
				t.Errorf("room for another key = %v", got)
			}
		})
	}
}

func TestResizeDropsNoAcceptedTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, fixed(2))
		hold, release := newGate(t)
		for i := range 20 {
			submit(t, p, i%10, hold)
		}
		resize(t, p, fixed(4))
		wantStats(t, p, Stats{Workers: 4, Running: 4, Ready: 6, Blocked: 10})

		resize(t, p, Config{MinWorkers: 1, MaxWorkers: 1, MaxQueued: 1, MaxBlocked: 1, IdleTimeout: time.Hour})
		wantRefusal(t, p, 10, ErrQueueFull)
		wantRefusal(t, p, 0, ErrBlockedFull)
		release()
		synctest.Wait()
		wantStats(t, p, Stats{Workers: 1, Completed: 20, RejectedQueued: 1, RejectedBlocked: 1})
	})
}

func TestCloseDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, fixed(2))
		hold, release := newGate(t)
		for i := range 9 {
			submit(t, p, i%3, hold)
		}
		var returned atomic.Int32
		for range 2 {
			go func() { p.Close(); returned.Add(1) }()
		}
		synctest.Wait()
		if returned.Load() != 0 {
			t.Error("Close returned while tasks were left")
		}
		wantRefusal(t, p, 0, ErrClosed)
		if p.Resize(fixed(8)) == nil {
			t.Error("a closed pool was resized")
		}

		release()
		synctest.Wait()
		if returned.Load() != 2 {
			t.Error("Close did not return")
		}
		wantStats(t, p, Stats{Completed: 9})
	})
}
