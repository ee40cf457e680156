// Package wakeup tells a goroutine to look for work again, without ever waiting for it.
package wakeup

// A Signal can be received from once after any number of calls to Notify.
type Signal chan struct{}

// New returns a Signal that has not been notified.
func New() Signal { return make(Signal, 1) }

// Notify wakes the receiver. It never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
