package statustopics_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/gateway/internal/statustopics"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

var (
	online  = mqtttest.Online
	offline = mqtttest.Offline
)

func TestOnlineBecomesOfflineAfterACleanDisconnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		subscriber := s.Subscriber(sitetest.PlugLWT)
		s.Tasmota("DVES_1").Disconnect()
		s.ExpectPayloads(subscriber, "Online Offline")
		s.ExpectRetained(sitetest.PlugLWT, "Offline")
	})
}

func TestOnlineBecomesOfflineAtAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		s.Tasmota("DVES_1")
		subscriber := s.Subscriber(sitetest.PlugLWT)
		s.Stop()
		s.ExpectPayloads(subscriber, "Online Offline Offline") // One is the gateway's, and one the will.
		s.Start()
		s.ExpectRetained(sitetest.PlugLWT, "Offline")
	})
}

func TestOnlineBecomesOfflineAfterAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: "sleeper", TTL: time.Hour}))
		s.Tasmota("DVES_1")
		s.ZigbeeBridge("mqttjs_1", "lamp")
		s.Firmware("chip", "sleeper/status", "online", "offline").Disconnect()
		s.Connect("last") // The commit of its record takes the retained messages to the disk.
		s.Crash()

		// The first subscriber is already told the truth.
		s.ExpectPayloads(s.Subscriber(sitetest.PlugLWT), "Offline")
		s.ExpectRetained(sitetest.Availability("lamp"), sitetest.ZigbeeOffline)
		s.ExpectRetained("sleeper/status", "online")
		s.Expect(sitetest.Plug, offline(wire.Restart, ""))
		s.Expect("lamp", offline(wire.Restart, sitetest.Zigbee))
		s.Expect("sleeper", online(""))

		s.ZigbeeBridge("mqttjs_1")
		s.Expect("lamp", online(sitetest.Zigbee))
		s.ExpectRetained(sitetest.Availability("lamp"), sitetest.ZigbeeOnline)
	})
}

func TestOnlineBecomesOfflineAfterTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: sitetest.Plug, OfflineGrace: time.Minute}))
		s.Tasmota("DVES_1").Reset()
		s.Expect(sitetest.Plug, online(""))
		time.Sleep(time.Minute - time.Second)
		s.ExpectRetained(sitetest.PlugLWT, "Online")
		time.Sleep(time.Second)
		s.Expect(sitetest.Plug, offline(wire.ConnectionLost, ""))
		s.ExpectRetained(sitetest.PlugLWT, "Offline")
	})
}

// With an hour between commits, the corrector's cursor has the records only at the Sync.
func withRareCommits(s *sitetest.Site) { s.Config.Storage.CommitInterval = time.Hour }

func commit(s *sitetest.Site) {
	s.T.Helper()
	synctest.Wait()
	if err := s.Store.Sync(); err != nil {
		s.T.Fatal(err)
	}
}

func TestOnlineBecomesOfflineAlsoIfTheDeviceIsForgotten(t *testing.T) {
	for name, beforeTheCommit := range map[string]func(*statustopics.Corrector){
		"within one commit": func(*statustopics.Corrector) {},
		// A corrector that is behind gets to an earlier record, or starts afresh, only now.
		"and an earlier record is applied": func(c *statustopics.Corrector) {
			c.Apply(report.Change{Record: wire.Record{Device: sitetest.Plug, IsReporting: true}})
		},
		"and the corrector reconciles": (*statustopics.Corrector).Reconcile,
	} {
		sitetest.Run(t, name, func(t *testing.T) {
			s := sitetest.Start(t, sitetest.WithPresets, withRareCommits)
			c := s.Tasmota("DVES_1")
			commit(s)
			s.Expect(sitetest.Plug, online(""))

			c.Disconnect()
			synctest.Wait()
			if err := s.Engine.Forget(sitetest.Plug); err != nil {
				t.Fatal(err)
			}
			beforeTheCommit(s.Corrector)
			commit(s)
			s.ExpectRetained(sitetest.PlugLWT, "Offline")
			mqtttest.Equal(t, "the topic that is still remembered", s.Ingest.Statuses().Topic(sitetest.Plug), "")
		})
	}
}

func TestForgottenDeviceThatReturnsStaysOnline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets, withRareCommits)
		c := s.Tasmota("DVES_1")
		commit(s)
		subscriber := s.Subscriber(sitetest.PlugLWT)
		c.Disconnect()
		synctest.Wait()
		if err := s.Engine.Forget(sitetest.Plug); err != nil {
			t.Fatal(err)
		}
		s.Tasmota("DVES_1")
		commit(s)
		s.ExpectPayloads(subscriber, "Online Online")
	})
}

func TestOnlineIsWrittenBackOnlyAsTheFirmwareLastSaidIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const said = `{"state":"online","linkquality":80}`
		topic := sitetest.Availability("lamp")
		s := sitetest.Start(t, sitetest.WithPresets)
		bridge := s.ZigbeeBridge("mqttjs_1", "lamp")
		bridge.Retain(topic, said)
		bridge.Reset()
		s.ExpectRetained(topic, sitetest.ZigbeeOffline)
		bridge = s.ZigbeeBridge("mqttjs_1")
		s.ExpectRetained(topic, said)

		// If its last word was offline, a bind by another route does not unsay that.
		bridge.Retain(topic, sitetest.ZigbeeOffline)
		s.Await("lamp", offline(wire.Unbound, sitetest.Zigbee))
		bridge.Bind("lamp", "")
		s.Expect("lamp", online(sitetest.Zigbee))
		s.ExpectRetained(topic, sitetest.ZigbeeOffline)
	})
}

func TestNothingIsWrittenWhileANewerRecordIsOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets, withRareCommits)
		s.Tasmota("DVES_1").Disconnect()
		commit(s)
		s.Await(sitetest.Plug, offline(wire.Disconnected, ""))
		subscriber := s.Subscriber(sitetest.PlugLWT)

		s.Tasmota("DVES_1")
		s.ExpectNothing(sitetest.Plug)
		s.ExpectPayloads(subscriber, "Offline Online")
		commit(s)
		s.Expect(sitetest.Plug, online(""))
		s.ExpectPayloads(subscriber, "")
	})
}

func TestWillsRacingReconnectsLeaveOnline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		c := s.Tasmota("DVES_0")
		for i := range 50 {
			c.Reset()
			c = s.Tasmota(fmt.Sprint("DVES_", i))
		}
		mqtttest.Equal(t, "record", s.Record(sitetest.Plug).State(), online(""))
		s.ExpectRetained(sitetest.PlugLWT, "Online")
	})
}

func TestFirmwareThatDoesNotRetain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const topic = "shellies/s1/online"
		s := sitetest.Start(t, sitetest.WithPresets)
		for range 2 {
			c := s.Connect("s1")
			c.Tell(topic, "true")
			s.Expect("s1", online(""))
			c.Disconnect()
			s.ExpectRetained(topic, "false")
			s.Expect("s1", offline(wire.Disconnected, ""))
		}
		s.Connect("s1").Tell(topic, "true")
		s.ExpectRetained(topic, "true")
	})
}

func TestUnknownPayloadDoesNotEndTheCorrections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		c := s.Firmware("chip", "s2/online", "true", "false")
		c.Tell("s2/status", `{"sys":{}}`) // This topic has the shape of ESPHome's status topic.
		c.Tell("s2/online", "rebooting")
		c.Disconnect()
		s.ExpectRetained("s2/online", "false")
	})
}

func TestRestartDoesNotShowAHealthySleeperOffline(t *testing.T) {
	for name, tt := range map[string]struct{ topic, up, down, goodbye, kept string }{
		"esphome": {"probe/status", "online", "offline", "offline", "online"},
		"homie":   {"homie/probe/$state", "ready", "lost", "sleeping", "sleeping"},
	} {
		sitetest.Run(t, name, func(t *testing.T) {
			s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: "probe", TTL: time.Hour}))
			wake := func() {
				c := s.Firmware("chip", tt.topic, tt.up, tt.down)
				c.Retain(tt.topic, tt.goodbye)
				c.Disconnect()
			}
			wake()
			first := s.Expect("probe", online(""))
			for range 2 {
				s.Restart(0)
				mqtttest.Equal(t, "record", s.Record("probe").Message.Payload, first.Message.Payload)
				s.ExpectRetained(tt.topic, tt.kept)
				wake()
			}
		})
	}
}

func TestSleeperThatMissesItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const topic = "homie/probe/$state"
		s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: "probe", TTL: time.Hour}))
		c := s.Firmware("chip", topic, "ready", "lost")
		c.Retain(topic, "sleeping")
		c.Disconnect()
		time.Sleep(time.Hour)
		s.Await("probe", offline(wire.LeaseExpired, ""))
		s.ExpectRetained(topic, "lost")
	})
}
