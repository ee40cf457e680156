package timers

import (
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachTimerFiresOnceAtItsLastDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const start = time.Hour
		var mu sync.Mutex
		var q *Queue[int]
		got, want := map[int]time.Duration{}, map[int]time.Duration{}
		q = New(NewClock(start).Start(), &mu, func(i int) { got[i] += q.Now() })

		random, timers := rand.New(rand.NewPCG(1, 2)), make([]Timer[int], 10*slice)
		mu.Lock()
		for range 3 * len(timers) {
			i := random.IntN(len(timers))
			timers[i].Owner = i
			if random.IntN(5) == 0 {
				q.Stop(&timers[i])
				delete(want, i)
			} else {
				want[i] = start + time.Duration(1+random.IntN(3))*time.Second
				q.Set(&timers[i], want[i])
			}
		}
		mu.Unlock()
		time.Sleep(time.Minute)

		mu.Lock()
		q.Set(&timers[0], q.Now()+time.Second)
		q.Close()
		mu.Unlock()
		time.Sleep(time.Minute)
		if !maps.Equal(got, want) {
			t.Errorf("%d timers fired and %d were set, or some at the wrong time", len(got), len(want))
		}
	})
}
