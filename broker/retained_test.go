package broker_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func retainedOn(topic, payload string) message {
	return message{Topic: topic, Payload: payload, QoS: 1, Retain: true}
}

func expiringIn(seconds uint32, m message) message {
	m.Properties = mqtttest.Properties{{Property: mqtttest.PropMessageExpiry, Number: seconds}}
	return m
}

func TestRetained(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		live := r.connect(options{ID: "live", Version: v}, filter{Filter: "a/gone"})
		r.publish(
			message{Topic: "a", Payload: "old", Retain: true},
			message{Topic: "a", Payload: "new", Retain: true},
			message{Topic: "a", Payload: "passing"},
			message{Topic: "a/b", Payload: "x", QoS: 2, Retain: true},
			message{Topic: "ab", Payload: "x", Retain: true},
			message{Topic: "a/gone", Payload: "x", Retain: true},
			message{Topic: "a/gone", Retain: true},
			message{Topic: "fleeting", Payload: "x", Retain: true},
		)
		r.expect(live, "a/gone=x q0", "a/gone= q0")
		late := r.connect(options{ID: "late", Version: v}, filter{Filter: "a/#", QoS: 1}, filter{Filter: "fleeting"})
		r.expect(late, "a=new q0 retain", "a/b=x q1 retain")
	})
}

func TestRetainOptions(t *testing.T) {
	r := start(t)
	retained := message{Topic: "t", Payload: "x", Retain: true}
	r.publish(retained)
	for handling, want := range [][2]int{{1, 1}, {1, 0}, {0, 0}} {
		c := r.connect(options{}, filter{Filter: "other"})
		for _, n := range want {
			c.Subscribe(filter{Filter: "t", RetainHandling: byte(handling)})
			equal(t, fmt.Sprint("messages with Retain Handling ", handling), len(r.rest(c)), n)
		}
	}
	c := r.connect(options{}, filter{Filter: "t", RetainHandling: 2, RetainAsPublished: true})
	r.publish(retained, message{Topic: "t"})
	r.expect(c, "t=x q0 retain", "t= q0")
}

func TestSubscriberEndsWithEveryCurrentRetainedMessage(t *testing.T) {
	const topics, changes = 9000, 2000 // Mochi's own server stops at 8,192 topics.
	r := start(t)
	version := func(n int) func(int) message {
		return func(i int) message {
			return message{Topic: fmt.Sprint("t/", i*7%topics), Payload: strconv.Itoa(n), QoS: 1, Retain: true}
		}
	}
	pub := r.connect(options{})
	must(t, pub.Pipeline(topics, version(1)))
	var wg sync.WaitGroup
	wg.Go(func() {
		for n := 2; n <= 3; n++ {
			if err := pub.Pipeline(changes, version(n)); err != nil {
				t.Error(err)
			}
		}
	})
	subs := []*mqtttest.Client{r.connect(options{}, filter{Filter: "t/#"}), r.connect(options{}, filter{Filter: "t/+", QoS: 1})}
	wg.Wait()
	r.publish(message{Topic: "end"})

	for _, c := range subs {
		last := map[string]string{}
		for _, m := range c.Until("end") {
			if m.Payload < last[m.Topic] {
				t.Fatalf("%s went from %s back to %s", m.Topic, last[m.Topic], m.Payload)
			}
			last[m.Topic] = m.Payload
		}
		for i := range topics {
			want := version(1)(i)
			if i < changes {
				want = version(3)(i)
			}
			equal(t, want.Topic, last[want.Topic], want.Payload)
		}
	}
}

func TestRetainedLimits(t *testing.T) {
	r := start(t, func(l *broker.Limits) { l.MaxRetainedMessages, l.MaxRetainedBytes = 2, 100 })
	c := r.connect(options{}, filter{Filter: "will"})
	for _, tt := range []struct {
		topic string
		bytes int
		code  byte
	}{{"a", 1, 0}, {"b", 1, 0}, {"c", 1, 0x97}, {"a", 50, 0}, {"b", 50, 0x97}, {"a", 0, 0}, {"c", 50, 0}} {
		m := message{Topic: tt.topic, Payload: strings.Repeat("x", tt.bytes), QoS: 1, Retain: true}
		equal(t, fmt.Sprint(tt), c.Publish(m), tt.code)
	}
	r.connect(options{Will: &will{Topic: "will", Payload: "x", Retain: true}}).Close()
	equal(t, "a will that cannot be kept", brief(c.Next()), "will=x q0")
}

func TestMessageExpiry(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.MaxRetainedMessages = 3 })
		expiring := func(topic string, seconds uint32) message { return expiringIn(seconds, retainedOn(topic, "x")) }
		o := options{ID: "d", Resume: true, SessionExpiry: 3600}
		r.connect(o, filter{Filter: "t/+", QoS: 1}).Disconnect()
		r.publish(expiring("t/short", 1), expiring("t/long", 1e6), message{Topic: "t/ever", Payload: "x", QoS: 1, Retain: true})

		time.Sleep(time.Second)

		for _, c := range []*mqtttest.Client{r.connect(o), r.connect(options{}, filter{Filter: "t/+"})} {
			long, ever := c.Next(), c.Next()
			equal(t, "topics", []string{long.Topic, ever.Topic}, []string{"t/long", "t/ever"})
			if left := long.Properties.Numbers(mqtttest.PropMessageExpiry); len(left) != 1 || left[0] >= 1e6 || left[0] < 9e5 {
				t.Errorf("a million seconds have become %v", left)
			}
			equal(t, "properties without an expiry", len(ever.Properties), 0)
		}
		equal(t, "code for taking an expired message's room", r.connect(options{}).Publish(expiring("new", 60)), 0)
	})
}

// replayed returns the retained messages that a new subscriber is sent.
func (r *rig) replayed(topicFilter string) []message {
	r.t.Helper()
	return r.rest(r.connect(options{}, filter{Filter: topicFilter, QoS: 2}))
}

func payloadsOf(messages []message) (payloads []string) {
	for _, m := range messages {
		payloads = append(payloads, m.Payload)
	}
	return payloads
}

func TestManyRetainedMessagesAreReplayedWholeAndInOrderAfterARestart(t *testing.T) {
	n := 100_000
	if testing.Short() {
		n = 10_000
	}
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		// The order is that of publishing, not of the topics.
		nth := func(i int) message { return retainedOn(fmt.Sprint("site/", i*7919%n), strconv.Itoa(i)) }
		must(t, r.connect(options{}).Pipeline(n, nth))
		r.restart()

		got := r.replayed("site/+")
		equal(t, "messages", len(got), n)
		for i, m := range got {
			if want := nth(i); m.Topic != want.Topic || m.Payload != want.Payload || !m.Retain {
				t.Fatalf("message %d is %+v, want %+v", i, m, want)
			}
		}
	})
}

func TestRetainedMessagesExpire(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				r := startInMemory(t)
				r.publish(expiringIn(1000, retainedOn("site/long", "long")), expiringIn(2, retainedOn("site/short", "short")))
				r.publish(retainedOn("site/ever", "ever"))
				if restart {
					r.restart()
				}
				time.Sleep(2 * time.Second)

				got := r.replayed("site/#")
				equal(t, "messages", payloadsOf(got), []string{"long", "ever"})
				equal(t, "seconds left", got[0].Properties.Numbers(mqtttest.PropMessageExpiry), []uint32{998})
			})
		})
	}
}

func TestRetainedLimitsHoldOverARestart(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t, func(l *broker.Limits) { l.MaxRetainedMessages, l.MaxRetainedBytes = 3, 1000 })
		r.publish(retainedOn("site/a", "a"), retainedOn("site/b", "b"), retainedOn("site/c", "c"))
		equal(t, "one too many", r.connect(options{}).Publish(retainedOn("site/d", "d")), codeQuotaExceeded)

		// Under a lower limit they all stay, and can be changed, but not added to.
		r.restart(func(l *broker.Limits) { l.MaxRetainedMessages, l.MaxRetainedBytes = 2, 1000 })
		c := r.connect(options{})
		equal(t, "too large", c.Publish(retainedOn("site/a", strings.Repeat("x", 1000))), codeQuotaExceeded)
		r.publish(retainedOn("site/a", "A"), retainedOn("site/b", ""))
		equal(t, "still one too many", c.Publish(retainedOn("site/d", "d")), codeQuotaExceeded)
		equal(t, "messages", payloadsOf(r.replayed("site/#")), []string{"c", "A"})
	})
}
