package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

// resume connects with a session that outlives the connection.
func (s *server) resume(id string) *client {
	c := dialWith(s.address, login{id: id, persistent: true})
	s.clients = append(s.clients, c)
	return c
}

// leave returns once the server has closed the connection.
func (c *client) leave() {
	const typeDisconnect = 0xe0
	c.out = append(c.out, typeDisconnect, 0)
	if _, err := c.in.ReadByte(); err == nil {
		check(errors.New("the server sent more after a DISCONNECT"))
	}
}

// send publishes n messages at QoS 1, whose payloads begin with their numbers.
func (c *client) send(topic string, n, size int, retain bool) {
	m := message{topic: []byte(topic), payload: make([]byte, size), qos: 1, retain: retain}
	c.pipeline(n, func(next *message, i int) {
		binary.BigEndian.PutUint32(m.payload, uint32(i))
		*next = m
	})
}

// skip reads a message that is larger than the client's buffer, and does not acknowledge it.
func (c *client) skip(payloadSize int) {
	header := must(c.in.ReadByte())
	size := must(c.in.Discard(int(must(binary.ReadUvarint(c.in)))))
	if header&0xf0 != typePublish || size < payloadSize {
		check(fmt.Errorf("got packet %#x of %d bytes, want a message of %d", header, size, payloadSize))
	}
}

// broadcast sends one large message to many idle subscribers, and fails unless all get it.
func broadcast(s *server) {
	const size = 64 << 10
	readers := make([]*client, 4000)
	for i := range readers {
		readers[i] = s.connect("").subscribe("all", 1)
	}
	start := time.Now()
	s.connect("").send("all", 1, size, false)
	for _, c := range readers {
		c.skip(size)
	}
	s.report("64 KiB to 4,000 subscribers", time.Since(start).Seconds(), "s")
	s.report("peak memory for that broadcast", s.peak(), "MB")
}

// firmware has many subscribers ask for a large retained message, and read it only
// once they all have.
func firmware(s *server) {
	const size = 1 << 20
	s.connect("").send("firmware", 1, size, true)
	readers := make([]*client, 2000)
	for i := range readers {
		readers[i] = s.connect("")
		check(readers[i].conn.SetReadBuffer(64 << 10))
		readers[i].subscribe("firmware", 1)
	}
	for _, c := range readers {
		c.skip(size)
	}
	s.report("peak memory for 1 MiB retained, 2,000 slow subscribers", s.peak(), "MB")
}

// backlog queues 100 MB for four absent sessions, and fails if a subscriber to
// another topic then misses a message. It then kills the gateway, and fails unless a
// session gets its whole queue.
func backlog(s *server) {
	const absent, messages, size = 4, 50_000, 2000
	for i := range absent {
		s.resume(fmt.Sprint("mosq-absent-", i)).subscribe("telemetry/#", 1).leave()
	}
	live, publisher := s.connect("").wide().subscribe("alarms", 1), s.connect("")
	start := time.Now()
	publisher.send("telemetry/1", messages, size, false)
	s.report("2 KB messages queued for 4 absent sessions", messages/time.Since(start).Seconds(), "messages/s")
	publisher.send("alarms", 20, 16<<10, false)
	live.expectNumbers(20)
	s.report("peak memory for that backlog", s.peak(), "MB")
	if !s.peer {
		time.Sleep(time.Second)
		s.kill()
		start = time.Now()
		s.start()
		s.report("start after a kill, with that backlog", time.Since(start).Seconds(), "s")
	}
	start = time.Now()
	returned := s.resume("mosq-absent-0")
	returned.in = bufio.NewReaderSize(returned.in, 64<<10) // The first messages may have come with the CONNACK.
	returned.expectNumbers(messages)
	s.report("that backlog delivered to one session", messages/time.Since(start).Seconds(), "messages/s")
}
