// Package nudge tells a goroutine to look again, without ever waiting for it.
package nudge

// A Chan receives once after any number of nudges.
type Chan chan struct{}

// New returns a channel that has not been nudged.
func New() Chan { return make(Chan, 1) }

// Nudge never blocks.
func (c Chan) Nudge() {
	select {
	case c <- struct{}{}:
	default:
	}
}
