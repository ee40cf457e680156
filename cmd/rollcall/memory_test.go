package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wakeup"
)

func TestMemoryHasADefaultUnderACgroupLimit(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	t.Chdir(t.TempDir())
	mqtttest.Equal(t, "without a limit", memoryWithin(func() (uint64, error) { return 0, memlimit.ErrNoLimit }), 0)
	memory := memoryWithin(memlimit.Limit(512 << 20))
	expect := func(memory, want int64, connections int) {
		t.Helper()
		cfg, _, err := configFlag{}.loadWithin(memory)
		if l := cfg.Limits; err != nil || l.Memory != want || l.MaxConnections != connections {
			t.Errorf("got memory %d and %d connections, want %d and %d: %v", l.Memory, l.MaxConnections, want, connections, err)
		}
	}
	expect(memory, 384<<20, 7500)
	expect(1<<20, 32<<20, 625)
	writeFile(t, "gateway.toml", "limits.max_sessions = 1")
	expect(memory, 384<<20, 7500)
	writeFile(t, "gateway.toml", "limits.memory = 268_435_456")
	expect(memory, 256<<20, 5000)
	writeFile(t, "gateway.toml", "limits.memory = 0")
	expect(memory, 0, 20_000)

	t.Setenv("GOMEMLIMIT", "100MiB")
	mqtttest.Equal(t, "under GOMEMLIMIT", memoryWithin(memlimit.Limit(512<<20)), 0)
}

func TestASmallHeapMayGrowByTheHeadroom(t *testing.T) {
	percent := func() uint64 { return readMetric("/gc/gogc:percent") }
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	t.Setenv("GOGC", "")
	wg.Go(func() { keepHeadroom(ctx) })
	mqtttest.Eventually(t, "more room for a small heap", func() bool {
		runtime.GC()
		return percent() > 100
	})
	large := make([]byte, minHeadroom)
	mqtttest.Eventually(t, "the usual room for a large heap", func() bool {
		runtime.GC()
		return percent() == 100
	})
	runtime.KeepAlive(large)
}

func TestTheOperatorsGOGCIsKept(t *testing.T) {
	t.Setenv("GOGC", "50")
	defer debug.SetGCPercent(debug.SetGCPercent(50))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	keepHeadroom(ctx)
	mqtttest.Equal(t, "GOGC", readMetric("/gc/gogc:percent"), 50)
}

func TestMemoryIsGivenBackAfterABurst(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	released := wakeup.New()
	wg.Go(func() { releaseAfterBursts(ctx, released.Notify) })
	runtime.KeepAlive(make([]byte, 2*minBurstBytes))
	runtime.GC()
	mqtttest.Eventually(t, "a release", func() bool {
		runtime.GC()
		return len(released) > 0
	})
}
