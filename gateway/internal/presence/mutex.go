package presence

import (
	"iter"
	"runtime"
	"sync"
)

// batchSize is how many devices are handled before others get a turn at the lock.
const batchSize = 1024

// A mutex is the engine's lock. It postpones the work that must not be done under it.
type mutex struct {
	mu        sync.Mutex
	postponed []func()
}

func (m *mutex) Lock() { m.mu.Lock() }

func (m *mutex) Unlock() {
	postponed := m.postponed
	m.postponed = nil
	m.mu.Unlock()
	for _, f := range postponed {
		f()
	}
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
