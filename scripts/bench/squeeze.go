package main

import (
	"fmt"
	"io"
	"time"
)

const (
	squeezeConfig = "limits.memory = 268_435_456"
	squeezeLimit  = 1.25 * 268_435_456 / 1e6 // This is in MB.

	// largePayload is just under the max_packet_size that goes with that memory.
	largePayload = 500 << 10
)

// squeeze fills a gateway that has 256 MiB with devices, absent sessions, subscribers that do not
// read or do not acknowledge, and large packets that come all at once or never end. It fails if
// the process gets a quarter larger than that, or if a bystander misses a message.
func squeeze(kind string) func(*server) {
	return func(s *server) {
		port := s.listen(kind)
		s.bindAll(50_000)
		port.connectAll(10_000, func(i int) login { return login{id: fmt.Sprint("mosq-absent-", i), persistent: true} },
			func(c *client, i int) { c.subscribe(fmt.Sprintf("flood/%d/#", i%100), 1).leave() })
		port.connectSlowSubscribers()
		publishers := port.connectAll(1800, func(int) login { return login{} }, func(*client, int) {})
		for i, c := range publishers {
			go c.flood(i)
		}

		bystander, publisher := s.connect("").wide().subscribe("alarms", 1), s.connect("")
		for start := time.Now(); time.Since(start) < 25*time.Second; time.Sleep(100 * time.Millisecond) {
			publisher.send("alarms", 10, 100, false)
			bystander.expectNumbers(10)
		}
		peak := s.peak()
		s.report("peak memory under every load at once, in 256 MiB, over "+kind, peak, "MB")
		if peak > squeezeLimit {
			check(fmt.Errorf("the gateway took %.0f MB, and may take %.0f", peak, squeezeLimit))
		}
	}
}

// connectSlowSubscribers connects subscribers that stop reading, and others that never acknowledge.
// Half of each have a stored session. A third ask for every device's record as well.
func (p port) connectSlowSubscribers() {
	p.connectAll(3000, func(i int) login { return login{id: fmt.Sprint("mosq-slow-", i), persistent: i%2 == 0} }, func(c *client, i int) {
		c.send("hello", 1, 64<<10, false) // TLS keeps a buffer for the largest record that it has read.
		check(c.conn.SetReadBuffer(8 << 10))
		c.subscribe(fmt.Sprintf("flood/%d/#", i%100), byte(min(i%7, 1)))
		if i%3 == 0 {
			c.subscribe("presence/#", byte(min(i%7, 1)))
		}
		if i%5 == 0 {
			go c.discardInput()
		}
	})
}

// flood publishes until its connection is closed, which the gateway may do at any time.
// Of every 18 clients, four stop one byte short of a large packet, and two send small ones.
func (c *client) flood(i int) {
	m := message{topic: fmt.Appendf(nil, "flood/%d/%d", i%100, i), qos: 1, retain: i%7 == 0}
	size, pause, stalls := largePayload>>(i%4*2), 5*time.Second, i%18 < 4
	switch {
	case stalls:
		size = largePayload
		time.Sleep(8 * time.Second) // These come late, or the other large packets would all wait behind them.
	case i%18 < 6:
		size, pause = 3000, 200*time.Millisecond
	}
	m.payload = make([]byte, size)
	c.publish(&m)
	go c.discardInput()
	if stalls {
		_, _ = c.stream.Write(c.out[:len(c.out)-1])
		return
	}
	for ; ; time.Sleep(pause) {
		if _, err := c.stream.Write(c.out); err != nil {
			return
		}
	}
}

func (c *client) discardInput() {
	_ = c.conn.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, c.stream)
}
