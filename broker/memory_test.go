package broker_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

// smallIntake leaves room for two packets of 45,000 bytes and one of 5,000.
func smallIntake(l *broker.Limits) { l.MaxPacketSize, l.MaxQueuedBytes = 50_000, 200_000 }

// publishPacket returns an MQTT 5 PUBLISH at QoS 0, whose payload is a name and padding.
func publishPacket(name string, size int) []byte {
	body := "\x00\x01t\x00" + name
	return append(binary.AppendUvarint([]byte{0x30}, uint64(size)), body+strings.Repeat(" ", size-len(body))...)
}

// stallInPacket connects a client that sends all of a large packet but its last byte.
func (r *rig) stallInPacket(id string) *mqtttest.Client {
	c, packet := r.connect(options{ID: id}), publishPacket(id, 45_000)
	must(r.t, c.Write(packet[:len(packet)-1]))
	synctest.Wait()
	return c
}

func nextName(c *mqtttest.Client) string { return strings.TrimSpace(c.Next().Payload) }

func TestLargePacketsAreReadInBoundedMemory(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, smallIntake)
		sub, first, second := r.connect(options{}, filter{Filter: "t"}), r.stallInPacket("first"), r.stallInPacket("second")
		waiting := r.connect(options{KeepAlive: 1})
		must(t, waiting.Write(publishPacket("waiting", 45_000)))
		time.Sleep(5 * time.Second)
		must(t, r.connect(options{}).Write(publishPacket("smaller", 5000)))
		equal(t, "message", nextName(sub), "smaller")

		must(t, first.Write([]byte(" ")))
		equal(t, "messages", []string{nextName(sub), nextName(sub)}, []string{"first", "waiting"})
		must(t, waiting.Ping())

		time.Sleep(time.Hour) // Nobody waits, so the other client may take its time.
		must(t, second.Write([]byte(" ")))
		equal(t, "message", nextName(sub), "second")
	})
}

func TestStalledLargePacketGivesWay(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, smallIntake)
		sub, first, second := r.connect(options{}, filter{Filter: "t"}), r.stallInPacket("first"), r.stallInPacket("second")
		r.catchingUp.Store(true)
		must(t, r.connect(options{}).Write(publishPacket("waiting", 45_000)))
		time.Sleep(20 * time.Second)
		equal(t, "closed while the broker catches up", first.Closed(), false)

		r.catchingUp.Store(false)
		equal(t, "message", nextName(sub), "waiting")
		equal(t, "code", first.WaitClosed().Code, codeQuotaExceeded)
		r.expectRefusals("max_queued_bytes", 1)
		equal(t, "the other is closed", second.Closed(), false)
	})
}

func TestWaitForRoomEnds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, smallIntake)
		var last *mqtttest.Client
		for i := range 20 {
			last = r.stallInPacket(fmt.Sprint(i))
		}
		r.connect(options{ID: "18"})
		equal(t, "cause", r.cause("18"), broker.TakenOver)
		time.Sleep(59 * time.Second)
		equal(t, "closed", last.Closed(), false)
		equal(t, "code", last.WaitClosed().Code, codeQuotaExceeded)
	})
}

func TestStalledSubscribersAreSentLessAtATime(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const budget, stalled, messages = 4 << 20, 100, 1100
		r := startInMemory(t, func(l *broker.Limits) { l.MaxQueuedBytes = 2 * budget })
		for i := range messages {
			r.feed.Put(fmt.Sprint("feed/", i), "v")
		}
		must(t, r.feed.store.Sync())
		// At the full pace these would hold twice the budget, in messages that await acknowledgement.
		for range stalled {
			r.connect(options{ManualAcks: true, OnMessage: func(message) {}}, filter{Filter: "feed/#", QoS: 1})
			synctest.Wait()
		}
		if used := r.TransitBytes(); used < budget || used > budget+stalled*(4<<10) {
			t.Errorf("they hold %d bytes of a budget of %d", used, budget)
		}
		reader := r.connect(options{}, filter{Filter: "feed/#", QoS: 1})
		equal(t, "messages for a subscriber that keeps up", len(r.rest(reader)), messages)
		r.closeNow()
		equal(t, "bytes that are left", r.TransitBytes(), 0)
	})
}
