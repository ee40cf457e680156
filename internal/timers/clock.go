package timers

import (
	"sync/atomic"
	"time"
)

// A Clock counts running time. Setting the date does not move it. It is safe
// for concurrent use.
type Clock struct {
	initial time.Duration
	started atomic.Pointer[time.Time] // nil until Start
}

// NewClock returns a clock that reads initial, and stands still until it is started.
func NewClock(initial time.Duration) *Clock { return &Clock{initial: initial} }

// Start sets the clock running, unless it runs already, and returns it.
func (c *Clock) Start() *Clock {
	c.started.CompareAndSwap(nil, new(time.Now()))
	return c
}

// Initial returns what the clock read when it was made.
func (c *Clock) Initial() time.Duration { return c.initial }

// Now reads the clock.
func (c *Clock) Now() time.Duration {
	started := c.started.Load()
	if started == nil {
		return c.initial
	}
	return c.initial + time.Since(*started)
}
