package ordering

import (
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestStuckPoolDoublesEachGrowAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := DefaultConfig()
		cfg.MaxWorkers = 100
		p := newPool(t, cfg)
		hold, _ := newGate(t)
		for key := range 1000 {
			submit(t, p, key, hold)
		}
		workers := cfg.MinWorkers
		for _, next := range []int{8, 16, 32, 64, 100, 100} {
			pass(cfg.GrowAfter - 1)
			wantWorkers(t, p, workers)
			pass(1)
			wantWorkers(t, p, next)
			workers = next
		}
	})
}

func TestBacklogOfQuickTasksAddsOneWorkerAStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := DefaultConfig()
		p := newPool(t, cfg)
		for key := range 1000 {
			submit(t, p, key, func() { time.Sleep(cfg.GrowAfter / 10) })
		}
		pass(5 * cfg.GrowAfter)
		wantWorkers(t, p, cfg.MinWorkers+5)
	})
}

func TestSlowKeysAmongQuickOnesStillDoubleThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := DefaultConfig()
		p := newPool(t, cfg)
		hold, _ := newGate(t)
		for key := range 1000 {
			if key%20 == 0 {
				submit(t, p, key, hold)
			} else {
				submit(t, p, key, func() { time.Sleep(cfg.GrowAfter / 100) })
			}
		}
		pass(5*cfg.GrowAfter - 1)
		if s := p.Stats(); s.Completed != 950 {
			t.Errorf("quick tasks are left after four steps: %+v", s)
		}
	})
}

func TestGrowthWaitsForNewWorkersToGetACPU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := DefaultConfig()
		p := newPool(t, cfg)
		hold, _ := newGate(t)
		for key := range 100 {
			submit(t, p, key, hold)
		}
		// A bubble's clock stands still for a runnable goroutine, so feign one.
		p.starting.Add(1)
		pass(3 * cfg.GrowAfter)
		wantWorkers(t, p, 4)
		p.starting.Add(-1)
		pass(cfg.GrowAfter)
		wantWorkers(t, p, 8)
	})
}

func TestGrowAfterOffOrEndlessAddsNoWorker(t *testing.T) {
	for _, growAfter := range []time.Duration{0, math.MaxInt64} {
		synctest.Test(t, func(t *testing.T) {
			cfg := DefaultConfig()
			cfg.GrowAfter = growAfter
			p := newPool(t, cfg)
			hold, _ := newGate(t)
			pass(time.Second)
			for key := range 10 {
				submit(t, p, key, hold)
			}
			pass(time.Hour)
			wantWorkers(t, p, cfg.MinWorkers)
		})
	}
}

func TestPoolGrowsWhileCloseDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := DefaultConfig()
		p := newPool(t, cfg)
		hold, release := newGate(t)
		for key := range cfg.MinWorkers {
			submit(t, p, key, hold)
		}
		submit(t, p, -1, release)
		p.Close()
	})
}

// grownPool has just finished a burst that took it to 16 workers.
func grownPool(t *testing.T, cfg Config) *funcPool {
	p := newPool(t, cfg)
	hold, release := newGate(t)
	for key := range 16 {
		submit(t, p, key, hold)
	}
	pass(2 * cfg.GrowAfter)
	release()
	synctest.Wait()
	wantStats(t, p, Stats{Workers: 16, Completed: 16})
	return p
}

func TestIdleWorkersRetireUnderATrickle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := DefaultConfig()
		p := grownPool(t, cfg)
		for key := range 100 {
			wantWorkers(t, p, 16)
			submit(t, p, key, nothing)
			pass(cfg.IdleTimeout / 100)
		}
		wantWorkers(t, p, cfg.MinWorkers)
	})
}

func TestIdlePoolKeepsNoTimerTicking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := DefaultConfig()
		p := grownPool(t, cfg)
		pass(cfg.IdleTimeout)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.growAlarm.timer.Stop() || p.retireAlarm.timer.Stop() {
			t.Error("a timer is still set")
		}
	})
}
