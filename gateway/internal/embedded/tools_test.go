package embedded_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestToolsAreNotDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		for _, o := range []mqtttest.Options{
			{Version: mqtttest.V5},
			{Version: mqtttest.V311},
			{ID: "mosq-abc"},
			{ID: "mosqsub/123-host", Version: mqtttest.V31},
			{ID: "mqttjs_1a2b"},
			{ID: "mqtt-explorer-1a2b"},
		} {
			s.ConnectWith(o).Disconnect()
		}
		s.Connect("mosque")
		s.Live.Expect("mosque", online(""))
		s.ExpectDevices(s.Live, "mosque")
	})
}

func TestIgnoreClientsReplacesTheDefaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Presence.IgnoreClients = []string{"dashboard-*"} })
		s.Connect("dashboard-1").Bind("pump", "")
		s.Connect("mosq-abc")
		s.Expect("pump", online(""))
		s.Expect("mosq-abc", online(""))
		s.ExpectDevices(s.Live, "pump", "mosq-abc")
	})
}

func TestOnlyAToolThatDisconnectsLeavesALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Presence.DefaultTTL = time.Second })
		lost, leaving := s.Tool(), s.Tool()
		lost.Bind("valve", "")
		leaving.Bind("pump", "")
		s.Expect("valve", online(""))
		s.Expect("pump", online(""))

		lost.Reset()
		leaving.Disconnect()
		s.Expect("valve", offline(wire.HubLost, ""))
		s.ExpectNothing("pump")
		time.Sleep(time.Second)
		s.Expect("pump", offline(wire.LeaseExpired, ""))
	})
}
