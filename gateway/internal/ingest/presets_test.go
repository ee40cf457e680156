package ingest_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestPresetsWithAStatusTopic(t *testing.T) {
	for name, tt := range map[string]struct{ topic, id, up, down string }{
		"tasmota":                {sitetest.PlugLWT, sitetest.Plug, "Online", "Offline"},
		"esphome":                {"porch/status", "porch", "online", "offline"},
		"shelly 1":               {"shellies/shelly1-A1/online", "shelly1-A1", "true", "false"},
		"shelly 2":               {"shellyplus1-a1/online", "shellyplus1-a1", "true", "false"},
		"zigbee2mqtt":            {sitetest.ZigbeeState, sitetest.Zigbee, sitetest.ZigbeeOnline, sitetest.ZigbeeOffline},
		"homie 4":                {"homie/car/$state", "car", "ready", "lost"},
		"homie 5":                {"homie/5/car/$state", "car", "ready", "lost"},
		"wled":                   {"wled/a1b2c3/status", "a1b2c3", "online", "offline"},
		"openmqttgateway":        {"home/OMG/LWT", "OMG", "online", "offline"},
		"zwave-js-ui":            {"zwave/_CLIENTS/ZWAVE_GATEWAY-a/status", "zwave", `{"value":true,"time":1}`, `{"value":false}`},
		"chirpstack in JSON":     {"eu868/gateway/01/state/conn", "01", `{"gatewayId":"01","state":"ONLINE"}`, `{"gatewayId":"01"}`},
		"chirpstack in protobuf": {"eu868/gateway/01/state/conn", "01", "\x10\x01\x1a\x0201", "\x1a\x0201"},
	} {
		sitetest.Run(t, name, func(t *testing.T) {
			s := sitetest.Start(t, sitetest.WithPresets)
			subscriber := s.Subscriber(tt.topic)
			c := s.Firmware("chip-1", tt.topic, tt.up, tt.down)
			s.Expect(tt.id, online(""))
			s.ExpectPayloads(subscriber, tt.up)

			c.Retain(tt.topic, tt.down)
			s.Expect(tt.id, offline(wire.Unbound, ""))
			c.Retain(tt.topic, tt.up)
			s.Expect(tt.id, online(""))
			s.ExpectRetained(tt.topic, tt.up)

			c.Reset()
			s.Expect(tt.id, offline(wire.ConnectionLost, ""))
			s.ExpectRetained(tt.topic, tt.down)

			c = s.Firmware("chip-1", tt.topic, tt.up, tt.down)
			s.Expect(tt.id, online(""))
			c.Disconnect()
			s.Expect(tt.id, offline(wire.Disconnected, ""))
			s.ExpectRetained(tt.topic, tt.down)
			s.ExpectDevices(s.Live, tt.id)
		})
	}
}

func TestStatusTopicsMeanNothingWithoutTheirPreset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Presence.Sources = []string{"esphome"} })
		s.Tasmota("DVES_1").Disconnect()
		s.Firmware("mqttjs_1", "homeassistant/status", "online", "offline")
		s.ExpectDevices(s.Live, "DVES_1")
		s.ExpectRetained(sitetest.PlugLWT, "Online")
	})
}

func TestZigbeeDevicesGoWithTheirBridge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lamp = "hall/big lamp"
		s := sitetest.Start(t, sitetest.WithPresets)
		bridge := s.ZigbeeBridge("mqttjs_1", lamp, "door")
		bridge.Retain(sitetest.Availability("legacy"), "online")
		bridge.Retain(sitetest.Availability("door"), sitetest.ZigbeeOffline)
		s.Expect(lamp, online(sitetest.Zigbee))
		s.Await("door", offline(wire.Unbound, sitetest.Zigbee))

		bridge.Reset()
		s.Expect(lamp, offline(wire.HubLost, sitetest.Zigbee))
		s.ExpectRetained(sitetest.Availability(lamp), sitetest.ZigbeeOffline)
		s.ExpectRetained(sitetest.Availability("legacy"), "offline")
		s.ExpectDevices(s.Live, sitetest.Zigbee, lamp, "door", "legacy")
	})
}

// Zigbee2MQTT says nothing of its devices when it reconnects.
func TestZigbeeDevicesReturnWithTheirBridge(t *testing.T) {
	for name, interrupt := range map[string]func(*sitetest.Site, *mqtttest.Client){
		"takeover": func(*sitetest.Site, *mqtttest.Client) {},
		"loss": func(s *sitetest.Site, bridge *mqtttest.Client) {
			bridge.Reset()
			s.ExpectRetained(sitetest.Availability("lamp"), sitetest.ZigbeeOffline)
		},
		"restarts": func(s *sitetest.Site, _ *mqtttest.Client) {
			for range 2 {
				s.Restart(0)
			}
			s.ExpectRetained(sitetest.Availability("lamp"), sitetest.ZigbeeOffline)
		},
	} {
		sitetest.Run(t, name, func(t *testing.T) {
			s := sitetest.Start(t, sitetest.WithPresets)
			bridge := s.ZigbeeBridge("mqttjs_1", "lamp", "dead", "moved")
			bridge.Retain(sitetest.Availability("dead"), sitetest.ZigbeeOffline)
			other := s.Connect("other")
			other.Bind("moved", "")
			other.Reset()
			s.Await("moved", offline(wire.HubLost, "other"))
			interrupt(s, bridge)

			bridge = s.ZigbeeBridge("mqttjs_1")
			mqtttest.Equal(t, "lamp", s.Record("lamp").State(), online(sitetest.Zigbee))
			mqtttest.Equal(t, "dead", s.Record("dead").State(), offline(wire.Unbound, sitetest.Zigbee))
			mqtttest.Equal(t, "moved", s.Record("moved").State(), offline(wire.HubLost, "other"))
			s.ExpectRetained(sitetest.Availability("lamp"), sitetest.ZigbeeOnline)
			s.ExpectRetained(sitetest.Availability("dead"), sitetest.ZigbeeOffline)

			bridge.Retain(sitetest.Availability("lamp"), sitetest.ZigbeeOffline)
			s.Await("lamp", offline(wire.Unbound, sitetest.Zigbee))
		})
	}
}

func TestZigbeeDevicesPassToANewClientID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		old := s.ZigbeeBridge("mqttjs_1", "lamp")
		s.Expect("lamp", online(sitetest.Zigbee))
		s.ZigbeeBridge("mqttjs_2")
		old.Reset()
		s.ExpectNothing("lamp")
	})
}

func TestRenamedZigbeeDeviceLeavesItsOldName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		bridge := s.ZigbeeBridge("mqttjs_1", "old", "tidied")
		s.Expect("old", online(sitetest.Zigbee))
		s.Expect("tidied", online(sitetest.Zigbee))

		s.Tool().Retain(sitetest.Availability("tidied"), "")
		bridge.Retain(sitetest.Availability("old"), "")
		s.Expect("old", offline(wire.Unbound, sitetest.Zigbee))
		s.ExpectNothing("tidied")
		s.ExpectRetained(sitetest.Availability("+"), "")
	})
}

func TestHomieDeviceThatSleeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		const topic = "homie/5/car/$state"
		c := s.Firmware("chip", topic, "init", "lost")
		c.Retain(topic, "ready")
		s.Expect("car", online(""))
		c.Retain(topic, "sleeping")
		c.Disconnect()
		s.Expect("car", offline(wire.Unbound, ""))
		s.ExpectRetained(topic, "sleeping")
	})
}

func TestThingsBoardGateway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets)
		subscriber := s.Subscriber("v1/gateway/#")
		hub := s.ConnectWith(mqtttest.Options{ID: "tb"}.WithWill("v1/gateway/disconnect", `{"device":"B"}`))
		const said = `{"device":"A","type":"meter"} {"device":"B"} {"device":""} junk`
		for payload := range strings.FieldsSeq(said) {
			hub.Tell("v1/gateway/connect", payload)
		}
		s.ExpectPayloads(subscriber, said)
		s.Expect("A", online("tb"))
		s.Expect("B", online("tb"))

		s.Connect("stranger").Tell("v1/gateway/disconnect", `{"device":"B"}`)
		hub.Tell("v1/gateway/disconnect", `{"device":"A"}`)
		s.Expect("A", offline(wire.Unbound, "tb"))
		hub.Reset()
		s.Expect("B", offline(wire.HubLost, "tb"))
		s.ExpectDevices(s.Live, "tb", "stranger", "A", "B")
	})
}

func TestThingsBoardGatewaysThatShareARecordKeepTheirOwnDevices(t *testing.T) {
	const shared = "gateway@127.0.0.1"
	for lost, kept := range map[string]string{"older": "newer", "newer": "older"} {
		t.Run(lost, func(t *testing.T) {
			withPresets(t, func(s *sitetest.Site) {
				gateways := map[string]*mqtttest.Client{}
				for _, id := range []string{"older", "newer"} {
					gateways[id] = s.ConnectWith(mqtttest.AsClient("token", ""))
					gateways[id].Tell("v1/gateway/connect", `{"device":"`+id+`"}`)
					s.Expect(id, online(shared))
				}
				gateways[lost].Reset()
				s.Expect(lost, offline(wire.HubLost, shared))
				s.ExpectNothing(kept)
				gateways[kept].Tell("v1/gateway/disconnect", `{"device":"`+kept+`"}`)
				s.Expect(kept, offline(wire.Unbound, shared))
			})
		})
	}
}

func TestSparkplugNodeTakesItsDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const death, protobuf = "spBv1.0/g/NDEATH/n", "\x08\xff\x01"
		s := sitetest.Start(t, sitetest.WithPresets)
		born := func() *mqtttest.Client {
			c := s.ConnectWith(mqtttest.Options{ID: "edge", Will: &mqtttest.Will{Topic: death, Payload: protobuf, QoS: 1}})
			c.Tell("spBv1.0/g/NBIRTH/n", protobuf)
			c.Tell("spBv1.0/g/DBIRTH/n/d", protobuf)
			s.Expect("g/n", online(""))
			s.Expect("g/n/d", online("g/n"))
			return c
		}
		c := born()
		c.Tell("spBv1.0/g/DBIRTH/n/e", protobuf)
		c.Tell("spBv1.0/g/DDEATH/n/e", protobuf)
		s.Await("g/n/e", offline(wire.Unbound, "g/n"))
		c.Tell("spBv1.0/g/DBIRTH/n2/d", protobuf)
		s.Expect("g/n2/d", online("g/n2"))
		c.Tell(death, protobuf)
		s.Expect("g/n", offline(wire.Unbound, ""))
		s.Expect("g/n/d", offline(wire.HubLost, "g/n"))
		s.ExpectNothing("g/n2/d")

		c = born()
		subscriber := s.Subscriber(death)
		c.Reset()
		s.Expect("g/n", offline(wire.ConnectionLost, ""))
		s.Expect("g/n/d", offline(wire.HubLost, "g/n"))
		mqtttest.Equal(t, "will", subscriber.Next().Payload, protobuf)
		s.ExpectRetained("spBv1.0/#", "")
	})
}

// Z-Wave JS UI says that it is online only after it has subscribed, and announces no node again.
func TestZWaveNodesGoAndReturnWithTheirGateway(t *testing.T) {
	const state, up, down = "zwave/_CLIENTS/ZWAVE_GATEWAY-a/status", `{"value":true,"time":1}`, `{"value":false}`
	const lamp, alive = "zwave/hall/lamp/status", `{"time":1,"value":true,"status":"Alive","nodeId":5}`
	withPresets(t, func(s *sitetest.Site) {
		c := s.ConnectWith(mqtttest.Options{ID: "ZWAVE_GATEWAY-a"}.WithWill(state, down))
		c.Retain(lamp, alive)
		c.Retain(state, up)
		s.Expect("hall/lamp", online("zwave"))
		c.Reset()
		s.Expect("hall/lamp", offline(wire.HubLost, "zwave"))
		s.ExpectRetained(lamp, down)

		s.Firmware("ZWAVE_GATEWAY-a", state, up, down)
		s.Expect("hall/lamp", online("zwave"))
		s.ExpectRetained(lamp, alive)
	})
}
