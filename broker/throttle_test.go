package broker_test

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func publishRate(n int) func(*broker.Limits) { return func(l *broker.Limits) { l.MaxPublishRate = n } }

// flood writes n messages at once, in MQTT 5 and at QoS 0.
func flood(t *testing.T, c *mqtttest.Client, n int) {
	t.Helper()
	must(t, c.Write([]byte(strings.Repeat("\x30\x04\x00\x01t\x00", n))))
	synctest.Wait()
}

func TestClientOverItsRateIsSlowedAndLosesNothing(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		sub := r.connect(options{}, filter{Filter: "t", QoS: 1})
		sent := numbered(210, message{Topic: "t", QoS: 1})
		began := time.Now()
		// It is held up for much longer than its keepalive.
		c := r.connect(options{Version: v, KeepAlive: 1})
		must(t, c.Pipeline(len(sent), func(i int) message { return sent[i] }))
		equal(t, "time", time.Since(began).Round(time.Millisecond), 20*time.Second)
		equal(t, "messages that waited", r.Stats().Throttled, 200)
		for _, m := range sent {
			equal(t, "payload", sub.Next().Payload, m.Payload)
		}
		equal(t, "code once it is silent", c.WaitClosed().Code, codeIn(v, 0x8D, 0))
		equal(t, "time", time.Since(began).Round(time.Millisecond), 21500*time.Millisecond)
	}, publishRate(10))
}

func TestAnswersAndOtherClientsDoNotWaitForAClientOverItsRate(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, publishRate(1))
		began := time.Now()
		const puback = "\x40\x02\x00\x01"
		nc := r.raw(string(options{Version: mqtttest.V311}.ConnectPacket()) + "\x32\x05\x00\x01t\x00\x01" + "\x32\x05\x00\x01t\x00\x02")
		got := make([]byte, 8)
		_, err := io.ReadFull(nc, got)
		must(t, err)
		equal(t, "answer", string(got[4:]), puback)
		r.publish(message{Topic: "t", QoS: 1})
		equal(t, "time", time.Since(began), 0)
	})
}

func TestTakeoverDoesNotWaitForAClientOverItsRate(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, publishRate(1))
		old := r.connect(options{ID: "d"})
		flood(t, old, 100)
		began := time.Now()
		must(t, r.connect(options{ID: "d"}).Ping())
		equal(t, "code", old.WaitClosed().Code, 0x8E)
		equal(t, "time", time.Since(began), 0)
		equal(t, "messages taken", r.Stats().Received, 1)
	})
}

func TestStopDoesNotWaitForAClientOverItsRate(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, publishRate(1))
		c := r.connect(options{}, filter{Filter: "command", QoS: 1})
		flood(t, c, 100)
		r.publish(message{Topic: "command", QoS: 1}) // Its PUBACK lies behind the flood.
		synctest.Wait()
		began := time.Now()
		r.Close(t.Context())
		equal(t, "whole seconds", time.Since(began).Truncate(time.Second), 0)
		equal(t, "messages taken", r.Stats().Received, 101)
	})
}

func TestClientOverItsRateHoldsNoRoomForLargePackets(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, smallIntake, publishRate(1))
		sub := r.connect(options{}, filter{Filter: "t"})
		// Two of these packets fill the intake, and the third would go before any larger one.
		hasty := []*mqtttest.Client{r.connect(options{}), r.connect(options{}), r.connect(options{})}
		for _, c := range hasty {
			flood(t, c, 1)
			go func() { _ = c.Write(publishPacket("hasty", 40_000)) }()
			equal(t, "message", nextName(sub), "")
			time.Sleep(100 * time.Millisecond) // All three at one instant would overflow the subscriber's queue.
		}
		began := time.Now()
		must(t, r.connect(options{}).Write(publishPacket("calm", 45_000)))
		equal(t, "message", nextName(sub), "calm")
		equal(t, "time", time.Since(began), 0)
		for range hasty {
			equal(t, "message", nextName(sub), "hasty")
		}
	})
}
