package ordering

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

// A contender starts a pool whose tasks are the times at which they were
// submitted. Its put waits for room, and its drain for every task.
type contender struct {
	name  string
	start func(b *testing.B, run func(int, time.Time)) (put func(int, time.Time), drain func())
}

func contenders() []contender {
	return []contender{{"pool", startPool}, sharded(4), sharded(256)}
}

func startPool(b *testing.B, run func(int, time.Time)) (func(int, time.Time), func()) {
	p, err := New(DefaultConfig(), run)
	if err != nil {
		b.Fatal(err)
	}
	put := func(key int, at time.Time) {
		for p.Submit(key, at) != nil {
			runtime.Gosched()
		}
	}
	return put, func() {
		b.ReportMetric(float64(p.Stats().Workers), "workers")
		p.Close()
	}
}

// sharded is the usual way to keep order by key: hash each key to one of n
// channels, each with a goroutine. Together they hold as much as the pool.
func sharded(n int) contender {
	start := func(_ *testing.B, run func(int, time.Time)) (func(int, time.Time), func()) {
		type task struct {
			key int
			at  time.Time
		}
		var wg sync.WaitGroup
		shards := make([]chan task, n)
		for i := range shards {
			shards[i] = make(chan task, DefaultConfig().MaxQueued/n)
			wg.Go(func() {
				for t := range shards[i] {
					run(t.key, t.at)
				}
			})
		}
		put := func(key int, at time.Time) { shards[key%n] <- task{key, at} }
		return put, func() {
			for _, c := range shards {
				close(c)
			}
			wg.Wait()
		}
	}
	return contender{fmt.Sprintf("sharded%d", n), start}
}

// BenchmarkThroughput runs tasks that only use the CPU, so the workers metric
// shows how far the pool grows when growing cannot help.
func BenchmarkThroughput(b *testing.B) {
	for _, work := range []time.Duration{0, 100 * time.Microsecond} {
		for _, c := range contenders() {
			b.Run(fmt.Sprintf("work=%v/%s", work, c.name), func(b *testing.B) {
				put, drain := c.start(b, func(int, time.Time) { spin(work) })
				b.ReportAllocs()
				b.ResetTimer()
				// b.Loop would leave the drain off the clock.
				for i := range b.N {
					put(i%10_000, time.Time{})
				}
				drain()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
			})
		}
	}
}

func spin(d time.Duration) {
	if d == 0 {
		return
	}
	for start := time.Now(); time.Since(start) < d; {
		continue
	}
}

// BenchmarkSlowKey reports how long quick tasks wait to start while some keys
// take 50 ms a task. One op is a round over 1,000 keys, in about 50 ms.
func BenchmarkSlowKey(b *testing.B) {
	for _, slow := range []int{1, 64} {
		for _, c := range contenders() {
			b.Run(fmt.Sprintf("slow=%d/%s", slow, c.name), func(b *testing.B) { benchmarkSlowKey(b, c, slow) })
		}
	}
}

func benchmarkSlowKey(b *testing.B, c contender, slow int) {
	const keys, slowTask, burst = 1000, 50 * time.Millisecond, 20
	waits := make([][]time.Duration, keys)
	stopped := make(chan struct{})
	put, drain := c.start(b, func(key int, at time.Time) {
		if key >= slow {
			waits[key] = append(waits[key], time.Since(at))
			return
		}
		select {
		case <-time.After(slowTask):
		case <-stopped: // a long drain would add nothing but to the waits
		}
	})
	for b.Loop() {
		for key := range keys {
			put(key, time.Now())
			if key%burst == 0 {
				time.Sleep(slowTask * burst / keys)
			}
		}
	}
	close(stopped)
	drain()

	all := slices.Concat(waits...)
	slices.Sort(all)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(all[len(all)/2].Seconds()*1e6, "p50-wait-µs")
	b.ReportMetric(all[len(all)*99/100].Seconds()*1e6, "p99-wait-µs")
	b.ReportMetric(all[len(all)*999/1000].Seconds()*1e6, "p99.9-wait-µs")
}
