package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

func expiringIn(seconds uint32, m mqtttest.Message) mqtttest.Message {
	m.Properties = mqtttest.Properties{{Property: mqtttest.PropMessageExpiry, Number: seconds}}
	return m
}

func TestRetainedMessagesSurviveAKill(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	d := serve(t, config)
	kept := retainedOn("site/kept", "new")
	kept.QoS, kept.Properties = 2, mqtttest.Properties{{Property: mqtttest.PropContentType, Text: "text/plain"}}
	c := d.tool()
	for _, m := range []mqtttest.Message{retainedOn(kept.Topic, "old"), retainedOn("site/gone", "x"), kept, retainedOn("site/gone", "")} {
		c.publish(m)
	}
	// They are on disk within a second, and no later than the next record.
	c.bind("valve", "")
	d.watch().Await("valve", online(""))
	d.kill()

	got := serve(t, config).firstPass("site/#")
	if len(got) == 1 {
		kept.PacketID = got[0].PacketID
	}
	equal(t, "retained messages", fmt.Sprint(got), fmt.Sprint([]mqtttest.Message{kept}))
}

func TestManyRetainedMessagesAreReplayedWholeAndInOrderAfterARestart(t *testing.T) {
	const n = 100_000
	s := start(t)
	// The order is that of publishing, not of the topics.
	message := func(i int) mqtttest.Message { return retainedOn(fmt.Sprint("site/", i*7919%n), strconv.Itoa(i)) }
	if err := s.tool().Pipeline(n, message); err != nil {
		t.Fatal(err)
	}
	s.stop()
	s.start()

	got := s.firstPass("site/+")
	equal(t, "messages", len(got), n)
	for i, m := range got {
		if want := message(i); m.Topic != want.Topic || m.Payload != want.Payload || !m.Retain {
			t.Fatalf("message %d is %+v, want %+v", i, m, want)
		}
	}
}

func TestRetainedMessagesExpire(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		run(t, fmt.Sprint("restart=", restart), func(t *testing.T) {
			s := start(t)
			c := s.tool()
			c.publish(expiringIn(1000, retainedOn("site/long", "long")))
			c.publish(expiringIn(2, retainedOn("site/short", "short")))
			c.publish(retainedOn("site/ever", "ever"))
			if restart {
				s.stop()
				s.start()
			}
			// A will that is delayed by as long shows when the time has passed.
			clock := s.tool()
			clock.Subscribe(mqtttest.Subscription{Filter: "tick"})
			s.connectWith(mqtttest.Options{SessionExpiry: 60, Will: &mqtttest.Will{Topic: "tick", Delay: 2}}).Close()
			clock.Next()

			got := s.firstPass("site/#")
			equal(t, "messages", payloadsOf(got), "long ever")
			if left := got[0].Properties.Numbers(mqtttest.PropMessageExpiry); len(left) != 1 || left[0] > 998 || left[0] < 500 {
				t.Errorf("1000 seconds have become %v", left)
			}
		})
	}
}

func TestRetainedLimitsHoldOverARestart(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Limits.MaxRetainedMessages, cfg.Limits.MaxRetainedBytes = 3, 1000 })
	c := s.tool()
	for _, name := range []string{"a", "b", "c"} {
		c.publish(retainedOn("site/"+name, name))
	}
	equal(t, "one too many", c.Publish(retainedOn("site/d", "d")), codeQuotaExceeded)

	// Under a lower limit they all stay, and can be changed, but not added to.
	s.stop()
	s.cfg.Limits.MaxRetainedMessages = 2
	s.start()
	c = s.tool()
	equal(t, "too large", c.Publish(retainedOn("site/a", strings.Repeat("x", 1000))), codeQuotaExceeded)
	c.publish(retainedOn("site/a", "A"))
	c.publish(retainedOn("site/b", ""))
	equal(t, "still one too many", c.Publish(retainedOn("site/d", "d")), codeQuotaExceeded)
	equal(t, "messages", payloadsOf(s.firstPass("site/#")), "c A")
}
