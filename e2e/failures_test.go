package e2e

import (
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func silentVia(hub string) mqtttest.State {
	return mqtttest.State{Bound: true, Reason: wire.Silent, Via: hub}
}

func TestLateWillAfterAReconnect(t *testing.T) {
	t.Parallel()
	for name, clientID := range map[string]string{"same client id": "DVES_1", "another client id": "DVES_2"} {
		run(t, name, func(t *testing.T) {
			s := start(t, withPresets)
			l := s.listen(plugLWT)
			old := s.tasmota("DVES_1")
			s.expect(plug, online(""))
			c := s.tasmota(clientID)
			old.Reset()
			s.awaitConnections(2)
			s.expectDevices(s.live, plug)
			s.settleStatus()
			s.expectNothing(plug)
			equal(t, "a subscriber's messages", l.payloads(), "Online Online")
			equal(t, "retained", s.kept(plugLWT), "Online")

			c.Reset()
			s.expect(plug, offline(wire.ConnectionLost, ""))
			s.awaitKept(plugLWT, "Offline")
		})
	}
}

func TestWillsRacingReconnectsLeaveOnline(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets)
	c := s.tasmota("DVES_0")
	for _, clientID := range names("DVES_", 50) {
		c.Reset()
		c = s.tasmota(clientID)
	}
	s.awaitConnections(1)
	s.settle()
	equal(t, "record", s.retained(plug).State(), online(""))
	s.awaitKept(plugLWT, "Online")
}

func TestOnlineIsNotRetainedAfterACleanDisconnect(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets)
	l := s.listen(plugLWT)
	s.tasmota("DVES_1").Disconnect()
	equal(t, "first message", l.Next().Payload, "Online")
	equal(t, "second message", l.Next().Payload, "Offline")
	equal(t, "retained", s.kept(plugLWT), "Offline")
}

func TestOnlineIsNotRetainedAfterAStop(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets)
	s.tasmota("DVES_1")
	l := s.listen(plugLWT)
	s.stop()
	equal(t, "first message", l.Next().Payload, "Online")
	equal(t, "second message", l.Next().Payload, "Offline")
	s.start()
	equal(t, "retained", s.kept(plugLWT), "Offline")
}

func TestOnlineIsNotRetainedAfterAPowerCut(t *testing.T) {
	t.Parallel()
	config := configPlus(t, `
[presence]
sources = ["tasmota", "zigbee2mqtt", "esphome"]
[[devices]]
match = "sleeper"
ttl = "1h"
`)
	d := serve(t, config)
	d.tasmota("DVES_1")
	d.zigbeeBridge("mqttjs_1", "lamp")
	d.firmware("chip", "sleeper/status", "online", "offline").Disconnect()
	d.connect("last") // its record takes the retained messages to disk
	d.watch().Await("last", online(""))
	d.kill()

	// The first subscriber is already told the truth.
	d = serve(t, config)
	equal(t, "retained for the plug", d.kept(plugLWT), "Offline")
	equal(t, "retained for the lamp", d.kept(availability("lamp")), zigbeeOffline)
	equal(t, "retained for the sleeper", d.kept("sleeper/status"), "online")
	equal(t, "plug", d.retained(plug).State(), offline(wire.Restart, ""))
	equal(t, "lamp", d.retained("lamp").State(), offline(wire.Restart, zigbee))
	equal(t, "sleeper", d.retained("sleeper").State(), online(""))

	d.zigbeeBridge("mqttjs_1")
	d.watch().Await("lamp", online(zigbee))
	d.awaitKept(availability("lamp"), zigbeeOnline)
}

func TestShortDropRaisesNoAlarmUnderGrace(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets, withRule(gateway.Rule{Match: plug, OfflineGrace: time.Hour}))
	l := s.listen(plugLWT)
	s.tasmota("DVES_1").Reset()
	s.expect(plug, online(""))
	s.awaitConnections(1)
	time.Sleep(time.Second)
	c := s.tasmota("DVES_1")
	s.settleStatus()
	s.expectNothing(plug)
	equal(t, "a subscriber's messages", l.payloads(), "Online Online")

	c.retain(plugLWT, "Offline") // which no grace hides
	s.expect(plug, offline(wire.Unbound, ""))
}

func TestLongDropIsReportedAfterTheGrace(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets, withRule(gateway.Rule{Match: plug, OfflineGrace: 200 * time.Millisecond}))
	s.tasmota("DVES_1").Reset()
	s.live.Expect(plug, online(""))
	s.expect(plug, offline(wire.ConnectionLost, ""))
	s.awaitKept(plugLWT, "Offline")
}

func TestSilentDeviceBehindALiveHub(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets, withRule(gateway.Rule{Match: "door", Strategy: gateway.Heartbeat, Timeout: time.Second}))
	bridge, app := s.zigbeeBridge("mqttjs_1", "door", "lamp"), s.tool()
	s.live.Expect("door", online(zigbee))
	mqtttest.Eventually(t, "the door to fall silent", func() bool {
		bridge.retain(zigbeeState, zigbeeOnline)
		bridge.tell("zigbee2mqtt/lamp", "{}")
		bridge.tell("zigbee2mqtt/door/get", "{}")
		app.tell("zigbee2mqtt/door", "{}")
		return len(s.live.Unread("door")) > 0
	})
	s.expect("door", silentVia(zigbee))
	s.awaitKept(availability("door"), zigbeeOffline)

	bridge.Reset()
	s.expect("door", offline(wire.HubLost, zigbee))
	bridge = s.zigbeeBridge("mqttjs_1")
	s.expect("door", silentVia(zigbee))

	bridge.tell("zigbee2mqtt/door", `{"contact":true}`)
	s.live.Expect("door", online(zigbee))
	// So that it does not fall silent again before the test has looked.
	s.cfg.Devices = []gateway.Rule{{Match: "door", Strategy: gateway.Heartbeat, Timeout: time.Hour}}
	s.reload()
	s.awaitKept(availability("door"), zigbeeOnline)
}

func TestDisconnectIsNoActivity(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(client){
		"will":       func(c client) { c.Reset() },
		"disconnect": func(c client) { c.Disconnect() },
		"offline":    func(c client) { c.retain(plugLWT, "Offline"); c.Disconnect() },
	} {
		run(t, name, func(t *testing.T) {
			// The lease keeps it bound, so being heard would show at once.
			s := start(t, withPresets, withRule(gateway.Rule{Match: plug, TTL: time.Hour, Strategy: gateway.Heartbeat, Timeout: 200 * time.Millisecond}))
			c := s.connectWith(willing(mqtttest.Options{ID: "DVES_1"}, plugLWT, "Offline"))
			s.live.Await(plug, silentVia(""))
			c.expectAlive()
			leave(c)
			s.awaitConnections(0)
			s.expectNothing(plug)
		})
	}
}

func TestRestartsDoNotKeepADeadSleeperAlive(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets, withRule(gateway.Rule{Match: plug, TTL: time.Second}))
	s.tasmota("DVES_1").Disconnect()
	// No one run is meant to last as long as the lease.
	mqtttest.Eventually(t, "the lease to run out", func() bool {
		time.Sleep(250 * time.Millisecond)
		s.stop()
		s.start()
		return !s.retained(plug).IsReporting
	})
	equal(t, "record", s.retained(plug).State(), offline(wire.LeaseExpired, ""))
	s.awaitKept(plugLWT, "Offline")
}

func TestRestartDoesNotShowAHealthySleeperOffline(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ topic, up, down, goodbye, kept string }{
		"esphome": {"probe/status", "online", "offline", "offline", "online"},
		"homie":   {"homie/probe/$state", "ready", "lost", "sleeping", "sleeping"},
	} {
		run(t, name, func(t *testing.T) {
			s := start(t, withPresets, withRule(gateway.Rule{Match: "probe", TTL: time.Hour}))
			wake := func() {
				c := s.firmware("chip", tt.topic, tt.up, tt.down)
				c.retain(tt.topic, tt.goodbye)
				c.Disconnect()
			}
			wake()
			first := s.expect("probe", online(""))
			for range 2 {
				s.stop()
				s.start()
				s.settleStatus()
				equal(t, "record", s.retained("probe").Message.Payload, first.Message.Payload)
				equal(t, "retained", s.kept(tt.topic), tt.kept)
				wake()
			}
		})
	}
}

func TestSleeperThatMissesItsTime(t *testing.T) {
	t.Parallel()
	const topic = "homie/probe/$state"
	s := start(t, withPresets, withRule(gateway.Rule{Match: "probe", TTL: time.Second}))
	c := s.firmware("chip", topic, "ready", "lost")
	c.retain(topic, "sleeping")
	c.Disconnect()
	s.live.Await("probe", offline(wire.LeaseExpired, ""))
	s.awaitKept(topic, "lost")
}
