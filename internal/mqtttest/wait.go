package mqtttest

import (
	"sync"
	"testing"
	"time"
)

// Eventually polls until ok holds, for a state that sends no notice of its
// changes. It fails the test after [Patience].
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !ok(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// A monitor is a mutex whose holders can wait, with a deadline, for a change.
type monitor struct {
	mu      sync.Mutex
	changed chan struct{} // nil while nobody waits
}

// update runs change under the lock and wakes those who wait.
func (m *monitor) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

func (m *monitor) changedLocked() <-chan struct{} {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

// wait reports whether ready, which runs under the lock, held within [Patience].
func (m *monitor) wait(ready func() bool) bool {
	var timeout <-chan time.Time
	for {
		m.mu.Lock()
		if ready() {
			m.mu.Unlock()
			return true
		}
		changed := m.changedLocked()
		m.mu.Unlock()
		if timeout == nil {
			timeout = time.After(Patience)
		}
		select {
		case <-changed:
		case <-timeout:
			return false
		}
	}
}
