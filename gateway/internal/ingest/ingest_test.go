package ingest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

const (
	pump      = "pump"
	longLease = `{"ttl":3600}`
)

var (
	online  = mqtttest.Online
	offline = mqtttest.Offline
)

func silentVia(hub string) mqtttest.State {
	return mqtttest.State{Bound: true, Reason: wire.Silent, Via: hub}
}

// This test runs outside a bubble, whose clock would stand still, and so never end
// the test, if a message did wait for the lock.
func TestMessageThatSaysNothingOfADeviceTakesNoLock(t *testing.T) {
	s := sitetest.Start(t, sitetest.WithPresets)
	device, tool := s.Connect(pump), s.Tool()
	link, err := s.Engine.Attach(presence.Peer{ID: "hub"})
	if err != nil {
		t.Fatal(err)
	}
	if err := link.Bind("valve", wire.Bind{}); err != nil {
		t.Fatal(err)
	}

	// The engine calls this function with its lock held.
	link.DropIf(func(string) bool {
		device.Say("plant/news", "devices/pump/flow")
		tool.Say("plant/news")
		return true
	})
	s.Live.Await("valve", offline(wire.Kicked, "hub"))
}

func TestOfflineThatIsOutOfDateIsNotPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		s.Tasmota("DVES_1")
		s.Expect(sitetest.Plug, online(""))
		subscriber := s.Subscriber(sitetest.PlugLWT)
		s.Tool().Retain(sitetest.PlugLWT, "Offline")
		s.Connect("stranger").Retain(sitetest.PlugLWT, "Offline")
		s.ExpectNothing(sitetest.Plug)
		s.ExpectPayloads(subscriber, "Online")
	})
}

func TestSilentDeviceBehindALiveHub(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: "door", Strategy: config.Heartbeat, Timeout: time.Minute}))
		time.Sleep(time.Second) // To the engine, a device heard at 0 on the run clock has never been heard.
		bridge, app := s.ZigbeeBridge("mqttjs_1", "door", "lamp"), s.Tool()
		s.Expect("door", online(sitetest.Zigbee))

		// None of these messages is a sign of life from the door.
		time.Sleep(time.Minute - time.Second)
		bridge.Retain(sitetest.ZigbeeState, sitetest.ZigbeeOnline)
		bridge.Tell("zigbee2mqtt/lamp", "{}")
		bridge.Tell("zigbee2mqtt/door/get", "{}")
		app.Tell("zigbee2mqtt/door", "{}")
		s.ExpectNothing("door")
		time.Sleep(time.Second)
		s.Expect("door", silentVia(sitetest.Zigbee))
		s.ExpectRetained(sitetest.Availability("door"), sitetest.ZigbeeOffline)

		bridge.Reset()
		s.Expect("door", offline(wire.HubLost, sitetest.Zigbee))
		bridge = s.ZigbeeBridge("mqttjs_1")
		s.Expect("door", silentVia(sitetest.Zigbee))

		bridge.Tell("zigbee2mqtt/door", `{"contact":true}`)
		s.Expect("door", online(sitetest.Zigbee))
		s.ExpectRetained(sitetest.Availability("door"), sitetest.ZigbeeOnline)
	})
}

func TestDisconnectIsNoActivity(t *testing.T) {
	for name, leave := range map[string]func(*mqtttest.Client){
		"will":       func(c *mqtttest.Client) { c.Reset() },
		"disconnect": func(c *mqtttest.Client) { c.Disconnect() },
		"offline":    func(c *mqtttest.Client) { c.Retain(sitetest.PlugLWT, "Offline"); c.Disconnect() },
	} {
		sitetest.Run(t, name, func(t *testing.T) {
			// The lease keeps it bound, so being heard would show at once.
			s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: sitetest.Plug, TTL: time.Hour, Strategy: config.Heartbeat, Timeout: time.Minute}))
			c := s.ConnectWith(mqtttest.Options{ID: "DVES_1"}.WithWill(sitetest.PlugLWT, "Offline"))
			time.Sleep(time.Minute)
			s.Await(sitetest.Plug, silentVia(""))
			c.ExpectAlive()
			leave(c)
			s.ExpectNothing(sitetest.Plug)
		})
	}
}

func TestRestartsDoNotKeepADeadSleeperAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: sitetest.Plug, TTL: time.Minute}))
		s.Tasmota("DVES_1").Disconnect()
		// No single run lasts as long as the lease.
		for range 4 {
			mqtttest.Equal(t, "record", s.Record(sitetest.Plug).State(), online(""))
			time.Sleep(16 * time.Second)
			s.Restart(time.Hour)
		}
		mqtttest.Equal(t, "record", s.Record(sitetest.Plug).State(), offline(wire.LeaseExpired, ""))
		s.ExpectRetained(sitetest.PlugLWT, "Offline")
	})
}
