package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"time"
)

// writes makes enough changes for several whole checkpoints.
func writes(s *server) {
	site, _ := s.bindAll(fleet)
	before, changes := s.written(), 0
	for changes < 15*fleet {
		changes += site.flipMany()
	}
	s.report("written per change under load", (s.written()-before)/float64(changes), "bytes")
}

// wear runs a gateway for each rate and commit interval, side by side.
func wear(s *server) {
	const watched = time.Minute
	rates, intervals := []int{1, 10, 100}, []string{"10ms", "1s"}
	var sites []*site
	for i := range len(rates) * len(intervals) {
		site, _ := s.bench.startGateway(fmt.Sprintf("storage.commit_interval = %q", intervals[i/len(rates)])).bindAll(fleet)
		sites = append(sites, site)
	}
	perDay := make([]float64, len(sites))
	together(len(sites), func(i int) {
		site, gap := sites[i], time.Second/time.Duration(rates[i%len(rates)])
		n, before, tick := int(watched/gap), site.written(), time.Tick(gap)
		for range n {
			<-tick
			device := rand.IntN(fleet)
			site.hubs[device%hubCount].pipeline(1, func(m *message, _ int) { site.flip(m, device) })
		}
		for range n {
			site.watcher.receive()
		}
		perDay[i] = (site.written() - before) * float64(24*time.Hour/watched) / 1e9
	})
	for i, gb := range perDay {
		s.report(fmt.Sprintf("written at %d changes/s, commit_interval %s", rates[i%len(rates)], intervals[i/len(rates)]), gb, "GB a day")
	}
}

// churn changes 20,000 devices a second for ten minutes.
func churn(s *server) {
	site, _ := s.bindAll(fleet)
	tick := time.Tick(time.Second / 2)
	for minute := 1; minute <= 10; minute++ {
		for range 120 {
			<-tick
			site.flipMany()
		}
		s.report(fmt.Sprintf("churn, minute %d: memory", minute), s.resident(), "MB")
		s.report(fmt.Sprintf("churn, minute %d: file", minute), float64(must(os.Stat(s.database())).Size())/1e6, "MB")
	}
}
