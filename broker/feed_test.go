package broker_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"example.com/rollcall/internal/mqtttest"
)

func TestRetainIsSetOnlyOnTheReplay(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		for qos := range byte(3) {
			r.set("feed/pump", "1")
			c := r.connect(options{ID: fmt.Sprint("d", qos), Version: v})
			equal(t, "SUBACK", c.Subscribe(filter{Filter: "feed/#", QoS: qos}), []byte{qos})
			equal(t, "replayed message", brief(c.Next()), fmt.Sprintf("feed/pump=1 q%d retain", min(qos, 1)))
			r.set("feed/pump", "2")
			equal(t, "change", brief(c.Next()), fmt.Sprintf("feed/pump=2 q%d", min(qos, 1)))
		}
	})
}

func TestFeedFilters(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		all := []string{"a", "a%2Fb", "b"}
		wants := map[string][]string{
			"#":          all,
			"+/#":        all,
			"+/+":        all,
			"feed/#":     all,
			"feed/+":     all,
			"feed/+/#":   all,
			"feed/a":     {"a"},
			"feed/a/#":   {"a"},
			"+/a":        {"a"},
			"feed/a%2Fb": {"a%2Fb"},
			"feed/a/b":   nil,
			"feed/A":     nil,
			"feed/+/+":   nil,
			"feed":       nil,
			"+":          nil,
			"Feed/#":     nil,
		}
		for _, id := range all {
			r.set("feed/"+id, "1")
		}
		clients := map[string]*mqtttest.Client{}
		for f := range wants {
			clients[f] = r.connect(options{}, filter{Filter: f, QoS: 1})
		}
		synctest.Wait()
		for _, id := range all {
			r.set("feed/"+id, "2")
		}
		synctest.Wait()
		for f, ids := range wants {
			var got, want []string
			for _, m := range clients[f].Drain() {
				got = append(got, m.Topic+"="+m.Payload)
			}
			for _, value := range []string{"1", "2"} {
				for _, id := range ids {
					want = append(want, "feed/"+id+"="+value)
				}
			}
			equal(t, "messages for "+f, got, want)
		}
	})
}

func TestWildcardGetsOrdinaryMessagesToo(t *testing.T) {
	r := start(t)
	r.set("feed/pump", "1")
	r.publish(retainedOn("plant/mode", "auto"))
	r.expect(r.connect(options{}, filter{Filter: "#", QoS: 1}), "feed/pump=1 q1 retain", "plant/mode=auto q1 retain")
}

func TestRetainHandlingInTheFeed(t *testing.T) {
	for handling, want := range []struct{ first, again int }{{1, 1}, {1, 0}, {0, 0}} {
		t.Run(fmt.Sprint(handling), func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				r := startInMemory(t)
				r.set("feed/pump", "1")
				sub := filter{Filter: "feed/+", QoS: 1, RetainHandling: byte(handling)}
				c := r.connect(options{}, sub)
				equal(t, "messages for a new subscription", len(r.rest(c)), want.first)
				c.Subscribe(sub)
				equal(t, "messages for a repeated subscription", len(r.rest(c)), want.again)
				r.set("feed/pump", "2")
				r.expect(c, "feed/pump=2 q1")
			})
		})
	}
}

func TestRetainAsPublishedAndNoLocalInTheFeed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		c := r.connect(options{ID: "pump"}, filter{Filter: "feed/#", QoS: 1, RetainAsPublished: true, NoLocal: true})
		r.expect(c)
		// The message is the Feed's own, even if it is about this client.
		r.set("feed/pump", "1")
		r.expect(c, "feed/pump=1 q1 retain")
	})
}

func TestSubscriptionIdentifiersInTheFeed(t *testing.T) {
	r := start(t)
	r.set("feed/pump", "1")
	c := r.connect(options{}, filter{Filter: "feed/#", QoS: 1, ID: 7})
	next := func() []uint32 {
		return slices.Sorted(slices.Values(c.Next().Properties.Numbers(mqtttest.PropSubscriptionID)))
	}
	equal(t, "identifiers in the replay", next(), []uint32{7})

	c.Subscribe(filter{Filter: "+/pump", ID: 300, RetainHandling: 2})
	r.set("feed/pump", "2")
	equal(t, "identifiers on a change", next(), []uint32{7, 300})
}

func TestReceiveMaximumPacesTheFeed(t *testing.T) {
	const window, topics = 3, 12
	r := start(t)
	for i := range topics {
		r.set(fmt.Sprint("feed/", i), "1")
	}
	// The client fails the test if more than the window is ever in flight.
	c := r.connect(options{ReceiveMaximum: window, ManualAcks: true}, filter{Filter: "feed/+", QoS: 1})
	delivered := map[string]bool{}
	for range topics / window {
		inflight := []message{c.Next(), c.Next(), c.Next()}
		must(t, c.Ping())
		for _, m := range inflight {
			delivered[m.Topic] = true
			c.Ack(m)
		}
	}
	equal(t, "topics delivered", len(delivered), topics)
}

func TestFeedMessagePastMaximumPacketSizeIsSkipped(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		r.set("feed/large", strings.Repeat("x", 1000))
		r.set("feed/small", "1")
		c := r.connect(options{MaxPacketSize: 500, ReceiveMaximum: 1}, filter{Filter: "feed/#", QoS: 1})
		r.expect(c, "feed/small=1 q1 retain")
		r.set("feed/large", "2")
		r.expect(c, "feed/large=2 q1")
	})
}

func TestUnsubscribeEndsOnlyThatFilter(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		c := r.connect(options{}, filter{Filter: "feed/#", QoS: 1}, filter{Filter: "feed/kept", QoS: 1})
		c.Unsubscribe("feed/#")
		r.expect(c)
		r.set("feed/dropped", "1")
		r.set("feed/kept", "1")
		r.expect(c, "feed/kept=1 q1")
	})
}

func TestOrderHoldsAcrossOverlappingFilters(t *testing.T) {
	const rounds, topics = 100, 20
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		c := r.connect(options{}, filter{Filter: "feed/#"})
		var wg sync.WaitGroup
		wg.Go(func() {
			for round := 1; round <= rounds; round++ {
				for i := range topics {
					r.feed.Put(fmt.Sprint("feed/", i), strconv.Itoa(round))
				}
				if err := r.feed.store.Sync(); err != nil {
					t.Error(err)
				}
			}
		})
		last := map[string]int{}
		see := func(m message) {
			round, err := strconv.Atoi(m.Payload)
			must(t, err)
			if round < last[m.Topic] {
				t.Errorf("%s went from %d back to %d", m.Topic, last[m.Topic], round)
			}
			last[m.Topic] = round
		}

		// Each SUBSCRIBE starts a replay amid the changes.
		for i := range topics {
			for last[fmt.Sprint("feed/", i)] < 4*i {
				see(c.Next())
			}
			c.Subscribe(filter{Filter: fmt.Sprint("+/", i), QoS: 1}, filter{Filter: "feed/+", QoS: byte(i % 2)})
		}
		wg.Wait()
		for _, m := range r.rest(c) {
			see(m)
		}
		for i := range topics {
			equal(t, fmt.Sprint("last change of topic ", i), last[fmt.Sprint("feed/", i)], rounds)
		}
	})
}

func TestResumedSessionIsBroughtUpToDate(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		o := persistent("d")
		o.Version = v
		r.set("feed/changed", "1")
		r.set("feed/gone", "1")
		c := r.connect(o, filter{Filter: "feed/#", QoS: 1})
		r.expect(c, "feed/changed=1 q1 retain", "feed/gone=1 q1 retain")
		c.Close()
		r.cause("d")

		r.set("feed/changed", "2")
		r.set("feed/changed", "3")
		r.set("feed/added", "1")
		r.set("feed/gone", "")

		c = r.connect(o)
		last := map[string]string{}
		for _, m := range r.rest(c) {
			last[m.Topic] = m.Payload
		}
		equal(t, "last messages", last, map[string]string{"feed/changed": "3", "feed/added": "1", "feed/gone": ""})
		r.set("feed/changed", "4")
		r.expect(c, "feed/changed=4 q1")
	})
}

func TestCleanSessionForgetsItsSubscriptions(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		r.set("feed/pump", "1")
		r.connect(persistent("d"), filter{Filter: "feed/#", QoS: 1}).Disconnect()
		c := r.connect(options{ID: "d"}, filter{Filter: "feed/other", QoS: 1})
		r.set("feed/pump", "2")
		r.expect(c)
	})
}

func TestSharedSubscriptionToTheFeedIsRefused(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig, v mqtttest.Version) {
		r.set("feed/pump", "1")
		c, refusal := r.connect(options{ID: "d", Version: v}), codeIn(v, 0x9E, 0x80)
		codes := c.Subscribe(filter{Filter: "$share/g/feed/#", QoS: 1}, filter{Filter: "$share/g/feed/pump", QoS: 1}, filter{Filter: "end", QoS: 1})
		equal(t, "SUBACK", codes, []byte{refusal, refusal, 1})
		r.set("feed/pump", "2")
		r.expect(c)
	})
}
