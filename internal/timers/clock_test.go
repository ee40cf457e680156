package timers

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestDeadlinesWaitForTheClockToStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		clock, fired := NewClock(time.Hour), make(chan time.Time, 1)
		q := New(clock, &mu, func(struct{}) { fired <- time.Now() })
		mu.Lock()
		q.Set(new(Timer[struct{}]), time.Hour+10*time.Second)
		mu.Unlock()

		time.Sleep(25 * time.Second)
		started := time.Now()
		clock.Start()
		if got := (<-fired).Sub(started); got != 10*time.Second {
			t.Errorf("the timer fired %v after the start, want 10s", got)
		}
	})
}

// watchedByHand returns a clock that is looked at only when the test says so. A sleep
// without a look is then a stall.
func watchedByHand() (clock *Clock, run func(time.Duration)) {
	clock = NewClock(0).Start()
	clock.look(true)
	return clock, func(d time.Duration) {
		clock.look(true)
		for range d / watchInterval {
			time.Sleep(watchInterval)
			clock.look(true)
		}
	}
}

func TestStallIsLeftOutAndPostponesTimers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock, run := watchedByHand()
		var mu sync.Mutex
		var fired atomic.Bool
		q := New(clock, &mu, func(struct{}) { fired.Store(true) })
		q.Postpone = clock.CatchingUp

		run(time.Second)
		time.Sleep(time.Hour)
		if got := clock.Now(); got != time.Second+maxGap {
			t.Errorf("after a stall the clock reads %v", got)
		}
		mu.Lock()
		q.Set(new(Timer[struct{}]), time.Second+maxGap)
		mu.Unlock()

		run(maxCatchUp - watchInterval)
		if fired.Load() {
			t.Error("a timer fired while the process was catching up")
		}
		run(2 * watchInterval)
		if !fired.Load() {
			t.Error("the timer did not fire once the process had caught up")
		}
	})
}

func TestMachineThatKeepsStallingStillGetsToJudge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock, run := watchedByHand()
		for start := time.Now(); ; {
			time.Sleep(2 * time.Second)
			run(watchInterval)
			if !clock.CatchingUp() {
				return
			}
			if time.Since(start) > maxTotalCatchUp+5*time.Second {
				t.Fatal("the process is still catching up")
			}
		}
	})
}

func TestWatchedClockKeepsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := NewClock(time.Hour)
		stop := clock.Watch(func(d time.Duration) { t.Errorf("a stall of %v was reported", d) })
		time.Sleep(time.Minute)
		stop()
		time.Sleep(time.Minute)
		if got := clock.Now(); got != time.Hour+2*time.Minute || clock.CatchingUp() {
			t.Errorf("the clock reads %v", got)
		}
	})
}
