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
	m.wakeLocked()
}

func (m *monitor) wakeLocked() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// waitLocked releases the lock until there is a change or the deadline passes.
// A zero deadline never does.
func (m *monitor) waitLocked(deadline time.Time) {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	changed := m.changed
	m.mu.Unlock()
	defer m.mu.Lock()
	var timeout <-chan time.Time
	if !deadline.IsZero() {
		timeout = time.After(time.Until(deadline))
	}
	select {
	case <-changed:
	case <-timeout:
	}
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

// wait reports whether ready, which runs under the lock, held within [Patience].
func (m *monitor) wait(ready func() bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for deadline := time.Now().Add(Patience); !ready(); m.waitLocked(deadline) {
		if passed(deadline) {
			return false
		}
	}
	return true
}
