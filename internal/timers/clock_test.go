package timers

import (
	"sync"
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
