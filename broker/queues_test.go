package broker_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func TestWhatWaitsIsOnDiskWithinASecond(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t)
		r.leave("away", "t", 1)
		o := persistent("slow")
		o.ManualAcks, o.ReceiveMaximum = true, 2
		slow := r.connect(o, filter{Filter: "t", QoS: 2})
		for i := range 6 {
			r.send("t", 100*i, 100*(i+1), 10)
			time.Sleep(170 * time.Millisecond)
		}
		sent := []message{slow.Next(), slow.Next()}
		time.Sleep(830 * time.Millisecond)
		r.crash()
		r.crash()

		r.expectNumbers(r.connect(persistent("away")), 0, 600)
		slow = r.connect(persistent("slow"))
		for _, m := range sent {
			m.Dup = true
			equal(t, "message in flight", slow.Next(), m)
		}
		r.expectNumbers(slow, 2, 600)
		aSecondPasses()
		equal(t, "bytes left on disk", r.queues.Stats().Bytes, 0)
		r.crash()
		r.expect(r.connect(persistent("away")))
	})
}

func TestWhatIsDeliveredPromptlyIsNeverWritten(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t)
		o := persistent("reader")
		o.ManualAcks = true
		reader, writer := r.connect(o, filter{Filter: "t", QoS: 2}), r.connect(persistent("writer"))
		var unacknowledged []message
		for i := range 50 { // There are always some messages in flight, each for half a second.
			writer.Publish(message{Topic: "t", QoS: byte(1 + i%2)})
			unacknowledged = append(unacknowledged, reader.Next())
			if i >= 5 {
				reader.Ack(unacknowledged[i-5])
			}
			time.Sleep(100 * time.Millisecond)
		}
		equal(t, "bytes appended", r.queues.appended.Load(), 0)
	})
}

func TestAbsentSessionsShareOneCopyOnDiskAndNoneInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sessions, size = 50, 4 * kib
		messages := mqtttest.ShortOr(500, 2000)
		r := startWithLog(t)
		for i := range sessions {
			r.leave(fmt.Sprint(i), "t", 1)
		}
		before := heapInUse()
		r.send("t", 0, messages, size)
		aSecondPasses()
		expectGrowthBelow(t, before, 512*kib)
		atMost(t, "bytes on disk", r.queues.Stats().Bytes, int64(messages*size*11/10))
		r.expectNumbers(r.connect(persistent("7")), 0, messages)
	})
}

func TestBurstLargerThanTheMemoryIsWrittenEarly(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const messages = 100
		r := startWithLog(t, withMemory(mib), func(l *broker.Limits) { l.MaxPacketSize = 64 * kib })
		r.leave("away", "t", 1)
		slow := r.connect(persistent("slow"), filter{Filter: "t", QoS: 1})
		slow.Pause()
		for i := range messages {
			r.send("t", i, i+1, 32*kib)
			time.Sleep(time.Millisecond)
		}
		slow.Resume()
		r.expectNumbers(slow, 0, messages)
		r.expectNumbers(r.connect(persistent("away")), 0, messages)
	})
}

func TestResumingReadsOnlyTheSessionsOwnMessages(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t)
		r.leave("busy", "busy", 1)
		r.leave("quiet", "quiet", 1)
		for i := range 10 {
			r.send("busy", 0, 100, kib)
			r.send("quiet", i, i+1, 10)
			aSecondPasses()
		}
		r.restart()
		r.expectNumbers(r.connect(persistent("quiet")), 0, 10)
		atMost(t, "bytes read", r.queues.read.Load(), kib)
	})
}

func TestQoS2MessageIsNotRepeatedByACrashJustAfterItsDelivery(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t)
		r.leave("d", "t", 2)
		r.send("t", 0, 5, 10)
		aSecondPasses()
		o := persistent("d")
		o.ManualAcks, o.ReceiveMaximum = true, 1
		for i := range 2 {
			c := r.connect(o)
			m := c.Next()
			equal(t, "number", numberOf(t, m), 2*i)
			c.Ack(m)
			unanswered := c.Next()
			r.crash()

			c = r.connect(o)
			unanswered.Dup = true
			equal(t, "the message that it has not answered", c.Next(), unanswered)
			c.Ack(unanswered)
			r.crash()
		}
		r.expectNumbers(r.connect(persistent("d")), 4, 5)
	})
}

func TestPublishersQoS2StateSurvivesACrash(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t)
		r.leave("reader", "in", 2)
		connect := string(options{ID: "d", Version: mqtttest.V311, Resume: true}.ConnectPacket())
		socket := r.raw(connect)
		equal(t, "PUBREC", exchange(t, socket, "\x34\x07\x00\x02in\x00\x08x"), "\x50\x02\x00\x08")
		equal(t, "PUBREC", exchange(t, socket, "\x34\x07\x00\x02in\x00\x09y"), "\x50\x02\x00\x09")
		aSecondPasses()
		equal(t, "PUBCOMP", exchange(t, socket, "\x62\x02\x00\x09"), "\x70\x02\x00\x09")

		r.crash() // The log does not know yet that the second packet id is free again.
		socket = r.raw(connect)
		equal(t, "PUBREC of a repeat", exchange(t, socket, "\x3c\x07\x00\x02in\x00\x08x"), "\x50\x02\x00\x08")
		equal(t, "PUBREC of a new message", exchange(t, socket, "\x34\x07\x00\x02in\x00\x09z"), "\x50\x02\x00\x09")
		r.expect(r.connect(persistent("reader")), "in=x q2", "in=y q2", "in=z q2")
	})
}

func TestMessagesThatStayInMemoryKeepTheirPlace(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t)
		r.publish(message{Topic: "kept", Payload: "old", QoS: 1, Retain: true})
		o := persistent("d")
		o.ManualAcks, o.ReceiveMaximum = true, 1
		c := r.connect(o, filter{Filter: "t", QoS: 1})
		r.publish(message{Topic: "t", Payload: "0", QoS: 1}, message{Topic: "t", Payload: "1", QoS: 1}, message{Topic: "t", Payload: "2"})
		aSecondPasses()
		r.publish(message{Topic: "t", Payload: "3", QoS: 1})
		c.Subscribe(filter{Filter: "kept", QoS: 1})
		r.publish(message{Topic: "t", Payload: "4", QoS: 1}, message{Topic: "t", Payload: "5"})
		aSecondPasses()
		r.restart()
		r.expect(r.connect(persistent("d")), "t=0 q1 dup", "t=1 q1", "t=2 q0", "t=3 q1", "kept=old q1 retain", "t=4 q1", "t=5 q0")
	})
}

func TestFullLogDropsTheOldestMessagesOfLongQueuesOnly(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const quiet, messages = 30, 3000
		r := startWithLog(t, withDisk(mib))
		for i := range quiet {
			r.leave(fmt.Sprint(i), "quiet", 1)
		}
		o := persistent("in flight")
		o.ManualAcks = true
		r.connect(o, filter{Filter: "quiet", QoS: 1})
		r.leave("busy", "busy", 1)
		r.send("quiet", 0, 10, 5*kib) // Together the quiet sessions would not fit without sharing.
		for i := 0; i < messages; i += 100 {
			r.send("busy", i, i+100, kib)
			aSecondPasses()
			atMost(t, "bytes on disk", r.queues.Stats().Bytes, mib)
		}
		dropped := int(r.Stats().Dropped)
		atMost(t, "dropped", int64(dropped), messages-600)
		equal(t, "warnings", r.logged("max_stored_bytes"), 1)

		r.crash(withDisk(mib))
		r.expectNumbers(r.connect(persistent("busy")), dropped, messages)
		for _, id := range []string{"0", "29", "in flight"} {
			r.expectNumbers(r.connect(persistent(id)), 0, 10)
		}
	})
}

func TestQuietSessionDoesNotPinTheLog(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t, withDisk(4*mib))
		r.leave("quiet", "quiet", 1)
		r.leave("busy", "busy", 1)
		rounds := mqtttest.ShortOr(3, 5) // Three rounds write more than the log may hold.
		for i := range rounds {
			r.send("quiet", i, i+1, 10)
			r.send("busy", 0, 200, 8*kib)
			aSecondPasses()
			c := r.connect(persistent("busy"))
			r.expectNumbers(c, 0, 200)
			c.Disconnect()
			aSecondPasses()
			atMost(t, "bytes on disk", r.queues.Stats().Bytes, 600*kib)
		}
		r.expectNumbers(r.connect(persistent("quiet")), 0, rounds)
	})
}

func TestMaxQueuedMessagesCountsThoseOnDisk(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t, func(l *broker.Limits) { l.MaxQueuedMessages = 3 })
		r.leave("d", "t", 1)
		for i := range 5 {
			r.send("t", i, i+1, 10)
			aSecondPasses()
		}
		equal(t, "dropped", r.Stats().Dropped, 2)
		c := r.connect(persistent("d"))
		r.expectNumbers(c, 0, 3)
	})
}

func TestMessageExpiresOnDisk(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t)
		r.leave("d", "t", 2)
		for _, seconds := range []uint32{5, 60} {
			r.publish(message{Topic: "t", QoS: 2, Properties: mqtttest.Properties{{Property: mqtttest.PropMessageExpiry, Number: seconds}}})
		}
		time.Sleep(10 * time.Second)
		c := r.connect(persistent("d"))
		equal(t, "seconds left", c.Next().Properties.Numbers(mqtttest.PropMessageExpiry), []uint32{50})
		r.expect(c)
	})
}

func TestFailingOrHungLogHoldsUpNoPublisher(t *testing.T) {
	for name, setFault := range map[string]func(*rig, bool){
		"hung": func(r *rig, on bool) { r.queues.hung.Store(on) },
		"failing": func(r *rig, on bool) { // A file stands where the folder has to be made.
			if on {
				must(r.t, os.WriteFile(r.queues.dir, nil, 0o600))
			} else {
				must(r.t, os.Remove(r.queues.dir))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				r := startWithLog(t, withMemory(mib), func(l *broker.Limits) { l.MaxPacketSize = 64 * kib })
				r.leave("quiet", "quiet", 2)
				r.leave("returns", "quiet", 2)
				r.leave("busy", "busy", 1)
				live := r.connect(options{}, filter{Filter: "busy", QoS: 1})
				setFault(r, true)
				for i := range 10 {
					r.send("quiet", i, i+1, 10)
					start := time.Now()
					for range 10 {
						live.Publish(sized("busy", 0, 32*kib))
						live.Next()
					}
					equal(t, "time that the publisher waited", time.Since(start), 0)
					aSecondPasses()
				}
				atMost(t, "bytes handed to the log", r.queues.appended.Load(), mib)
				r.expectNumbers(r.connect(persistent("returns")), 0, 10)

				setFault(r, false)
				time.Sleep(6 * time.Second)
				r.crash()
				r.expectNumbers(r.connect(persistent("quiet")), 0, 10)
			})
		})
	}
}

func TestSessionTakesNothingFromALogThatIsNotItsOwn(t *testing.T) {
	for name, replace := range map[string]func(*rig){
		"clean start": func(r *rig) {
			r.connect(options{ID: "d", SessionExpiry: 3600}, filter{Filter: "t", QoS: 1}).Disconnect()
		},
		"backup": func(r *rig) {
			for key, value := range r.sessions.dump() {
				r.sessions.Put(key, broker.SessionValueFromBackup(key, value))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				r := startWithLog(t)
				r.leave("d", "t", 1)
				r.leave("keeps the log in use", "t", 1)
				r.send("t", 0, 3, 10)
				aSecondPasses()
				replace(r)
				r.crash()
				r.send("t", 3, 5, 10)
				aSecondPasses()
				r.crash()
				r.expectNumbers(r.connect(persistent("d")), 3, 5)
			})
		})
	}
}

func TestQueuesOfFormat1MoveToTheLog(t *testing.T) {
	for _, interrupted := range []bool{false, true} {
		t.Run(fmt.Sprint("interrupted=", interrupted), func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				r := newRig(t)
				r.inMemory = true
				r.sessions.replace(storedSession())
				r.addLog()
				r.serve()
				if interrupted { // The crash comes before the store has let go of the messages.
					r.sessions.Put("od", storedSession()["od"])
					r.sessions.Put("m0", storedSession()["m0"])
				}
				r.crash()
				r.expect(r.connect(persistent("d")), "t=x q2 dup", "t=x q1 retain")
			})
		})
	}
}

func TestDamagedFileCostsOnlyItsOwnMessages(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startWithLog(t, withDisk(mib))
		r.leave("d", "t", 1)
		for i := 0; i < 300; i += 10 {
			r.send("t", i, i+10, kib)
			aSecondPasses()
		}
		r.closeNow()
		files, err := filepath.Glob(filepath.Join(r.queues.dir, "*"))
		must(t, err)
		must(t, os.Truncate(files[2], 30*kib))
		r.serve(withDisk(mib))

		var got []int
		for _, m := range r.rest(r.connect(persistent("d"))) {
			got = append(got, numberOf(t, m))
		}
		equal(t, "in order, from the first to the last", slices.IsSorted(got) && got[0] == 0 && got[len(got)-1] == 299, true)
		equal(t, "dropped", int(r.Stats().Dropped), 300-len(got))
		atMost(t, "lost", int64(300-len(got)), 50)
	})
}

// Three sessions come and go while a flood for a fourth keeps the cleaner moving their
// messages. Each must get all its messages once and in order, whatever crashes.
func TestRandomAbsencesAndCrashes(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	inBubble(t, func(t *testing.T) {
		type reader struct {
			client       *mqtttest.Client // client is nil while it is away.
			sent, wanted int
		}
		limit := withDisk(256 * kib)
		r, readers := startWithLog(t, limit), make([]reader, 3)
		r.leave("flooded", "flood", 1)
		for i := range readers {
			r.leave(fmt.Sprint(i), fmt.Sprint(i), 2)
		}
		read := func(i, n int) {
			reader := &readers[i]
			if reader.client == nil {
				o := persistent(fmt.Sprint(i))
				o.ManualAcks, o.ReceiveMaximum = true, uint16(1+random.IntN(8))
				reader.client = r.connect(o)
			}
			for end := min(reader.wanted+n, reader.sent); reader.wanted < end; reader.wanted++ {
				m := reader.client.Next()
				equal(t, "number", numberOf(t, m), reader.wanted)
				reader.client.Ack(m)
			}
			synctest.Wait()
		}
		stop := func(restart func(...func(*broker.Limits))) {
			restart(limit)
			for i := range readers {
				readers[i].client = nil
			}
		}
		var lastSent time.Time
		for range mqtttest.ShortOr(40, 120) {
			switch i, step := random.IntN(len(readers)), random.IntN(20); {
			case step < 6:
				n := 1 + random.IntN(20)
				r.send(fmt.Sprint(i), readers[i].sent, readers[i].sent+n, 10)
				readers[i].sent, lastSent = readers[i].sent+n, time.Now()
			case step < 9:
				read(i, random.IntN(30))
			case step < 11 && readers[i].client != nil:
				readers[i].client.Disconnect()
				readers[i].client = nil
			case step < 15:
				r.send("flood", 0, 20, 2*kib)
			case step < 18:
				time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			case step < 19:
				time.Sleep(time.Second - time.Since(lastSent))
				stop(r.crash)
			default:
				stop(r.restart)
			}
		}
		for i := range readers {
			read(i, readers[i].sent)
			r.expect(readers[i].client)
		}
	})
}
