package ordering

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

func TestSteadyLoadAllocatesNothing(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, sync.Pool drops items on purpose")
	}
	p := newPool(t, DefaultConfig())
	var tasks sync.WaitGroup
	done := tasks.Done
	key := 0
	allocs := testing.AllocsPerRun(200, func() {
		// Each round has new keys, with running, ready and blocked tasks.
		for range 100 {
			key++
			tasks.Add(5)
			for range 5 {
				if err := p.Submit(key, done); err != nil {
					t.Fatal(err)
				}
			}
		}
		tasks.Wait()
	})
	if allocs != 0 {
		t.Errorf("%v allocations for 500 tasks", allocs)
	}
}

func liveHeap() int64 {
	// A sync.Pool lets go in two collections.
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestMemoryOfABurstIsGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 50_000
		p := newPool(t, fixed(2))
		stuck, _ := newGate(t)
		submit(t, p, -1, stuck) // the pool need not be empty for it
		before := liveHeap()

		hold, release := newGate(t)
		for i := range 2 * keys {
			submit(t, p, i%keys, hold)
		}
		burst := liveHeap() - before
		release()
		pass(shrinkAfter)

		if kept := liveHeap() - before; kept > burst/20 {
			t.Errorf("kept %d of the burst's %d bytes", kept, burst)
		}
	})
}

func TestRepeatedBurstsReuseTheKeyTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = shrinkAbove + 1
		p := newPool(t, fixed(2))
		for range 4 {
			hold, release := newGate(t)
			for key := range keys {
				submit(t, p, key, hold)
			}
			release()
			pass(shrinkAfter * 2 / 3)
			p.mu.Lock()
			peak := p.lanes.peak
			p.mu.Unlock()
			if peak != keys {
				t.Fatal("the table shrank between bursts")
			}
		}
		pass(2 * shrinkAfter)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.lanes.peak != 0 || p.shrinkAlarm.timer.Stop() {
			t.Error("the table did not shrink and come to rest after the last burst")
		}
	})
}
