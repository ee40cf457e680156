package main

import (
	"encoding/binary"
	"fmt"
)

// telemetry sends 100-byte messages in rounds, which keeps the publisher from
// outrunning the subscribers' queues, and checks each message's number.
func telemetry(s *server) {
	const deliveries, round = 200_000, 2000
	for _, fanOut := range []int{1, 50} {
		for qos := range byte(2) {
			topic := fmt.Sprintf("plant/%d/%d/temperature", fanOut, qos)
			publisher, readers := s.connect(""), make([]*client, fanOut)
			for i := range readers {
				readers[i] = s.connect("").wide().subscribe(topic, qos)
			}
			var seconds float64
			for range deliveries / fanOut / round {
				seconds += together(fanOut+1, func(i int) {
					if i < fanOut {
						readers[i].expectNumbers(round)
						return
					}
					m := message{topic: []byte(topic), payload: make([]byte, 100), qos: qos}
					publisher.pipeline(round, func(next *message, n int) {
						binary.BigEndian.PutUint32(m.payload, uint32(n))
						*next = m
					})
				}).Seconds()
			}
			s.report(fmt.Sprintf("telemetry at QoS %d, 1 to %d", qos, fanOut), deliveries/seconds, "deliveries/s")
		}
	}
}

func (c *client) expectNumbers(n int) {
	for want := range uint32(n) {
		if _, payload := c.receive(); binary.BigEndian.Uint32(payload) != want {
			check(fmt.Errorf("message %d is missing", want))
		}
	}
	c.flush()
}
