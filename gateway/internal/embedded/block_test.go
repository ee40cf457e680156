package embedded_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func setBlocked(s *sitetest.Site, blocked bool, ids ...string) {
	s.T.Helper()
	for _, id := range ids {
		if err := s.Engine.Block(id, blocked); err != nil {
			s.T.Fatal(err)
		}
	}
}

func TestBlockedIDIsNeverBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: "*", OfflineGrace: time.Hour}))
		plug := s.Firmware("DVES_1", "tele/plug/LWT", "Online", "Offline")
		hub := s.Connect("hub")
		hub.Bind("valve", "")
		hub.Bind("meter", `{"ttl":3600}`)
		setBlocked(s, true, "plug", "valve", "meter", "future")
		mqtttest.Equal(t, "closing the plug's connection", s.Server.Kick("plug"), true)
		plug.WaitClosed()
		s.ExpectRetained("tele/plug/LWT", "Offline")

		for range 2 {
			for id, via := range map[string]string{"plug": "", "valve": "hub", "meter": "hub", "future": ""} {
				s.ExpectRefused(mqtttest.Options{ID: id}, 0x87)
				hub.ExpectMayNotPublish(wire.DeviceTopic(id, wire.VerbBind))
				hub.Say(wire.DeviceTopic(id, "telemetry"))
				mqtttest.Equal(t, id, s.Record(id).State(), mqtttest.Offline(wire.Blocked, via))
			}
			s.ExpectRefused(mqtttest.Options{ID: "DVES_2"}.WithWill("tele/plug/LWT", "Offline"), 0x87)
			s.Crash()
			hub = s.Connect("hub")
		}

		setBlocked(s, false, "valve", "future")
		s.Await("future", mqtttest.State{Deleted: true})
		s.Await("valve", mqtttest.Offline(wire.Kicked, "hub"))
		hub.Bind("valve", "")
		s.Expect("valve", mqtttest.Online("hub"))
	})
}

func TestKickedDeviceGetsNoGraceAndMayComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithRule(config.Rule{Match: "*", OfflineGrace: time.Hour}))
		pump := s.Connect("pump")
		s.Expect("pump", mqtttest.Online(""))
		if wasBound, err := s.Engine.Kick("pump"); !wasBound || err != nil || !s.Server.Kick("pump") {
			t.Fatalf("kick: %v, %v", wasBound, err)
		}
		pump.ExpectDisconnect(0x98)
		s.Expect("pump", mqtttest.Offline(wire.Kicked, ""))
		s.ExpectRefusals("protocol_error", 0)
		s.Connect("pump")
		s.Expect("pump", mqtttest.Online(""))
	})
}
