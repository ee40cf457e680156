package gateway

import (
	"sync"
	"time"
)

// choreInterval is how often old devices and old days of uptime are looked for.
const choreInterval = 10 * time.Second

// every runs the jobs now, and then at each multiple of interval on the wall clock.
func every(interval time.Duration, jobs ...func(now time.Time)) (stop func()) {
	round := func() {
		now := time.Now()
		for _, job := range jobs {
			job(now)
		}
	}
	round()

	var wg sync.WaitGroup
	stopped := make(chan struct{})
	wg.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(time.Until(time.Now().Truncate(interval).Add(interval))):
				round()
			}
		}
	})
	return func() {
		close(stopped)
		wg.Wait()
	}
}
