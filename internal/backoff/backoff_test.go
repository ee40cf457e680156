package backoff

import (
	"math"
	"testing"
	"time"
)

func TestAPauseNeverPassesItsCap(t *testing.T) {
	for times, want := range map[int]time.Duration{0: time.Second, 5: 32 * time.Second, 6: time.Minute, 64: time.Minute, math.MaxInt: time.Minute} {
		if got := Doubled(time.Second, times, time.Minute); got != want {
			t.Errorf("after %d failures: got %v, want %v", times, got, want)
		}
	}
}
