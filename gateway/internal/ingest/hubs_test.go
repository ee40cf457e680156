package ingest_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

const (
	zigbee      = sitetest.Zigbee
	zigbeeUp    = sitetest.ZigbeeOnline
	zigbeeDown  = sitetest.ZigbeeOffline
	zigbeeState = sitetest.ZigbeeState
)

var availability = sitetest.Availability

func withPresets(t *testing.T, test func(*sitetest.Site), options ...sitetest.Option) {
	synctest.Test(t, func(t *testing.T) { test(sitetest.Start(t, append(options, sitetest.WithPresets)...)) })
}

// connectBridge connects another broker's bridge, as "edge", with "topic # both".
func connectBridge(s *sitetest.Site) *mqtttest.Client {
	c := s.ConnectWith(mqtttest.Options{ID: "edge", Version: mqtttest.V311, Bridge: true})
	c.SubscribeTo("#")
	return c
}

// statusesSentTo returns the messages that a client has got, other than records.
func statusesSentTo(c *mqtttest.Client) (sent []string) {
	for _, m := range sitetest.Received(c) {
		if !strings.HasPrefix(m.Topic, "presence/") {
			sent = append(sent, m.Topic+"="+m.Payload)
		}
	}
	return sent
}

// deviceList returns Zigbee2MQTT's list of its coordinator and of devices with these names.
func deviceList(names ...string) string {
	list := `[{"friendly_name":"Coordinator","type":"Coordinator","definition":null}`
	for _, name := range names {
		list += fmt.Sprintf(`,{"friendly_name":%q,"ieee_address":"0x01","type":"Router","definition":{"model":"E27"}}`, name)
	}
	return list + "]"
}

const listedAttributes = `{"ieee_address":"0x01","model":"E27"}`

func TestZigbeeDevicesFollowTheirList(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		hub := s.ZigbeeBridge("mqttjs_1", "early")
		s.Expect("early", online(zigbee))
		hub.Retain("zigbee2mqtt/bridge/devices", deviceList("early", "lamp", "door"))
		hub.Retain("zigbee2mqtt/bridge/groups", `[{"friendly_name":"hall","id":1}]`)
		s.Expect("early", online(zigbee).With(listedAttributes))
		for _, id := range []string{"lamp", "door", "hall"} {
			hub.Retain(availability(id), zigbeeUp)
		}
		s.Expect("lamp", online(zigbee).With(listedAttributes))
		s.Expect("door", online(zigbee).With(listedAttributes))

		// A rename comes before the list that has it, and a removal shows only in the list.
		hub.Retain(availability("door"), "")
		hub.Retain(availability("gate"), zigbeeUp)
		hub.Retain("zigbee2mqtt/lamp", "")
		hub.Retain("zigbee2mqtt/bridge/devices", deviceList("early", "gate"))
		s.Expect("gate", online(zigbee).With(listedAttributes))
		for _, id := range []string{"lamp", "door"} {
			s.Expect(id, offline(wire.Unbound, zigbee).With(listedAttributes))
		}
		s.ExpectRetained(availability("lamp"), zigbeeDown)
		s.Forget("lamp")

		hub.Retain("zigbee2mqtt/bridge/devices", "not a list")
		s.ExpectNothing("gate")
		s.Restart(time.Minute)
		s.ZigbeeBridge("mqttjs_2", "hall")
		s.ExpectDevices(s.Live, zigbee, "early", "door", "gate")
		mqtttest.Equal(t, "gate", s.Record("gate").Reason, wire.Bound)
		mqtttest.Equal(t, "door", s.Record("door").Reason, wire.Unbound)
	})
}

func TestAGroupsStatusIsLeftAlone(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		hub := s.ZigbeeBridge("mqttjs_1")
		hub.Retain("zigbee2mqtt/bridge/groups", `[{"friendly_name":"hall","id":1}]`)
		hub.Retain(availability("hall"), zigbeeUp)
		s.Restart(0)
		s.ExpectRetained(availability("hall"), zigbeeUp)
	})
}

func TestTwoInstancesOfAPreset(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		house := s.ZigbeeBridge("mqttjs_1", "lamp")
		garage := s.Firmware("mqttjs_2", "zigbee2mqtt/garage/bridge/state", zigbeeUp, zigbeeDown)
		garage.Retain("zigbee2mqtt/garage/bridge/devices", deviceList("lamp"))
		garage.Retain("zigbee2mqtt/garage/lamp/availability", zigbeeUp)
		s.Expect("garage-lamp", online("garage-zigbee2mqtt").With(listedAttributes))
		s.Expect("lamp", online(zigbee))
		house.Reset()
		s.Expect("lamp", offline(wire.HubLost, zigbee))
		s.ExpectNothing("garage-lamp")
	}, func(s *sitetest.Site) {
		s.Config.Sources = []config.Source{{Preset: "zigbee2mqtt", Prefix: "zigbee2mqtt/garage", IDPrefix: "garage-"}}
	})
}

func TestDevicesGoAndReturnWithAHubBehindABridge(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		edge := connectBridge(s)
		edge.Retain(zigbeeState, zigbeeUp)
		edge.Retain(availability("lamp"), zigbeeUp)
		edge.Retain(sitetest.PlugLWT, "Online")
		s.Expect(zigbee, online("edge"))
		s.Expect("lamp", online(zigbee))
		s.Expect(sitetest.Plug, online("edge"))

		edge.Retain(zigbeeState, zigbeeDown)
		s.Expect("lamp", offline(wire.HubLost, zigbee))
		s.ExpectRetained(availability("lamp"), zigbeeDown)
		s.ExpectNothing(sitetest.Plug)
		edge.Retain(zigbeeState, zigbeeUp)
		s.Expect("lamp", online(zigbee))
		s.ExpectRetained(availability("lamp"), zigbeeUp)
		mqtttest.Equal(t, "statuses sent back", len(statusesSentTo(edge)), 0)

		edge.Reset()
		s.Expect("lamp", offline(wire.HubLost, zigbee))
	})
}

func TestBridgesReplayDoesNotReviveADeadHubsDevices(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		for range 2 { // The second time, the gateway has only its files to go by.
			edge := connectBridge(s)
			edge.Retain(zigbeeState, zigbeeDown)
			edge.Retain(availability("lamp"), zigbeeUp)
			s.Expect("lamp", offline(wire.HubLost, zigbee))
			s.ExpectNothing("lamp")
			mqtttest.Equal(t, "statuses sent back", len(statusesSentTo(edge)), 0)
			s.Restart(time.Minute)
		}
		connectBridge(s).Retain(zigbeeState, zigbeeUp)
		s.Await("lamp", online(zigbee))
	})
}

func TestNoStatusGoesBackAcrossItsBridge(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		edge := connectBridge(s)
		edge.Retain(sitetest.PlugLWT, "Online")
		edge.Retain("tele/dead/LWT", "Online")
		edge.Retain("tele/never/LWT", "Offline")
		s.Firmware("DVES_2", "tele/local/LWT", "Online", "Offline")
		s.Stop()
		for _, sent := range statusesSentTo(edge) {
			mqtttest.Equal(t, sent+" is the local plug's", strings.HasPrefix(sent, "tele/local/"), true)
		}

		s.Start()
		edge = connectBridge(s)
		mqtttest.Equal(t, "replayed", fmt.Sprint(statusesSentTo(edge)), "[tele/local/LWT=Offline]")
		edge.Retain(sitetest.PlugLWT, "Online")
		edge.Retain("tele/dead/LWT", "Offline")
		s.Await(sitetest.Plug, online("edge"))
		s.Await("dead", offline(wire.Unbound, "edge"))
		s.ExpectRetained(sitetest.PlugLWT, "Online")
	})
}

func TestBridgesCopyOfALocalDevicesStatusBindsNothing(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		plug := s.Tasmota("DVES_1")
		s.Expect(sitetest.Plug, online(""))
		connectBridge(s).Retain(sitetest.PlugLWT, "Online")
		plug.Reset()
		s.Expect(sitetest.Plug, offline(wire.ConnectionLost, ""))
	})
}

func TestBridgesOldOnlineDoesNotReviveALocalDevice(t *testing.T) {
	for name, restart := range map[string]bool{"bridge down": false, "gateway down": true} {
		t.Run(name, func(t *testing.T) {
			withPresets(t, func(s *sitetest.Site) {
				plug, hub := s.Tasmota("DVES_1"), s.ZigbeeBridge("mqttjs_1", "lamp", "door")
				if restart {
					s.Restart(time.Minute)
				} else {
					plug.Reset()
					hub.Reset()
				}
				edge := connectBridge(s)
				edge.Retain(sitetest.PlugLWT, "Online")
				edge.Retain("tele/plug1/SENSOR", "{}")
				edge.Retain(zigbeeState, zigbeeUp)
				edge.Retain(availability("lamp"), zigbeeUp)
				edge.Retain(availability("door"), zigbeeUp)
				time.Sleep(11 * time.Second)
				s.ExpectRetained(sitetest.PlugLWT, "Offline")
				for _, id := range []string{sitetest.Plug, zigbee, "lamp", "door"} {
					mqtttest.Equal(t, id+" is reporting", s.Record(id).IsReporting, false)
				}

				// Live messages show that they have moved to the bridge's broker.
				edge.Say("tele/plug1/SENSOR", "zigbee2mqtt/lamp")
				s.Await(sitetest.Plug, online("edge"))
				s.ExpectRetained(sitetest.PlugLWT, "Online")
				s.Await(zigbee, online("edge"))
				s.Await("lamp", online(zigbee))
				s.Await("door", online(zigbee))
			})
		})
	}
}

func TestFirmwareThatConnectsLeavesTheBridgeThatHeldIt(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		connectBridge(s).Retain(sitetest.PlugLWT, "Online")
		s.Expect(sitetest.Plug, online("edge"))
		plug := s.Tasmota("DVES_1")
		s.Await(sitetest.Plug, online(""))
		plug.Reset()
		s.Expect(sitetest.Plug, offline(wire.ConnectionLost, ""))
		s.ExpectRetained(sitetest.PlugLWT, "Offline")
	})
}

func TestOldNameOfARenamedHubDoesNotEndIt(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		edge := connectBridge(s)
		edge.Retain("zwave/_CLIENTS/ZWAVE_GATEWAY-new/status", `{"value":true}`)
		s.Expect("zwave", online("edge"))
		edge.Retain("zwave/_CLIENTS/ZWAVE_GATEWAY-old/status", `{"value":false}`)
		s.ExpectNothing("zwave")
		s.ExpectRetained("zwave/_CLIENTS/ZWAVE_GATEWAY-new/status", `{"value":true}`)
		edge.Retain("zwave/_CLIENTS/ZWAVE_GATEWAY-new/status", `{"value":false}`)
		s.Expect("zwave", offline(wire.Unbound, "edge"))
	})
}

func TestHomieChildrenGoAndReturnWithTheirRoot(t *testing.T) {
	const root, child = "homie/5/root/$state", "homie/5/child/$state"
	t.Run("directly", func(t *testing.T) {
		withPresets(t, func(s *sitetest.Site) {
			c := s.Firmware("c", root, "ready", "lost")
			announceChild(c, "child", "root")
			c.Reset()
			s.Await("child", offline(wire.HubLost, "root"))
			s.Restart(time.Minute)
			s.Firmware("c", root, "ready", "lost")
			s.Await("child", online("root"))
			s.ExpectRetained(child, "ready")
		})
	})
	t.Run("behind a bridge", func(t *testing.T) {
		withPresets(t, func(s *sitetest.Site) {
			edge := connectBridge(s)
			edge.Retain(root, "ready")
			announceChild(edge, "child", "root")
			s.Await("child", online("root"))
			edge.Retain(root, "lost")
			s.Expect("child", offline(wire.HubLost, "root"))
			edge.Retain(root, "ready")
			s.Expect("child", online("root"))
			s.ExpectRetained(child, "ready")
		})
	})
}

// bdSeq returns a Sparkplug payload with that metric.
func bdSeq(n uint64) string {
	metric := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), "bdSeq")
	metric = protowire.AppendVarint(protowire.AppendTag(metric, 11, protowire.VarintType), n)
	return string(protowire.AppendBytes(protowire.AppendTag(nil, 2, protowire.BytesType), metric))
}

const (
	nodeBirth = "spBv1.0/g/NBIRTH/n"
	nodeDeath = "spBv1.0/g/NDEATH/n"
)

func TestSparkplugNodeReportsFromItsBirth(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		host := s.Subscriber(nodeDeath)
		node := s.ConnectWith(mqtttest.Options{ID: "edge"}.WithWill(nodeDeath, bdSeq(0)))
		s.ExpectDevices(s.Live)
		node.Tell(nodeBirth, bdSeq(0))
		s.Expect("g/n", online(""))

		// A takeover ends the session, and the host has to hear of that.
		node = s.ConnectWith(mqtttest.Options{ID: "edge"}.WithWill(nodeDeath, bdSeq(1)))
		s.Expect("g/n", offline(wire.ConnectionLost, ""))
		s.ExpectPayloads(host, bdSeq(0))
		node.Tell(nodeBirth, bdSeq(1))
		s.Expect("g/n", online(""))
	})
}

func TestSparkplugRebirthEndsTheDevicesThatAreNotBornAgain(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		node := s.ConnectWith(mqtttest.Options{ID: "edge"}.WithWill(nodeDeath, bdSeq(0)))
		node.Tell(nodeBirth, bdSeq(0))
		ids := []string{"a", "b", "c", "gone"}
		for _, id := range ids {
			node.Say("spBv1.0/g/DBIRTH/n/" + id)
			s.Expect("g/n/"+id, online("g/n"))
		}
		node.Tell(nodeBirth, bdSeq(0))
		for _, id := range ids[:3] { // A slow link spreads the births out.
			time.Sleep(1500 * time.Millisecond)
			node.Say("spBv1.0/g/DBIRTH/n/" + id)
		}
		time.Sleep(2 * time.Second)
		s.Expect("g/n/gone", offline(wire.Unbound, "g/n"))
		s.ExpectNothing("g/n/a", "g/n/b", "g/n/c")
	})
}

func TestSparkplugBehindABridge(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		edge := connectBridge(s)
		edge.Tell(nodeBirth, bdSeq(4))
		edge.Tell(nodeBirth, bdSeq(5))
		edge.Say("spBv1.0/g/DBIRTH/n/d")
		edge.Tell(nodeDeath, bdSeq(4)) // This is the late will of the session before.
		s.Expect("g/n", online("edge"))
		s.Expect("g/n/d", online("g/n"))

		s.Restart(time.Minute)
		edge = connectBridge(s)
		edge.Say("spBv1.0/g/NDATA/n", "spBv1.0/g/DDATA/n/d", "spBv1.0/g/NDATA/unborn")
		s.Await("g/n", online("edge"))
		s.Await("g/n/d", online("g/n"))
		s.ExpectDevices(s.Live, "edge", "g/n", "g/n/d")

		edge.Tell(nodeDeath, bdSeq(5))
		s.Expect("g/n", offline(wire.Unbound, "edge"))
		s.Expect("g/n/d", offline(wire.HubLost, "g/n"))
	})
}

func TestSparkplugBirthAfterADeathEndsTheDevicesThatStayAway(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		node := s.ConnectWith(mqtttest.Options{ID: "edge"}.WithWill(nodeDeath, bdSeq(0)))
		node.Tell(nodeBirth, bdSeq(0))
		node.Say("spBv1.0/g/DBIRTH/n/back", "spBv1.0/g/DBIRTH/n/gone")
		node.Reset()
		s.Await("g/n/gone", offline(wire.HubLost, "g/n"))
		s.Await("g/n/back", offline(wire.HubLost, "g/n"))

		node = s.ConnectWith(mqtttest.Options{ID: "edge"}.WithWill(nodeDeath, bdSeq(1)))
		node.Tell(nodeBirth, bdSeq(1))
		node.Say("spBv1.0/g/DBIRTH/n/back")
		s.Expect("g/n/back", online("g/n"))
		time.Sleep(2 * time.Second)
		s.Expect("g/n/gone", offline(wire.Unbound, "g/n"))
		s.ExpectNothing("g/n/back")
	})
}

func TestSparkplugNodeThatRestartsWhileItsBridgeIsDown(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		edge := connectBridge(s)
		edge.Tell(nodeBirth, bdSeq(0))
		edge.Tell(nodeBirth, bdSeq(1))
		edge.Say("spBv1.0/g/DBIRTH/n/d")
		edge.Reset()
		s.Await("g/n", offline(wire.HubLost, "edge"))

		// The death was queued for the bridge. The next birth, at QoS 0 and with bdSeq 0, was not.
		edge = connectBridge(s)
		edge.Tell(nodeDeath, bdSeq(1))
		s.Expect("g/n", offline(wire.Unbound, "edge"))
		s.Await("g/n/d", offline(wire.HubLost, "g/n"))
		edge.Say("spBv1.0/g/DDATA/n/d")
		s.Expect("g/n", online("edge"))
		s.Expect("g/n/d", online("g/n"))

		edge.Tell(nodeDeath, bdSeq(0))
		s.Expect("g/n", offline(wire.Unbound, "edge"))
		s.Expect("g/n/d", offline(wire.HubLost, "g/n"))
	})
}

func TestRenamedFirmwareLeavesItsOldName(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		s.Tasmota("DVES_1")
		s.Firmware("DVES_1", "tele/kettle/LWT", "Online", "Offline")
		s.Await(sitetest.Plug, offline(wire.Unbound, ""))
		s.Log.ExpectText(t, "was=plug1 is=kettle")
	})
}

func TestDeviceThatReturnsWithoutABirthMessageIsWrittenOnline(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		// This firmware is written in C, and sends the NUL that ends its string.
		will := &mqtttest.Will{Topic: sitetest.PlugLWT, Payload: "Offline\x00", Retain: true}
		s.ConnectWith(mqtttest.Options{ID: "DVES_1", Will: will}).Reset()
		s.Await(sitetest.Plug, offline(wire.ConnectionLost, ""))

		plug := s.ConnectWith(mqtttest.Options{ID: "DVES_1", Will: will})
		time.Sleep(time.Second)
		s.ExpectRetained(sitetest.PlugLWT, "Offline\x00")
		time.Sleep(2 * time.Second)
		s.ExpectRetained(sitetest.PlugLWT, "Online")
		plug.Disconnect()
		s.ExpectRetained(sitetest.PlugLWT, "Offline")
	})
}
