package e2e

import (
	"fmt"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

const forgery = `{"device":"pump","isReporting":false,"isBound":false,"reason":"unbound","seq":999999}`

func TestPublishUnderPresenceIsRefused(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		c := s.connectWith(mqtttest.Options{ID: pump, Version: v})
		genuine := s.expect(pump, online(""))

		for _, topic := range []string{"presence/pump", "presence/ghost", "presence/pump/x"} {
			for _, payload := range []string{forgery, ""} {
				for qos := range byte(3) {
					code := c.Publish(mqtttest.Message{Topic: topic, Payload: payload, QoS: qos, Retain: true})
					if qos > 0 {
						equal(t, fmt.Sprintf("answer on %s at QoS %d", topic, qos), code, refusal(v, codeNotAuthorized))
					}
				}
			}
		}

		late := s.watch()
		for _, w := range []*mqtttest.Watcher{s.live, late} {
			// Ordinary messages travel apart from records, so they need a marker of their own.
			w.Subscribe(mqtttest.Subscription{Filter: "presences/end", QoS: 1})
			c.publish(mqtttest.Message{Topic: "presences/end", QoS: 1})
			equal(t, "other messages under presence/", len(w.Until("presences/end")), 0)
			s.expectDevices(w, pump)
			equal(t, "records", fmt.Sprint(w.History(pump)), fmt.Sprint([]mqtttest.Record{genuine}))
		}
	})
}

func TestWillUnderPresenceIsRefused(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		genuine := s.connect(pump)
		s.expect(pump, online(""))

		want := byte(5) // not authorized
		if v == mqtttest.V5 {
			want = codeNotAuthorized
		}
		for _, id := range []string{pump, "newcomer"} {
			will := &mqtttest.Will{Topic: "presence/pump", Payload: forgery, Retain: true}
			equal(t, "answer to CONNECT", mqtttest.Refused(t, s.addr, mqtttest.Options{ID: id, Version: v, Will: will}), want)
		}

		// A refused connection is no device, and takes none over.
		s.expectNothing(pump, "newcomer")
		if err := genuine.Ping(); err != nil {
			t.Errorf("the device's own connection: %v", err)
		}
	})
}

func TestTopicAliasCannotWriteUnderPresence(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.connect(pump)
	s.expect(pump, online(""))

	c := s.tool()
	alias := mqtttest.Properties{{Property: mqtttest.PropTopicAlias, Number: 1}}
	for _, topic := range []string{"presence/pump", ""} {
		sent, err := c.Send(mqtttest.Message{Topic: topic, Payload: forgery, QoS: 1, Properties: alias})
		if err != nil {
			break // closing the connection is a refusal too
		}
		if ack, err := sent.Wait(); err == nil && ack.Code < 0x80 {
			t.Errorf("a publish to %q with an alias was accepted", topic)
		}
	}
	s.expectNothing(pump)
}
