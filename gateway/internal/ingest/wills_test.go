package ingest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

const pumpTopics = "devices/pump/#"

func unbindWill() *mqtttest.Will { return &mqtttest.Will{Topic: "devices/pump/unbind", QoS: 1} }

func TestWillIsPublishedButTheConnectionGivesTheReason(t *testing.T) {
	sitetest.EachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := sitetest.Start(t)
		subscriber := s.Subscriber(pumpTopics)
		c := s.ConnectWith(mqtttest.Options{ID: pump, Version: v, Will: unbindWill()})
		s.Expect(pump, online(""))

		c.Reset()
		s.Expect(pump, offline(wire.ConnectionLost, ""))
		will := subscriber.Next()
		mqtttest.Equal(t, "topic of the will", will.Topic, "devices/pump/unbind")
		mqtttest.Equal(t, "payload of the will", will.Payload, "")
		s.ExpectNothing(pump)
	})
}

func TestWillChangesNoBinding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		hub := s.ConnectWith(mqtttest.Options{ID: "hub", Will: unbindWill()})
		hub.Bind(pump, longLease)
		s.Expect(pump, online("hub"))

		hub.Reset()
		s.ConnectWith(mqtttest.Options{ID: "other", Will: &mqtttest.Will{Topic: "devices/ghost/bind", Payload: longLease}}).Reset()
		s.ExpectNothing(pump, "ghost")
	})
}

func TestWillOnABindingTopicIsNotRetained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		subscriber := s.Subscriber(pumpTopics)
		s.ConnectWith(mqtttest.Options{ID: pump, Will: &mqtttest.Will{Topic: "devices/pump/unbind", Payload: "gone", Retain: true}}).Reset()
		mqtttest.Equal(t, "will", subscriber.Next().Payload, "gone")
		s.ExpectTopics(s.Subscriber(pumpTopics))
	})
}

func TestWillNamesTheDevice(t *testing.T) {
	for _, clientID := range []string{"DVES_0A1B2C", "mosq-ignored", ""} {
		sitetest.Run(t, clientID, func(t *testing.T) {
			s := sitetest.Start(t, sitetest.WithPresets)
			c := s.ConnectWith(mqtttest.Options{ID: clientID}.WithWill(sitetest.PlugLWT, "Offline"))
			s.Expect(sitetest.Plug, online(""))
			c.Bind("relay", "")
			s.Expect("relay", online(sitetest.Plug))
			s.ExpectDevices(s.Live, sitetest.Plug, "relay")
		})
	}
}

func TestUnbindWillIsDroppedAfterATakeover(t *testing.T) {
	sitetest.EachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := sitetest.Start(t)
		subscriber := s.Subscriber(pumpTopics)
		old := s.ConnectWith(mqtttest.Options{ID: pump, Version: v, Will: unbindWill()})
		s.ConnectWith(mqtttest.Options{ID: pump, Version: v})
		old.WaitClosed()
		s.ExpectTopics(subscriber)
	})
}

func TestUnbindWillIsDroppedAfterAMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		a := s.ConnectWith(mqtttest.Options{ID: "hub-a", Will: unbindWill()})
		a.Bind(pump, "")
		s.Connect("hub-b").Bind(pump, "")
		s.Await(pump, online("hub-b"))
		subscriber := s.Subscriber(pumpTopics)

		a.Reset()
		s.ExpectTopics(subscriber)
		s.ExpectNothing(pump)
	})
}

func TestDelayedUnbindWillIsDroppedAfterAMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, will := sitetest.Start(t), unbindWill()
		will.Delay = 2
		a, b := s.ConnectWith(mqtttest.Options{ID: "hub-a", SessionExpiry: 60, Will: will}), s.Connect("hub-b")
		a.Bind(pump, "")
		subscriber := s.Subscriber(pumpTopics)

		a.Reset()
		s.Await(pump, offline(wire.HubLost, "hub-a"))
		b.Bind(pump, "")
		time.Sleep(time.Hour)
		s.ExpectTopics(subscriber, "devices/pump/bind")
		s.Expect(pump, online("hub-b"))
	})
}

func TestWillThatIsOutOfDateIsNotPassedOn(t *testing.T) {
	for name, clientID := range map[string]string{"same client id": "DVES_1", "another client id": "DVES_2"} {
		sitetest.Run(t, name, func(t *testing.T) {
			s := sitetest.Start(t, sitetest.WithPresets)
			subscriber := s.Subscriber(sitetest.PlugLWT)
			old := s.Tasmota("DVES_1")
			s.Expect(sitetest.Plug, online(""))
			c := s.Tasmota(clientID)
			old.Reset()
			s.ExpectDevices(s.Live, sitetest.Plug)
			s.ExpectNothing(sitetest.Plug)
			s.ExpectPayloads(subscriber, "Online Online")
			s.ExpectRetained(sitetest.PlugLWT, "Online")

			c.Reset()
			s.Expect(sitetest.Plug, offline(wire.ConnectionLost, ""))
			s.ExpectRetained(sitetest.PlugLWT, "Offline")
		})
	}
}

func TestShortDropRaisesNoAlarmUnderGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: sitetest.Plug, OfflineGrace: time.Hour}))
		subscriber := s.Subscriber(sitetest.PlugLWT)
		s.Tasmota("DVES_1").Reset()
		s.Expect(sitetest.Plug, online(""))
		time.Sleep(time.Hour - time.Second)
		c := s.Tasmota("DVES_1")
		s.ExpectNothing(sitetest.Plug)
		s.ExpectPayloads(subscriber, "Online Online")

		c.Retain(sitetest.PlugLWT, "Offline") // No grace hides the firmware's own word.
		s.Expect(sitetest.Plug, offline(wire.Unbound, ""))
	})
}
