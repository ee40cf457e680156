package broker_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

const kib, mib = 1 << 10, 1 << 20

func withMemory(bytes int) func(*broker.Limits) {
	return func(l *broker.Limits) { l.MaxQueuedBytes, l.WriteTimeout = bytes, time.Hour }
}

// sized returns a message at QoS 1 whose payload begins with a number.
func sized(topic string, number, size int) message {
	head := fmt.Sprint(number)
	return message{Topic: topic, Payload: head + strings.Repeat(" ", size-len(head)), QoS: 1}
}

// heapInUse is of use only to a test that is not parallel.
func heapInUse() int {
	synctest.Wait()
	runtime.GC()
	runtime.GC() // A sync.Pool is emptied in two steps.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func expectGrowthBelow(t *testing.T, before, limit int) {
	t.Helper()
	if growth := heapInUse() - before; growth > limit {
		t.Fatalf("memory has grown by %d KiB, want at most %d", growth/kib, limit/kib)
	}
}

// stall connects a client that subscribes to a filter, and reads nothing after its CONNACK.
func (r *rig) stall(id, filter string, resume bool) {
	r.t.Helper()
	connect := options{ID: id, Version: mqtttest.V311, Resume: resume}.ConnectPacket()
	r.raw(fmt.Sprintf("%s\x82%c\x00\x01\x00%c%s\x01", connect, len(filter)+5, len(filter), filter))
	synctest.Wait()
}

func TestMessageCountsOnceForAllSubscribers(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, withMemory(256*kib))
		var clients []*mqtttest.Client
		for i := range 40 {
			o := persistent(fmt.Sprint(i))
			o.ManualAcks = true
			clients = append(clients, r.connect(o, filter{Filter: "t", QoS: 1}))
		}
		m := sized("t", 0, 64*kib)
		m.Properties = mqtttest.Properties{{Property: mqtttest.PropContentType, Text: strings.Repeat("p", 40*kib)}}
		r.publish(m)
		for _, c := range clients {
			got := c.Next()
			equal(t, "payload", got.Payload == m.Payload, true)
			equal(t, "properties", got.Properties, m.Properties)
		}
		equal(t, "dropped", r.Stats().Dropped, 0)
	})
}

func TestMessageIsInMemoryOnce(t *testing.T) {
	const clients = 16
	for name, tt := range map[string]struct{ before, after int }{
		"published": {0, 1}, "retained": {1, 0}, "many retained": {8, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := startInMemory(t)
				for i := range tt.before {
					m := sized(fmt.Sprint("t/", i), i, mib)
					m.Retain = true
					r.publish(m)
				}
				must(t, r.feed.store.Sync())
				before := heapInUse()
				for i := range clients {
					r.stall(fmt.Sprint(i), "t/#", i%2 == 0)
				}
				for range tt.after {
					r.publish(sized("t", 0, mib))
				}
				expectGrowthBelow(t, before, 2*mib+clients*2*mqtttest.SocketBuffer)
				equal(t, "messages that are being written", r.Stats().Sent, clients)
			})
		})
	}
}

func TestReplayWaitsForAcknowledgementsWithinTheSubscribersShare(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, withMemory(mib))
		const topics = 20
		for i := range topics {
			m := sized(fmt.Sprint("t/", i), i, 50*kib)
			m.Retain = true
			r.publish(m)
		}
		o := persistent("d")
		o.ManualAcks = true
		c := r.connect(o, filter{Filter: "t/#", QoS: 1})
		r.publish(message{Topic: "t/live", QoS: 1})
		synctest.Wait()
		equal(t, "messages sent without an acknowledgement", r.Stats().Sent, 3)
		for i := range topics {
			m := c.Next()
			equal(t, "topic", m.Topic, fmt.Sprint("t/", i))
			c.Ack(m)
		}
		equal(t, "topic", c.Next().Topic, "t/live")
	})
}

func TestNoBacklogCostsAnotherClientAMessage(t *testing.T) {
	for name, hog := range map[string]func(r *rig, id, topic string){
		"away": func(r *rig, id, topic string) {
			r.connect(persistent(id), filter{Filter: topic, QoS: 1}).Disconnect()
		},
		"not reading": func(r *rig, id, topic string) { r.stall(id, topic, false) },
		"not acknowledging": func(r *rig, id, topic string) {
			o := persistent(id)
			o.ManualAcks, o.OnMessage = true, func(message) {}
			r.connect(o, filter{Filter: topic, QoS: 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const hogs, limit = 16, 4 * mib
				r := startInMemory(t, withMemory(limit))
				r.connect(persistent("quiet"), filter{Filter: "quiet", QoS: 1}).Disconnect()
				r.publish(message{Topic: "quiet", Payload: "kept", QoS: 1})
				live := r.connect(options{}, filter{Filter: "live", QoS: 1})
				for i := range hogs {
					hog(r, fmt.Sprint(i), fmt.Sprint("t/", i))
				}
				before := heapInUse()
				for round := range 10 {
					for i := range 3 * hogs {
						must(t, r.Publish(&broker.Message{Topic: fmt.Sprint("t/", i%hogs), Payload: make([]byte, 32*kib), QoS: 1}))
					}
					m := sized("live", round, 512*kib)
					live.Publish(m)
					equal(t, "the live subscriber's message", live.Next().Payload == m.Payload, true)
					time.Sleep(300 * time.Millisecond)
				}
				expectGrowthBelow(t, before, limit+2*mib+hogs*3*mqtttest.SocketBuffer/2)
				r.expect(r.connect(persistent("quiet")), "quiet=kept q1")
			})
		})
	}
}

func TestClientsStalledInLargeMessagesPayWithTheirConnections(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, withMemory(3*mib+kib))
		live := r.connect(options{}, filter{Filter: "live", QoS: 1})
		for _, id := range []string{"first", "second", "third", "fourth"} {
			r.stall(id, id, false)
			r.publish(sized(id, 0, mib))
			time.Sleep(time.Second)
		}
		r.publish(sized("live", 0, mib))
		equal(t, "bytes for the live subscriber", len(live.Next().Payload), mib)
		equal(t, "cause", r.cause("first"), broker.Kicked)
		r.expectRefusals("max_queued_bytes", 2)
		equal(t, "the last one's end", r.peer("fourth").causes, nil)
	})
}
