package presence

import (
	"iter"
	"runtime"
	"sync"
	"time"

	"example.com/rollcall/internal/timers"
)

// batchSize is how many devices are handled before others get a turn at the lock.
const batchSize = 1024

// A mutex is the engine's lock. It postpones the work that must not be done under it.
type mutex struct {
	mu        sync.Mutex
	postponed []func()

	// reading is the time that [mutex.now] has read since the lock was taken, or zero if it has read none.
	reading time.Duration
}

func (m *mutex) Lock() { m.mu.Lock() }

func (m *mutex) Unlock() {
	postponed := m.postponed
	m.postponed, m.reading = nil, 0
	m.mu.Unlock()
	for _, f := range postponed {
		f()
	}
}

// now returns the time to a caller that holds the lock. It reads the clock only once until the lock is
// released, since one message needs the time in several places and reading a clock is slow.
func (m *mutex) now(clock *timers.Clock) time.Duration {
	if m.reading == 0 {
		m.reading = clock.Now()
	}
	return m.reading
}

// afterUnlock runs f once the caller has released the lock.
func (m *mutex) afterUnlock(f func()) { m.postponed = append(m.postponed, f) }

// inBatches yields devices to a caller that holds the lock, and releases the lock
// for a moment between batches. Anything may change in that moment.
func (m *mutex) inBatches(devices iter.Seq[*device]) iter.Seq[*device] {
	return func(yield func(*device) bool) {
		n := 0
		for d := range devices {
			if !yield(d) {
				return
			}
			n++
			if n%batchSize == 0 {
				m.Unlock()
				runtime.Gosched()
				m.Lock()
			}
		}
	}
}
