package broker_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func persistent(id string) options { return options{ID: id, Resume: true, SessionExpiry: 3600} }

// crash restarts the broker without the values that Close stores, or what it adds to the log.
func (r *rig) crash(adjust ...func(*broker.Limits)) {
	before := r.sessions.dump()
	if r.queues != nil {
		r.queues.keepFilesAsTheyAre(r.t)
	}
	r.closeNow()
	r.sessions.replace(before)
	r.serve(adjust...)
}

func TestSessionSurvivesCloseWhole(t *testing.T) {
	withAndWithoutLog(t, func(t *testing.T, r *rig) {
		o := persistent("d")
		o.User, o.ManualAcks, o.ReceiveMaximum = "u", true, 2
		c := r.connect(o, filter{Filter: "t", QoS: 2, ID: 7, NoLocal: true, RetainAsPublished: true}, filter{Filter: "$share/g/s", QoS: 1})
		properties := mqtttest.Properties{{Property: mqtttest.PropContentType, Text: "c"}}
		r.publish(
			message{Topic: "t", Payload: "0", QoS: 1, Properties: properties}, message{Topic: "t", Payload: "1", QoS: 2},
			message{Topic: "t", Payload: "2", QoS: 2, Retain: true}, message{Topic: "s", Payload: "3", QoS: 1},
		)
		sent := []message{c.Next(), c.Next()}
		r.restart()
		r.restart()
		r.publish(message{Topic: "t", Payload: "4", QoS: 1})

		o.ManualAcks = false
		c = r.connect(o)
		for _, m := range sent {
			m.Dup = true
			equal(t, "message in flight", c.Next(), m)
		}
		c.Publish(message{Topic: "t", Payload: "its own", QoS: 1})
		r.expect(c, "t=2 q2 retain", "s=3 q1", "t=4 q1")

		r.restart()
		o.User = "another"
		equal(t, "session present for another user", r.connect(o).Connack.SessionPresent, false)
	})
}

// exchange writes packets, and returns the next one after any CONNACK.
func exchange(t *testing.T, socket io.ReadWriter, packets string) string {
	t.Helper()
	_, err := io.WriteString(socket, packets)
	must(t, err)
	header := make([]byte, 2)
	_, err = io.ReadFull(socket, header)
	must(t, err)
	body := make([]byte, header[1])
	_, err = io.ReadFull(socket, body)
	must(t, err)
	if header[0] == 0x20 {
		return exchange(t, socket, "")
	}
	return string(header) + string(body)
}

func TestQoS2ExchangesSurviveClose(t *testing.T) {
	withAndWithoutLog(t, func(t *testing.T, r *rig) {
		connect := string(options{ID: "d", Version: mqtttest.V311, Resume: true}.ConnectPacket())
		r.connect(persistent("reader"), filter{Filter: "in", QoS: 2}).Disconnect()
		socket := r.raw(connect)
		exchange(t, socket, "\x82\x08\x00\x01\x00\x03out\x02")
		equal(t, "PUBREC", exchange(t, socket, "\x34\x07\x00\x02in\x00\x09x"), "\x50\x02\x00\x09")
		r.publish(message{Topic: "out", QoS: 2})
		id := exchange(t, socket, "")[7:]
		equal(t, "PUBREL", exchange(t, socket, "\x50\x02"+id), "\x62\x02"+id)

		r.restart()
		socket = r.raw(connect)
		equal(t, "PUBREL again", exchange(t, socket, ""), "\x62\x02"+id)
		equal(t, "PUBREC again", exchange(t, socket, "\x3c\x07\x00\x02in\x00\x09x"), "\x50\x02\x00\x09")
		equal(t, "PUBCOMP", exchange(t, socket, "\x62\x02\x00\x09"), "\x70\x02\x00\x09")
		r.expect(r.connect(persistent("reader")), "in=x q2")
	})
}

func TestReplayGoesOnAfterClose(t *testing.T) {
	for _, topics := range []int{5, 600} { // The store reads few and many topics in different ways.
		t.Run(fmt.Sprint(topics), func(t *testing.T) {
			withAndWithoutLog(t, func(t *testing.T, r *rig) {
				all := numbered(topics, message{QoS: 1, Retain: true})
				var want []string
				for i := range all {
					all[i].Topic = fmt.Sprint("t/", i)
					want = append(want, brief(all[i]))
				}
				r.publish(all...)
				o := persistent("d")
				o.ManualAcks, o.ReceiveMaximum = true, 1
				c := r.connect(o, filter{Filter: "t/#", QoS: 1})
				c.Ack(c.Next())
				c.Next()
				r.publish(numbered(2, all[topics-1])...)

				r.restart()
				want[1] += " dup"
				last := all[topics-1].Topic
				r.expect(r.connect(persistent("d")), append(want[1:topics-1], last+"=0 q1", last+"=1 q1")...)
			})
		})
	}
}

func TestPlaceInTheFeed(t *testing.T) {
	withAndWithoutLog(t, func(t *testing.T, r *rig) {
		r.set("feed/before", "1")
		all := r.connect(persistent("all"), filter{Filter: "feed/#", QoS: 1})
		changes := r.connect(persistent("changes"), filter{Filter: "feed/#", QoS: 1, RetainHandling: 2})
		r.set("feed/seen", "1")
		all.Until("feed/seen")
		changes.Until("feed/seen")
		all.Disconnect()
		changes.Disconnect()
		r.set("feed/missed", "1")

		expect := func(id string, want ...string) {
			t.Helper()
			c := r.connect(persistent(id))
			for _, name := range want {
				equal(t, "topic for "+id, c.Next().Topic, name)
			}
			r.expect(c)
			c.Disconnect()
		}
		r.restart()
		expect("all", "feed/missed")
		expect("changes", "feed/missed")
		r.crash()
		expect("all", "feed/before", "feed/seen", "feed/missed")
		expect("changes", "feed/seen", "feed/missed")
	})
}

func TestSharedMessageIsStoredOnceAndOnlyUntilTheStart(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		for i := range 10 {
			r.connect(persistent(fmt.Sprint(i)), filter{Filter: "t", QoS: 1}).Disconnect()
		}
		const size = 10_000
		r.publish(message{Topic: "t", Payload: strings.Repeat("x", size), QoS: 1})
		r.closeNow()
		_, bytes := r.sessions.Size()
		equal(t, "copies", bytes/size, 1)

		syncs := r.sessions.syncs.Load()
		r.serve()
		equal(t, "syncs at the start", r.sessions.syncs.Load(), syncs+1)
		equal(t, "bytes delivered", len(r.connect(persistent("9")).Next().Payload), size)
		r.crash()
		r.expect(r.connect(persistent("9")))
	})
}

func TestRepeatingItselfCausesNoWrite(t *testing.T) {
	for _, resume := range []bool{true, false} {
		t.Run(fmt.Sprint("resume=", resume), func(t *testing.T) {
			r := start(t)
			visit := func() {
				r.set("feed/d", "changed")
				c := r.connect(options{ID: "d", Resume: resume, SessionExpiry: 3600}, filter{Filter: "feed/d", QoS: 1})
				c.Subscribe(filter{Filter: "t"})
				c.Unsubscribe("other")
				c.Disconnect()
				r.connect(options{ID: "clean"}, filter{Filter: "t"}).Disconnect()
			}
			visit()
			head, syncs := r.sessions.Head(), r.sessions.syncs.Load()
			visit()
			equal(t, "last write", r.sessions.Head(), head)
			equal(t, "syncs", r.sessions.syncs.Load(), syncs)
		})
	}
}

func TestWhatEndedStaysEndedAfterACrash(t *testing.T) {
	withAndWithoutLog(t, func(t *testing.T, r *rig) {
		for _, id := range []string{"unsubscribes", "starts afresh", "goes clean", "withdraws"} {
			r.connect(persistent(id), filter{Filter: "t"}).Disconnect()
		}
		r.connect(persistent("unsubscribes")).Unsubscribe("t")
		r.connect(options{ID: "starts afresh", SessionExpiry: 3600}, filter{Filter: "other"}).Disconnect()
		r.connect(options{ID: "goes clean"}, filter{Filter: "t"})
		r.connect(options{ID: "withdraws", Resume: true})

		r.crash()
		equal(t, "sessions", r.Stats().Sessions, 2)
		for _, id := range []string{"unsubscribes", "starts afresh"} {
			c := r.connect(persistent(id))
			r.publish(message{Topic: "t"})
			r.expect(c)
		}
	})
}

func TestSubackWaitsForTheDiskAndNobodyElseDoes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		other := r.connect(options{}, filter{Filter: "t"})
		disk := make(chan struct{})
		r.sessions.beforeSync = func() { <-disk }
		release := sync.OnceFunc(func() { close(disk) })
		defer release()
		socket := r.raw(string(options{ID: "d", Version: mqtttest.V311, Resume: true}.ConnectPacket()))
		_, err := io.ReadFull(socket, make([]byte, 4))
		must(t, err)
		_, err = io.WriteString(socket, "\x82\x06\x00\x01\x00\x01t\x00")
		must(t, err)
		mqtttest.Eventually(t, "a Sync", func() bool { return r.sessions.syncs.Load() > 0 })

		r.connect(options{}, filter{Filter: "t"}).Publish(message{Topic: "t", Payload: "x", QoS: 1})
		r.expect(other, "t=x q0")
		must(t, socket.SetReadDeadline(time.Now().Add(10*time.Second)))
		n, _ := socket.Read(make([]byte, 1))
		equal(t, "bytes before the disk has answered", n, 0)

		release()
		must(t, socket.SetReadDeadline(time.Now().Add(mqtttest.Patience)))
		equal(t, "SUBACK", exchange(t, socket, ""), "\x90\x03\x00\x01\x00")
		equal(t, "PUBLISH", exchange(t, socket, ""), "\x30\x04\x00\x01tx")
	})
}

func TestLoweredLimitsApplyToStoredSessions(t *testing.T) {
	for name, tt := range map[string]struct {
		lower            func(*broker.Limits)
		sessions, queued int
	}{
		"none":                {func(*broker.Limits) {}, 2, 9},
		"max_sessions":        {func(l *broker.Limits) { l.MaxSessions = 1 }, 1, 9},
		"max_subscriptions":   {func(l *broker.Limits) { l.MaxSubscriptions = 2 }, 1, 9},
		"max_queued_messages": {func(l *broker.Limits) { l.MaxQueuedMessages = 3 }, 2, 3},
		"max_queued_bytes":    {func(l *broker.Limits) { l.MaxQueuedBytes = 1 }, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				r := startInMemory(t)
				r.connect(persistent("older"), filter{Filter: "a"}, filter{Filter: "b"}).Disconnect()
				o := persistent("d")
				r.connect(o, filter{Filter: "t", QoS: 1}).Disconnect()
				r.publish(slices.Repeat([]message{{Topic: "t", Payload: strings.Repeat("x", 3000), QoS: 1}}, 9)...)
				r.closeNow()
				r.sessions.Put("solder", terms(time.Hour, time.Minute))

				r.serve(tt.lower)
				equal(t, "sessions", r.Stats().Sessions, tt.sessions)
				equal(t, "lines that name the limit", r.logged(name), min(1, 11-tt.sessions-tt.queued))
				c := r.connect(o)
				for range tt.queued {
					c.Next()
				}
				r.expect(c)
			})
		})
	}
}

func TestWillsArePublishedAtClose(t *testing.T) {
	withAndWithoutLog(t, func(t *testing.T, r *rig) {
		live := r.connect(options{}, filter{Filter: "w"})
		r.connect(persistent("away"), filter{Filter: "w", QoS: 1}).Disconnect()
		failed, connected := persistent("failed"), persistent("connected")
		failed.Will, connected.Will = &will{Topic: "w", Payload: "failed", QoS: 1, Delay: 600}, &will{Topic: "w", Payload: "connected", QoS: 1, Delay: 600}
		r.connect(failed).DisconnectWith(4)
		r.connect(connected)

		r.Close(context.Background())
		equal(t, "will", brief(live.Next()), "w=failed q0")
		equal(t, "will", brief(live.Next()), "w=connected q0")
		r.serve()
		r.expect(r.connect(persistent("away")), "w=failed q1", "w=connected q1")
	})
}

func TestSessionOfEachVersionSurvivesARestart(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		o := persistent("d")
		o.Version, o.ManualAcks = v, true
		c := r.connect(o, filter{Filter: "orders/#", QoS: 2})
		order := func(payload string, qos byte) { r.publish(message{Topic: "orders/1", Payload: payload, QoS: qos}) }
		order("sent", 2)
		sent := c.Next()
		c.Disconnect()
		order("first", 1)
		order("not kept", 0)
		order("second", 2)

		r.restart()
		order("third", 1)
		o.ManualAcks = false
		c = r.connect(o)
		equal(t, "session present", c.Connack.SessionPresent, v != mqtttest.V31)
		got := r.rest(c)
		equal(t, "messages", payloadsOf(got), []string{"sent", "first", "second", "third"})
		equal(t, "packet id", got[0].PacketID, sent.PacketID)
		equal(t, "DUP", got[0].Dup, true)
	})
}
