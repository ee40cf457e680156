package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"time"
)

// writes makes enough changes for several whole checkpoints.
func writes(s *server) {
	set, _ := s.bindAll(fleet)
	before, changes := s.written(), 0
	for changes < 15*fleet {
		changes += set.flipMany()
	}
	s.report("written per change under load", (s.written()-before)/float64(changes), "bytes")
}

// wear runs a gateway for each rate and commit interval, side by side.
func wear(s *server) {
	const watched = time.Minute
	rates, intervals := []int{1, 10, 100}, []string{"10ms", "1s"}
	var hubSets []*hubSet
	for i := range len(rates) * len(intervals) {
		set, _ := s.bench.startGateway(fmt.Sprintf("storage.commit_interval = %q", intervals[i/len(rates)])).bindAll(fleet)
		hubSets = append(hubSets, set)
	}
	perDay := make([]float64, len(hubSets))
	together(len(hubSets), func(i int) {
		set, gap := hubSets[i], time.Second/time.Duration(rates[i%len(rates)])
		n, before, tick := int(watched/gap), set.written(), time.Tick(gap)
		for range n {
			<-tick
			device := rand.IntN(fleet)
			set.hubs[device%hubCount].pipeline(1, func(m *message, _ int) { set.flip(m, device) })
		}
		for range n {
			set.watcher.receive()
		}
		perDay[i] = (set.written() - before) * float64(24*time.Hour/watched) / 1e9
	})
	for i, gb := range perDay {
		s.report(fmt.Sprintf("written at %d changes/s, commit_interval %s", rates[i%len(rates)], intervals[i/len(rates)]), gb, "GB a day")
	}
}

// churn changes 20,000 devices a second for ten minutes.
func churn(s *server) {
	set, _ := s.bindAll(fleet)
	tick := time.Tick(time.Second / 2)
	for minute := 1; minute <= 10; minute++ {
		for range 120 {
			<-tick
			set.flipMany()
		}
		s.report(fmt.Sprintf("churn, minute %d: memory", minute), s.resident(), "MB")
		s.report(fmt.Sprintf("churn, minute %d: file", minute), float64(must(os.Stat(s.database())).Size())/1e6, "MB")
	}
}
