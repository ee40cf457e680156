package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	hubCount = 8
	fleet    = 100_000
)

// together runs work(0) to work(n-1) at once, and returns how long they took.
func together(n int, work func(i int)) time.Duration {
	start := time.Now()
	var group errgroup.Group
	for i := range n {
		group.Go(func() (err error) {
			defer catch(&err)
			work(i)
			return nil
		})
	}
	check(group.Wait())
	return time.Since(start)
}

// scatter maps 0 to 9,999,999 onto itself, so that ids do not come in order,
// which would flatter any index. gather undoes it.
func scatter(i int) int { return int(int64(i) * 7_654_321 % 10_000_000) }
func gather(n int) int  { return int(int64(n) * 81 % 10_000_000) }

func appendID(b []byte, device int) []byte {
	return strconv.AppendInt(append(b, "dev-"...), int64(10_000_000+scatter(device)), 10)
}

// deviceOf returns the device of a presence topic, or -1 for a hub's own.
func deviceOf(topic []byte) int {
	digits, ok := bytes.CutPrefix(topic, []byte("presence/dev-1"))
	if !ok {
		return -1
	}
	return gather(must(strconv.Atoi(string(digits))))
}

// setRecord makes m what a client of Mosquitto publishes: a retained record of
// the size of the gateway's.
func setRecord(m *message, device int, online bool, via string) {
	m.qos, m.retain, m.topic = 1, true, appendID(append(m.topic[:0], "presence/"...), device)
	b := appendID(append(m.payload[:0], `{"device":"`...), device)
	b = strconv.AppendBool(append(b, `","isReporting":`...), online)
	b = append(b, `,"isBound":true,"reason":"bound","seq":12345,"since":"2026-01-01T00:00:00.000Z","time":"2026-01-01T00:00:00.000Z"`...)
	m.payload = append(append(b, via...), '}')
}

// setChange makes m a hub's bind or unbind.
func (s *server) setChange(m *message, device int, online bool) {
	if s.peer {
		setRecord(m, device, online, `,"via":"hub-0"`)
		return
	}
	verb := "/unbind"
	if online {
		verb = "/bind"
	}
	m.qos, m.topic = 1, append(appendID(append(m.topic[:0], "devices/"...), device), verb...)
}

func reporting(payload []byte) bool { return bytes.Contains(payload, []byte(`"isReporting":true`)) }

// awaitAll reads until it has had the wanted record of n different devices.
func (c *client) awaitAll(n int, online bool) {
	seen := make([]bool, n)
	for left := n; left > 0; {
		topic, payload := c.receive()
		if device := deviceOf(topic); device >= 0 && !seen[device] && reporting(payload) == online {
			seen[device] = true
			left--
		}
	}
	c.flush()
}

func (s *server) watch() *client { return s.connect("").wide().subscribe("presence/#", 1) }

// A hubSet is hubs with devices behind them, and a subscriber to all.
type hubSet struct {
	*server
	hubs    []*client // device i is behind hub i%hubCount
	watcher *client
	online  []bool
}

// bindAll binds n new devices, and returns the time until the subscriber had them.
func (s *server) bindAll(n int) (*hubSet, time.Duration) {
	set := &hubSet{server: s, watcher: s.watch(), online: make([]bool, n)}
	for i := range hubCount {
		set.hubs = append(set.hubs, s.connect(fmt.Sprint("hub-", i)))
	}
	return set, together(hubCount+1, func(hub int) {
		if hub == hubCount {
			set.watcher.awaitAll(n, true)
			return
		}
		set.hubs[hub].pipeline(n/hubCount, func(m *message, i int) { set.flip(m, i*hubCount+hub) })
	})
}

// flip makes m the message that changes a device's state.
func (s *hubSet) flip(m *message, device int) {
	s.online[device] = !s.online[device]
	s.setChange(m, device, s.online[device])
}

// flipMany changes a tenth of the devices, picked at random, as fast as it can.
// It checks that the subscriber gets each change, and returns how many.
func (s *hubSet) flipMany() int {
	perHub := len(s.online) / hubCount
	n := perHub / 10
	together(hubCount+1, func(hub int) {
		if hub == hubCount {
			for range n * hubCount {
				s.watcher.receive()
			}
			s.watcher.flush()
			return
		}
		picked := rand.Perm(perHub)
		s.hubs[hub].pipeline(n, func(m *message, i int) { s.flip(m, picked[i]*hubCount+hub) })
	})
	return n * hubCount
}
