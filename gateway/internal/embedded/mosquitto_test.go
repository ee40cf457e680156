package embedded_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// These tests are of what Mosquitto's rules mean for presence. What they mean for messages
// is compared with the real Mosquitto in e2e.

func withMosquittoRules(s *sitetest.Site) { s.Config.Auth.Rules = "mosquitto" }

func startWithMosquittoRules(t *testing.T, acl string) *sitetest.Site {
	return sitetest.Start(t, sitetest.WithLogins, sitetest.WithPresets, withMosquittoRules, sitetest.WithACL(acl))
}

func TestMosquittoRulesGiveNoTopicsWithAClientID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startWithMosquittoRules(t, "pattern readwrite devices/%u/#")
		c := s.Listener(1).ConnectWith(mqtttest.AsClient("pump-1", "pump-2"))
		c.ExpectMayNotPublish("devices/pump-2/flow")
		c.ExpectMayNotPublish("tele/pump-1/LWT")
		mqtttest.Equal(t, "the SUBACK's code", c.SubscribeTo("presence/#"), 1)
		s.Expect("pump-2", mqtttest.Online(""))
		s.ExpectTopics(c)
	})
}

func TestTheRightToPublishASourcesTopicIsTheRightToBind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const acl = "user pump-1\ntopic tele/plug1/#\nuser hub-1\ntopic zigbee2mqtt/#\nuser hub-2\ntopic v1/gateway/#\n"
		s := startWithMosquittoRules(t, acl)
		logins := s.Listener(1)
		plug := logins.ConnectWith(mqtttest.AsClient("pump-1", "DVES_1").WithWill(sitetest.PlugLWT, "Offline"))
		s.Expect(sitetest.Plug, mqtttest.Online(""))
		plug.Retain(sitetest.PlugLWT, "Online")
		zigbee := logins.ConnectWith(mqtttest.As("hub-1").WithWill(sitetest.ZigbeeState, sitetest.ZigbeeOffline))
		zigbee.Retain(sitetest.ZigbeeState, sitetest.ZigbeeOnline)
		zigbee.Retain(sitetest.Availability("lamp"), sitetest.ZigbeeOnline)
		s.LogIn("hub-2").Tell("v1/gateway/connect", `{"device":"meter"}`)
		s.Await("lamp", mqtttest.Online(sitetest.Zigbee))
		s.Await("meter", mqtttest.Online("hub-2"))

		// A change of their rights that leaves them those topics leaves them their devices.
		sitetest.WithACL(strings.ReplaceAll(acl, "\ntopic", "\ntopic read news\ntopic"))(s)
		s.Reload()
		s.ExpectNothing(sitetest.Plug, "lamp", "meter")

		sitetest.WithACL("user hub-1\ntopic zigbee2mqtt/bridge/#\n")(s)
		s.Reload()
		s.Expect(sitetest.Plug, mqtttest.Offline(wire.Kicked, ""))
		s.Expect("lamp", mqtttest.Offline(wire.Kicked, sitetest.Zigbee))
		s.Expect("meter", mqtttest.Offline(wire.Kicked, "hub-2"))
	})
}

func TestMosquittoRulesAdmitAForbiddenWillAndDropIt(t *testing.T) {
	for _, topic := range []string{sitetest.PlugLWT, "presence/pump-2", "$SYS/x"} {
		sitetest.Run(t, topic, func(t *testing.T) {
			s := startWithMosquittoRules(t, "topic read tele/#\ntopic read $SYS/#")
			c := s.Listener(1).ConnectWith(mqtttest.As("pump-1").WithWill(topic, "Offline"))
			s.Expect("pump-1", mqtttest.Online(""))
			c.Close()
			s.Expect("pump-1", mqtttest.Offline(wire.ConnectionLost, ""))
			s.ExpectRetained(topic, "")
			s.ExpectDevices(s.Live, "pump-1")
		})
	}
}

func TestAnObserverIsStillAToolUnderMosquittoRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startWithMosquittoRules(t, "user viewer\ntopic write alarms")
		s.LogIn("viewer").Say("alarms")
		s.ExpectDevices(s.Live)
	})
}

func TestAReloadChangesTheRuleSetAndKeepsSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithACL(""))
		options := mqtttest.As("pump-1").Resuming()
		c := s.Listener(1).ConnectWith(options)
		c.Say("devices/pump-1/flow")

		withMosquittoRules(s)
		s.Reload()
		c.ExpectMayNotPublish("devices/pump-1/flow")
		c.Disconnect()
		mqtttest.Equal(t, "session present", s.Listener(1).ConnectWith(options).Connack.SessionPresent, true)
	})
}
