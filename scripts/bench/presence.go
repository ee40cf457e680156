package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
)

// memoryPause is the pause between a load and reading the memory that it left.
const memoryPause = time.Second

func hubs(s *server) {
	_, took := s.bindAll(fleet)
	s.report("100,000 devices bound by 8 hubs", fleet/took.Seconds(), "devices/s")
	time.Sleep(memoryPause)
	start := time.Now()
	s.watch().awaitAll(fleet, true)
	s.report("a new subscriber gets 100,000 records", time.Since(start).Seconds(), "s")
	s.report("memory with 100,000 devices behind hubs", s.resident(), "MB")
}

func connect(s *server) {
	const devices, dialers = 9000, 50
	watcher, clients := s.watch(), make([]*client, devices)
	took := together(dialers+1, func(dialer int) {
		if dialer == dialers {
			watcher.awaitAll(devices, true)
			return
		}
		for i := dialer; i < devices; i += dialers {
			id := string(appendID(nil, i))
			if !s.peer {
				clients[i] = dial(s.address, id, nil)
				continue
			}
			var m message
			setRecord(&m, i, false, "")
			clients[i] = dial(s.address, id, &m)
			setRecord(&m, i, true, "")
			clients[i].publish(&m)
			clients[i].flush()
		}
	})
	s.clients = append(s.clients, clients...)
	s.report("9,000 devices connect", took.Seconds(), "s")
	time.Sleep(memoryPause)
	s.report("memory with 9,000 idle connections", s.resident(), "MB")
}

// quietly returns the median time of op in ms, with pauses that are longer than
// the gateway's commit interval.
func quietly(op func(i int)) float64 {
	samples := make([]float64, 101)
	for i := range samples {
		time.Sleep(15 * time.Millisecond)
		start := time.Now()
		op(i)
		samples[i] = time.Since(start).Seconds() * 1e3
	}
	return median(samples)
}

func latency(s *server) {
	hub, watcher := s.connect("hub-0"), s.watch()
	var m message
	s.report("one bind to its record", quietly(func(i int) {
		s.setChange(&m, i, true)
		hub.publish(&m)
		hub.flush()
		for topic, _ := watcher.receive(); deviceOf(topic) != i; topic, _ = watcher.receive() {
		}
		watcher.flush()
	}), "ms")
	if s.peer {
		return
	}
	db := must(bolt.Open(filepath.Join(s.dir, "bare.db"), 0o600, nil))
	defer db.Close()
	s.report("one bare bbolt commit", quietly(func(i int) {
		check(db.Update(func(tx *bolt.Tx) error {
			return must(tx.CreateBucketIfNotExists([]byte("b"))).Put(appendID(nil, i), make([]byte, 80))
		}))
	}), "ms")
}

// subscribers makes the same changes, each with one reader, among few
// subscribers and among many.
func subscribers(s *server) {
	const burst, rounds = 50, 100
	hub, online := s.connect("hub-0"), make([]bool, 5000)
	var readers []*client
	for _, n := range []int{burst, len(online)} {
		for i := len(readers); i < n; i++ {
			readers = append(readers, s.connect("").subscribe(string(appendID([]byte("presence/"), i)), 1))
		}
		time.Sleep(memoryPause)
		before := s.cpu()
		for round := range rounds {
			first := round * burst % n
			hub.pipeline(burst, func(m *message, i int) {
				online[first+i] = !online[first+i]
				s.setChange(m, first+i, online[first+i])
			})
			for _, reader := range readers[first : first+burst] {
				reader.receive()
				reader.flush()
			}
		}
		s.report(fmt.Sprintf("CPU per change with %d subscribers", n), (s.cpu()-before).Seconds()*1e6/(burst*rounds), "µs")
	}
}

// smallFleets returns the mean time that new gateways take to bind 100,000 devices, and their
// mean memory. A single one is over so soon that its time is mostly chance.
func smallFleets(s *server) (seconds, memory float64) {
	const gateways = 5
	for range gateways {
		small := s.bench.contenders[s.column].start("")
		_, took := small.bindAll(fleet)
		time.Sleep(memoryPause)
		seconds += took.Seconds() / gateways
		memory += small.resident() / gateways
		small.kill()
	}
	return seconds, memory
}

func million(s *server) {
	const devices = 10 * fleet
	baseSeconds, baseMemory := smallFleets(s)

	_, took := s.bindAll(devices)
	time.Sleep(memoryPause)
	s.report("1,000,000 devices bound", took.Seconds(), "s")
	s.report("  against 100,000", took.Seconds()/baseSeconds, "times")
	s.report("memory with 1,000,000 devices", s.resident(), "MB")
	s.report("  against that with 100,000", s.resident()/baseMemory, "times")
	s.kill()
	start := time.Now()
	s.start()
	s.report("serving again after kill -9", time.Since(start).Seconds(), "s")
	watcher := s.watch()
	watcher.awaitAll(devices, false)
	watcher.reset()
	s.report("peak memory of that start", s.peak(), "MB")
	s.bindAll(devices)
	s.report("  until the devices are back", s.peak(), "MB")
}

func idle(s *server) {
	const watched = 2 * time.Minute // Go collects garbage at least this often
	s.bindAll(fleet)
	time.Sleep(memoryPause)
	cpu, commits := s.cpu(), s.commits()
	time.Sleep(watched)
	s.report("idle with 100,000 devices: CPU", 100*float64(s.cpu()-cpu)/float64(watched), "% of a core")
	s.report("idle with 100,000 devices: commits", (s.commits()-commits)/watched.Minutes(), "a minute")
}

// pool repeats the figures of package ordering's own benchmarks.
func pool(s *server) {
	out := goTool("test", "-run=^$", "-bench=.", "-benchmem", "./ordering")
	for _, line := range regexp.MustCompile(`(?m)^Benchmark(\S+)(.*)$`).FindAllStringSubmatch(out, -1) {
		for _, metric := range regexp.MustCompile(`(\S+) (allocs/op|tasks/s|\S*p99\S*)`).FindAllStringSubmatch(line[2], -1) {
			s.report("ordering: "+line[1]+" "+metric[2], must(strconv.ParseFloat(metric[1], 64)), "")
		}
	}
}
