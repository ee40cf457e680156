package broker

import "sync"

// An event happens once. It stands in for a channel that is closed, and makes one only if
// somebody waits, which few connections ever need. The zero event has not happened.
type event struct {
	mu       sync.Mutex
	happened bool
	waiting  chan struct{}
}

// happen must be called at most once.
func (e *event) happen() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.happened = true
	if e.waiting != nil {
		close(e.waiting)
	}
}

// done returns a channel that is closed once the event has happened.
func (e *event) done() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.waiting == nil {
		e.waiting = make(chan struct{})
		if e.happened {
			close(e.waiting)
		}
	}
	return e.waiting
}
