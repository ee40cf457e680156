package broker_test

import (
	"testing"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func withAlias(alias uint32, topic, payload string) message {
	return message{Topic: topic, Payload: payload, QoS: 1, Properties: mqtttest.Properties{{Property: mqtttest.PropTopicAlias, Number: alias}}}
}

func TestClientsAliasesLastForItsConnection(t *testing.T) {
	r := start(t)
	sub := r.connect(options{}, filter{Filter: "#"})
	o := options{ID: "d", Resume: true, SessionExpiry: 60}
	c := r.connect(o)
	equal(t, "advertised", c.Connack.Properties.Numbers(mqtttest.PropTopicAliasMaximum), []uint32{16})
	for _, m := range []message{
		withAlias(1, "a", "1"), withAlias(16, "b", "2"), withAlias(1, "", "3"), withAlias(1, "c", "4"), withAlias(1, "", "5"), withAlias(16, "", "6"),
	} {
		c.Publish(m)
	}
	c = r.connect(o)
	_, err := c.Send(withAlias(1, "", "7"))
	must(t, err)
	equal(t, "code on the next connection", c.WaitClosed().Code, 0x82)
	r.expect(sub, "a=1 q0", "b=2 q0", "a=3 q0", "c=4 q0", "c=5 q0", "b=6 q0")
}

// countOmitted returns how many of the next n messages came without their topic.
func countOmitted(c *mqtttest.Client, n int) (omitted int) {
	for range n {
		if c.Next().TopicOmitted {
			omitted++
		}
	}
	return omitted
}

func TestSubscriberGetsNoMoreAliasesThanBothSidesAllow(t *testing.T) {
	r := start(t, func(l *broker.Limits) { l.MaxTopicAliases = 2 })
	subs := map[uint16]*mqtttest.Client{}
	for _, limit := range []uint16{0, 1, 3} {
		subs[limit] = r.connect(options{TopicAliasMaximum: limit}, filter{Filter: "pump/+"})
	}
	for range 3 {
		r.publish(message{Topic: "pump/1"}, message{Topic: "pump/2"}, message{Topic: "pump/3"})
	}
	for limit, c := range subs {
		equal(t, "messages without a topic", countOmitted(c, 9), min(int(limit), 2))
	}
}

func TestResentMessageCarriesItsTopic(t *testing.T) {
	r := start(t)
	o := options{ID: "d", Resume: true, SessionExpiry: 60, TopicAliasMaximum: 4, ManualAcks: true}
	c := r.connect(o, filter{Filter: "pump/1", QoS: 1})
	r.publish(numbered(3, message{Topic: "pump/1", QoS: 1})...)
	c.Ack(c.Next())
	c.Ack(c.Next())
	equal(t, "topic omitted at first", c.Next().TopicOmitted, true)
	c.Disconnect()
	m := r.connect(o).Next()
	equal(t, "resent", []any{brief(m), m.TopicOmitted}, []any{"pump/1=2 q1 dup", false})
}

func TestReplayUsesNoAliases(t *testing.T) {
	r := start(t)
	r.set("feed/a", "1")
	c := r.connect(options{TopicAliasMaximum: 4})
	for range 3 {
		c.Subscribe(filter{Filter: "feed/#"})
		equal(t, "properties", c.Next().Properties, nil)
	}
}

func TestAliasesCanBeTurnedOff(t *testing.T) {
	r := start(t, func(l *broker.Limits) { l.MaxTopicAliases = 0 })
	c := r.connect(options{TopicAliasMaximum: 4}, filter{Filter: "pump/1"})
	equal(t, "advertised", c.Connack.Properties.Numbers(mqtttest.PropTopicAliasMaximum), nil)
	r.publish(numbered(3, message{Topic: "pump/1"})...)
	equal(t, "messages without a topic", countOmitted(c, 3), 0)
	_, err := c.Send(withAlias(1, "a", ""))
	must(t, err)
	equal(t, "code", c.WaitClosed().Code, 0x94)
}
