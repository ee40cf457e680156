package e2e

import (
	"flag"
	"sync"
	"testing"
)

var long = flag.Bool("long", false, "also run the tests that take ten seconds or more, and give those of a whole fleet 100,000 devices")

// cores is held by the test that needs them.
var cores sync.Mutex

// needCores takes the place of t.Parallel in a test that keeps the processor busy. Such
// tests run one at a time, beside those that mostly wait. The race detector leaves no
// time for both, so there they run alone.
func needCores(t *testing.T) {
	t.Helper()
	skipIfShort(t, "keeps the processor busy")
	if !raceDetector {
		t.Parallel()
		cores.Lock()
		t.Cleanup(cores.Unlock)
	}
}

// needLong skips a test unless -long is given.
func needLong(t *testing.T) {
	t.Helper()
	if !*long {
		t.Skip("this test needs -long")
	}
}

// skipIfShort skips a test under -short. Why continues the words "this test".
func skipIfShort(t *testing.T, why string) {
	t.Helper()
	if testing.Short() {
		t.Skip("this test " + why)
	}
}

// fleetSize is the number of devices for a test of a whole fleet. Either is past the
// 10,000 changes that a subscriber may lag by.
func fleetSize() int {
	if *long {
		return 100_000
	}
	return 15_000
}
