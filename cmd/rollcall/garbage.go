package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"example.com/rollcall/internal/wakeup"
)

const (
	// The process is quiet once it allocates less than quietBytes in quietTime.
	quietTime  = 250 * time.Millisecond
	quietBytes = 256 << 10

	// minBurstBytes is how much has to be allocated before memory is given back again.
	minBurstBytes = 8 << 20

	// minHeadroom is how much the heap may grow between two collections, however small it is.
	minHeadroom = 24 << 20
)

// keepHeadroom lets the heap grow by at least minHeadroom between collections, until ctx ends. The
// runtime lets it grow only by what is in use, so a small gateway under load would collect all the time.
// A memory limit still applies. If GOGC is set, keepHeadroom does nothing.
func keepHeadroom(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	defer debug.SetGCPercent(100)
	for collected := true; collected; collected = awaitCollection(ctx) {
		// The runtime's smallest goal for the heap is 4 MiB times GOGC/100, so a smaller heap counts as 4 MiB.
		inUse := max(readMetric("/gc/heap/live:bytes"), 4<<20)
		debug.SetGCPercent(int(max(100, 100*minHeadroom/inUse)))
	}
}

// releaseAfterBursts gives memory back to the system when a burst of work has ended, until ctx
// ends. The runtime lets the heap grow to twice what is in use, and an idle process would keep that.
//
// It wakes only when the runtime has collected garbage, so it costs an idle process next to nothing.
func releaseAfterBursts(ctx context.Context, release func()) {
	var releasedAt uint64
	for awaitCollection(ctx) {
		if allocatedBytes()-releasedAt >= minBurstBytes && awaitQuiet(ctx) {
			release()
			releasedAt = allocatedBytes()
		}
	}
}

// releaseMemory collects twice, since the spare buffers in a sync.Pool survive the first collection.
func releaseMemory() {
	runtime.GC()
	debug.FreeOSMemory()
}

// awaitCollection reports whether garbage was collected before ctx ended.
func awaitCollection(ctx context.Context) bool {
	collected := wakeup.New()
	runtime.AddCleanup(new(*byte), wakeup.Signal.Notify, collected)
	select {
	case <-collected:
		return true
	case <-ctx.Done():
		return false
	}
}

// awaitQuiet reports whether the process became quiet before ctx ended.
func awaitQuiet(ctx context.Context) bool {
	for {
		before := allocatedBytes()
		select {
		case <-time.After(quietTime):
		case <-ctx.Done():
			return false
		}
		if allocatedBytes()-before < quietBytes {
			return true
		}
	}
}

func allocatedBytes() uint64 { return readMetric("/gc/heap/allocs:bytes") }

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
