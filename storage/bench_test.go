//go:build unix

package storage

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// fleetFile makes a store of 60-byte entries, written in random key order.
func fleetFile(b *testing.B, keys int) Config {
	cfg := testConfig(b)
	cfg.CommitInterval, cfg.Tables[0].History = 10*time.Millisecond, 8<<20
	s, err := Open(cfg)
	must(b, err)
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(keys) {
		s.Table("t").Put(fmt.Sprintf("presence/device-%07d", i), strings.Repeat("v", 37))
	}
	must(b, s.Close())
	return cfg
}

// BenchmarkStartAfterACrash loads a million entries and replaces each of them.
func BenchmarkStartAfterACrash(b *testing.B) {
	const keys = 1_000_000
	cfg := fleetFile(b, keys)
	var opening, replacing time.Duration
	var heap float64
	b.ResetTimer()
	for range b.N {
		b.StopTimer()
		cfg, empty := crash(b, cfg), liveHeap()
		b.StartTimer()

		start := cpuTime(b)
		s, err := Open(cfg)
		must(b, err)
		opening += cpuTime(b) - start

		b.StopTimer()
		heap = liveHeap() - empty
		b.StartTimer()

		start, table := cpuTime(b), s.Table("t")
		for e := range table.From("") {
			table.Put(e.Key, strings.Repeat("w", 37))
		}
		must(b, s.Sync())
		replacing += cpuTime(b) - start

		b.StopTimer()
		must(b, s.Close())
	}
	b.ReportMetric(opening.Seconds()/float64(b.N), "open-cpu-s")
	b.ReportMetric(replacing.Seconds()/float64(b.N), "put-cpu-s")
	b.ReportMetric(heap/keys, "heap-B/key")
}

// BenchmarkNewKeys commits 100,000 keys in random order.
func BenchmarkNewKeys(b *testing.B) {
	start := cpuTime(b)
	for range b.N {
		fleetFile(b, 100_000)
	}
	b.ReportMetric((cpuTime(b)-start).Seconds()/float64(b.N), "cpu-s")
}
