package broker_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func TestTimeInWhichTheBrokerIsNotReadingCountsAgainstNoClient(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		wills := r.connect(options{}, filter{Filter: "w"})
		alive, dead := r.connect(options{ID: "alive", KeepAlive: 2}), r.connect(options{ID: "dead", KeepAlive: 2})
		returning := persistent("returning")
		returning.Will = &will{Topic: "w", Delay: 2}
		r.connect(returning).Reset()
		newcomer := r.raw("")

		r.catchingUp.Store(true)
		time.Sleep(20 * time.Second)
		must(t, alive.Ping())
		r.connect(returning)
		_, err := newcomer.Write(options{ID: "newcomer"}.ConnectPacket())
		must(t, err)
		synctest.Wait()

		r.catchingUp.Store(false)
		time.Sleep(time.Second)
		must(t, alive.Ping())
		equal(t, "the silent client is closed", dead.Closed(), true)
		equal(t, "cause", r.cause("dead"), broker.TimedOut)
		equal(t, "attached", r.peer("newcomer").ID, "newcomer")
		r.expect(wills)
	})
}

func TestClientIsReadAndAnsweredWhileItsSubackWaitsForTheDisk(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		synced := make(chan struct{})
		r.sessions.beforeSync = func() { <-synced }
		r.publish(message{Topic: "t", Payload: "kept", Retain: true})
		bystander := r.connect(options{}, filter{Filter: "heartbeat"})

		c, subscribed := r.connect(persistent("d")), make(chan struct{})
		go func() {
			c.Subscribe(filter{Filter: "t"})
			close(subscribed)
		}()
		synctest.Wait()
		c.MustPublish(message{Topic: "heartbeat", QoS: 1})
		must(t, c.Ping())
		r.expect(bystander, "heartbeat= q0")
		equal(t, "messages ahead of the SUBACK", len(c.Drain()), 0)
		select {
		case <-subscribed:
			t.Error("the SUBACK did not wait for the disk")
		default:
		}

		close(synced)
		<-subscribed
		equal(t, "message", brief(c.Next()), "t=kept q0 retain")
	})
}

func TestNoMessageFollowsAWillAtClose(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		host := r.connect(options{ID: "host", Will: &will{Topic: "state", Payload: "OFFLINE", QoS: 1, Retain: true}})
		host.Retain("state", "ONLINE")
		// This subscriber has a will too, and keeps the broker open by not acknowledging.
		node := r.connect(options{ID: "node", ManualAcks: true, Will: &will{Topic: "w"}}, filter{Filter: "state", QoS: 1})
		node.Ack(node.Next())
		closed := make(chan struct{})
		go func() {
			r.Close(context.Background())
			close(closed)
		}()

		last := node.Next()
		equal(t, "will", last.Payload, "OFFLINE")
		_, err := host.Send(mqtttest.Message{Topic: "state", Payload: "ONLINE", Retain: true})
		must(t, err)
		synctest.Wait()
		node.Ack(last)
		<-closed
		r.serve()
		r.expect(r.connect(options{}, filter{Filter: "state"}), "state=OFFLINE q0 retain")
	})
}
