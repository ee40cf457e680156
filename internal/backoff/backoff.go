// Package backoff spaces out the attempts at something that keeps failing.
//
// # Guarantees
//
//   - A pause never passes its cap, however many attempts have failed.
package backoff

import (
	"context"
	"time"
)

// Doubled returns first, doubled a number of times, but no more than most. It doubles at most
// 20 times, so that a first pause of up to two hours cannot overflow.
func Doubled(first time.Duration, times int, most time.Duration) time.Duration {
	return min(first<<min(times, 20), most)
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
