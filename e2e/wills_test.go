package e2e

import (
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

const endOfWills = "devices/pump/end"

// subscribeToPump returns a subscriber to the pump's ordinary topics.
func (s *site) subscribeToPump() client {
	s.t.Helper()
	c := s.tool()
	c.Subscribe(mqtttest.Subscription{Filter: "devices/pump/#", QoS: 1})
	return c
}

// expectNoMessage checks that a subscribeToPump client has been sent nothing more.
func (c client) expectNoMessage() {
	c.t.Helper()
	c.publish(mqtttest.Message{Topic: endOfWills, QoS: 1})
	if got := c.Until(endOfWills); len(got) > 0 {
		c.t.Errorf("a subscriber got %+v", got)
	}
}

func unbindWill() *mqtttest.Will { return &mqtttest.Will{Topic: unbindMessage(pump).Topic, QoS: 1} }

func TestWillIsPublishedButTheConnectionGivesTheReason(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		subscriber := s.subscribeToPump()
		c := s.connectWith(mqtttest.Options{ID: pump, Version: v, Will: unbindWill()})
		s.expect(pump, online(""))

		c.Reset()
		s.expect(pump, offline(wire.ConnectionLost, ""))
		will := subscriber.Next()
		equal(t, "topic of the will", will.Topic, "devices/pump/unbind")
		equal(t, "payload of the will", will.Payload, "")
		s.expectNothing(pump)
	})
}

func TestWillChangesNoBinding(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.connectWith(mqtttest.Options{ID: "hub", Will: unbindWill()})
	hub.bind(pump, longLease)
	s.expect(pump, online("hub"))

	hub.Reset()
	s.connectWith(mqtttest.Options{ID: "other", Will: &mqtttest.Will{Topic: "devices/ghost/bind", Payload: longLease}}).Reset()
	s.awaitConnections(0)
	s.expectNothing(pump, "ghost")
}

func TestWillOnABindingTopicIsNotRetained(t *testing.T) {
	t.Parallel()
	s := start(t)
	subscriber := s.subscribeToPump()
	s.connectWith(mqtttest.Options{ID: pump, Will: &mqtttest.Will{Topic: "devices/pump/unbind", Payload: "gone", Retain: true}}).Reset()
	equal(t, "will", subscriber.Next().Payload, "gone")
	s.subscribeToPump().expectNoMessage()
}

func TestUnbindWillIsDroppedAfterATakeover(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		subscriber := s.subscribeToPump()
		old := s.connectWith(mqtttest.Options{ID: pump, Version: v, Will: unbindWill()})
		s.connectWith(mqtttest.Options{ID: pump, Version: v})
		old.WaitClosed()
		s.awaitConnections(2)
		subscriber.expectNoMessage()
	})
}

func TestUnbindWillIsDroppedAfterAMove(t *testing.T) {
	t.Parallel()
	s := start(t)
	a := s.connectWith(mqtttest.Options{ID: "hub-a", Will: unbindWill()})
	a.bind(pump, "")
	s.connect("hub-b").bind(pump, "")
	s.live.Await(pump, online("hub-b"))
	subscriber := s.subscribeToPump()

	a.Reset()
	s.awaitConnections(2)
	subscriber.expectNoMessage()
	s.expectNothing(pump)
}

func TestDelayedUnbindWillIsDroppedAfterAMove(t *testing.T) {
	t.Parallel()
	s := start(t)
	delayed := func(id string, will *mqtttest.Will, seconds uint32) client {
		will.Delay = seconds
		return s.connectWith(mqtttest.Options{ID: id, SessionExpiry: 60, Will: will})
	}
	b := s.connect("hub-b")
	a := delayed("hub-a", unbindWill(), 2)
	a.bind(pump, "")
	subscriber := s.subscribeToPump()

	a.Reset()
	s.live.Await(pump, offline(wire.HubLost, "hub-a"))
	b.bind(pump, "")
	equal(t, "first message", subscriber.Next().Topic, "devices/pump/bind")

	// A will that is due later marks the time by which the first would have come.
	delayed("clock", &mqtttest.Will{Topic: endOfWills, Payload: "1"}, 3).Reset()
	if got := subscriber.Until(endOfWills); len(got) > 0 {
		t.Errorf("a subscriber got %+v", got)
	}
	s.expect(pump, online("hub-b"))
}
