package e2e

import (
	"fmt"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

const (
	plug    = "plug1"
	plugLWT = "tele/plug1/LWT"

	zigbee        = "zigbee2mqtt"
	zigbeeState   = "zigbee2mqtt/bridge/state"
	zigbeeOnline  = `{"state":"online"}`
	zigbeeOffline = `{"state":"offline"}`
)

func availability(id string) string { return "zigbee2mqtt/" + id + "/availability" }

// withPresets turns them all on, so that one's getting in another's way shows.
func withPresets(cfg *gateway.Config) {
	cfg.Presence.Sources = []string{"tasmota", "zigbee2mqtt", "homie", "thingsboard", "sparkplug", "shelly", "esphome"}
}

func willing(o mqtttest.Options, topic, payload string) mqtttest.Options {
	o.Will = &mqtttest.Will{Topic: topic, Payload: payload, QoS: 1, Retain: true}
	return o
}

// firmware connects with a will on its status topic, and says that it is online.
func (e endpoint) firmware(clientID, topic, up, down string) client {
	e.t.Helper()
	c := e.connectWith(willing(mqtttest.Options{ID: clientID, Version: mqtttest.V311}, topic, down))
	c.retain(topic, up)
	return c
}

func (e endpoint) tasmota(clientID string) client {
	e.t.Helper()
	return e.firmware(clientID, plugLWT, "Online", "Offline")
}

func (e endpoint) zigbeeBridge(clientID string, devices ...string) client {
	e.t.Helper()
	c := e.firmware(clientID, zigbeeState, zigbeeOnline, zigbeeOffline)
	for _, id := range devices {
		c.retain(availability(id), zigbeeOnline)
	}
	return c
}

func (c client) tell(topic, payload string) {
	c.t.Helper()
	c.publish(mqtttest.Message{Topic: topic, Payload: payload, QoS: 1})
}

// A listener is an ordinary subscriber, such as a dashboard.
type listener struct {
	client
	end string // a topic of its own
}

func (e endpoint) listen(filter string) listener {
	e.t.Helper()
	c := e.tool()
	id, _ := c.Connack.Properties.Get(mqtttest.PropAssignedID)
	l := listener{c, "end/of/" + id.Text}
	c.Subscribe(mqtttest.Subscription{Filter: filter, QoS: 1}, mqtttest.Subscription{Filter: l.end, QoS: 1})
	return l
}

// messages returns what it has been sent and has not yet read.
func (l listener) messages() []mqtttest.Message {
	l.t.Helper()
	l.tell(l.end, "")
	return l.Until(l.end)
}

// payloads is messages, as their payloads joined by spaces.
func (l listener) payloads() string {
	l.t.Helper()
	var all []string
	for _, m := range l.messages() {
		all = append(all, m.Payload)
	}
	return strings.Join(all, " ")
}

// kept returns the payloads that are retained under a filter.
func (e endpoint) kept(filter string) string {
	e.t.Helper()
	l := e.listen(filter)
	defer l.Disconnect()
	return l.payloads()
}

// awaitKept is for what the gateway writes, which trails the record.
func (e endpoint) awaitKept(topic, want string) {
	e.t.Helper()
	mqtttest.Eventually(e.t, fmt.Sprintf("%q to be retained on %s", want, topic), func() bool { return e.kept(topic) == want })
}

// settleStatus returns once the gateway has corrected the status topics for all
// events so far. It needs the tasmota preset.
func (s *site) settleStatus() {
	s.t.Helper()
	s.settle()
	const topic = "tele/~status/LWT"
	c := s.tool()
	c.retain(topic, "Online")
	s.live.Await("~status", online(""))
	c.unbind("~status")
	s.awaitKept(topic, "Offline")
	c.Disconnect()
}

func TestPresetsWithAStatusTopic(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ topic, id, up, down string }{
		"tasmota":     {plugLWT, plug, "Online", "Offline"},
		"esphome":     {"porch/status", "porch", "online", "offline"},
		"shelly 1":    {"shellies/shelly1-A1/online", "shelly1-A1", "true", "false"},
		"shelly 2":    {"shellyplus1-a1/online", "shellyplus1-a1", "true", "false"},
		"zigbee2mqtt": {zigbeeState, zigbee, zigbeeOnline, zigbeeOffline},
		"homie 4":     {"homie/car/$state", "car", "ready", "lost"},
		"homie 5":     {"homie/5/car/$state", "car", "ready", "lost"},
	} {
		run(t, name, func(t *testing.T) {
			s := start(t, withPresets)
			l := s.listen(tt.topic)
			c := s.firmware("chip-1", tt.topic, tt.up, tt.down)
			s.expect(tt.id, online(""))
			equal(t, "a subscriber's messages", l.payloads(), tt.up)

			c.retain(tt.topic, tt.down)
			s.expect(tt.id, offline(wire.Unbound, ""))
			c.retain(tt.topic, tt.up)
			s.expect(tt.id, online(""))
			equal(t, "retained", s.kept(tt.topic), tt.up)

			c.Reset()
			s.expect(tt.id, offline(wire.ConnectionLost, ""))
			s.awaitKept(tt.topic, tt.down)

			c = s.firmware("chip-1", tt.topic, tt.up, tt.down)
			s.expect(tt.id, online(""))
			c.Disconnect()
			s.expect(tt.id, offline(wire.Disconnected, ""))
			s.awaitKept(tt.topic, tt.down)
			s.expectDevices(s.live, tt.id)
		})
	}
}

func TestStatusTopicsMeanNothingWithoutTheirPreset(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Presence.Sources = []string{"esphome"} })
	s.tasmota("DVES_1").Disconnect()
	s.firmware("mqttjs_1", "homeassistant/status", "online", "offline")
	s.expectDevices(s.live, "DVES_1")
	equal(t, "retained", s.kept(plugLWT), "Online")
}

func TestZigbeeDevicesGoWithTheirBridge(t *testing.T) {
	t.Parallel()
	const lamp = "hall/big lamp"
	s := start(t, withPresets)
	bridge := s.zigbeeBridge("mqttjs_1", lamp, "door")
	bridge.retain(availability("legacy"), "online")
	bridge.retain(availability("door"), zigbeeOffline)
	s.expect(lamp, online(zigbee))
	s.live.Await("door", offline(wire.Unbound, zigbee))

	bridge.Reset()
	s.expect(lamp, offline(wire.HubLost, zigbee))
	s.awaitKept(availability(lamp), zigbeeOffline)
	s.awaitKept(availability("legacy"), "offline")
	s.expectDevices(s.live, zigbee, lamp, "door", "legacy")
}

// Zigbee2MQTT says nothing of its devices when it reconnects.
func TestZigbeeDevicesReturnWithTheirBridge(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*site, client){
		"takeover": func(*site, client) {},
		"loss": func(s *site, bridge client) {
			bridge.Reset()
			s.awaitKept(availability("lamp"), zigbeeOffline)
		},
		"restarts": func(s *site, _ client) {
			for range 2 {
				s.stop()
				s.start()
			}
			equal(s.t, "retained", s.kept(availability("lamp")), zigbeeOffline)
		},
	} {
		run(t, name, func(t *testing.T) {
			s := start(t, withPresets)
			bridge := s.zigbeeBridge("mqttjs_1", "lamp", "dead", "moved")
			bridge.retain(availability("dead"), zigbeeOffline)
			other := s.connect("other")
			other.bind("moved", "")
			other.Reset()
			s.live.Await("moved", offline(wire.HubLost, "other"))
			interrupt(s, bridge)

			bridge = s.zigbeeBridge("mqttjs_1")
			s.settleStatus()
			equal(t, "lamp", s.retained("lamp").State(), online(zigbee))
			equal(t, "dead", s.retained("dead").State(), offline(wire.Unbound, zigbee))
			equal(t, "moved", s.retained("moved").State(), offline(wire.HubLost, "other"))
			equal(t, "retained for lamp", s.kept(availability("lamp")), zigbeeOnline)
			equal(t, "retained for dead", s.kept(availability("dead")), zigbeeOffline)

			bridge.retain(availability("lamp"), zigbeeOffline)
			s.live.Await("lamp", offline(wire.Unbound, zigbee))
		})
	}
}

func TestZigbeeDevicesPassToANewClientID(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets)
	old := s.zigbeeBridge("mqttjs_1", "lamp")
	s.expect("lamp", online(zigbee))
	s.zigbeeBridge("mqttjs_2")
	old.Reset()
	s.awaitConnections(1)
	s.expectNothing("lamp")
}

func TestRenamedZigbeeDeviceLeavesItsOldName(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets)
	bridge := s.zigbeeBridge("mqttjs_1", "old", "tidied")
	s.expect("old", online(zigbee))
	s.expect("tidied", online(zigbee))

	s.tool().retain(availability("tidied"), "")
	bridge.retain(availability("old"), "")
	s.expect("old", offline(wire.Unbound, zigbee))
	s.settleStatus()
	s.expectNothing("tidied")
	equal(t, "retained", s.kept(availability("+")), "")
}

func TestHomieDeviceThatSleeps(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets)
	const topic = "homie/5/car/$state"
	c := s.firmware("chip", topic, "init", "lost")
	c.retain(topic, "ready")
	s.expect("car", online(""))
	c.retain(topic, "sleeping")
	c.Disconnect()
	s.expect("car", offline(wire.Unbound, ""))
	s.settleStatus()
	equal(t, "retained", s.kept(topic), "sleeping")
}

func TestThingsBoardGateway(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets)
	l := s.listen("v1/gateway/#")
	hub := s.connectWith(willing(mqtttest.Options{ID: "tb"}, "v1/gateway/disconnect", `{"device":"B"}`))
	const said = `{"device":"A","type":"meter"} {"device":"B"} {"device":""} junk`
	for payload := range strings.FieldsSeq(said) {
		hub.tell("v1/gateway/connect", payload)
	}
	equal(t, "a subscriber's messages", l.payloads(), said)
	s.expect("A", online("tb"))
	s.expect("B", online("tb"))

	s.connect("stranger").tell("v1/gateway/disconnect", `{"device":"B"}`)
	hub.tell("v1/gateway/disconnect", `{"device":"A"}`)
	s.expect("A", offline(wire.Unbound, "tb"))
	hub.Reset()
	s.expect("B", offline(wire.HubLost, "tb"))
	s.expectDevices(s.live, "tb", "stranger", "A", "B")
}

func TestSparkplugNodeTakesItsDevices(t *testing.T) {
	t.Parallel()
	const death, protobuf = "spBv1.0/g/NDEATH/n", "\x08\xff\x01"
	s := start(t, withPresets)
	born := func() client {
		c := s.connectWith(mqtttest.Options{ID: "edge", Will: &mqtttest.Will{Topic: death, Payload: protobuf, QoS: 1}})
		c.tell("spBv1.0/g/NBIRTH/n", protobuf)
		c.tell("spBv1.0/g/DBIRTH/n/d", protobuf)
		s.expect("g/n", online(""))
		s.expect("g/n/d", online("g/n"))
		return c
	}
	c := born()
	c.tell("spBv1.0/g/DBIRTH/n/e", protobuf)
	c.tell("spBv1.0/g/DDEATH/n/e", protobuf)
	s.live.Await("g/n/e", offline(wire.Unbound, "g/n"))
	c.tell("spBv1.0/g/DBIRTH/n2/d", protobuf)
	s.expect("g/n2/d", online("g/n"))
	c.tell(death, protobuf)
	s.expect("g/n", offline(wire.Unbound, ""))
	s.expect("g/n/d", offline(wire.HubLost, "g/n"))
	s.expectNothing("g/n2/d")

	c = born()
	l := s.listen(death)
	c.Reset()
	s.expect("g/n", offline(wire.ConnectionLost, ""))
	s.expect("g/n/d", offline(wire.HubLost, "g/n"))
	equal(t, "will", l.Next().Payload, protobuf)
	equal(t, "retained", s.kept("spBv1.0/#"), "")
}

func TestCustomSource(t *testing.T) {
	t.Parallel()
	d := serve(t, configPlus(t, `
[[sources]]
topic = "plant/<line>/<unit>/link"
id = "<line>-<unit>"
field = "up"
online = ["true"]
offline = ["false"]
`))
	const topic = "plant/a/7/link"
	w, plc := d.watch(), d.connect("plc")
	plc.retain(topic, `{"up":true,"rssi":-60}`)
	w.Expect("a-7", online("plc"))
	plc.retain(topic, `{"up":false}`)
	w.Expect("a-7", offline(wire.Unbound, "plc"))
	plc.retain(topic, `{"up":true}`)
	w.Expect("a-7", online("plc"))
	plc.Disconnect()
	w.Expect("a-7", offline(wire.HubLost, "plc"))
	d.awaitKept(topic, `{"up":false}`)
}

func TestSourceTopicsNeedTheRightToBind(t *testing.T) {
	t.Parallel()
	s := guarded(t, withPresets, withACL(t, "pattern deny tele/valve-9/LWT\nuser pump-2\ntopic write tele/#\n"))
	for _, tt := range []struct {
		user, topic, payload string
		want                 byte
	}{
		{"pump-1", "tele/pump-1/LWT", "Online", 0},
		{"pump-1", "tele/pump-1/SENSOR", "{}", 0},
		{"pump-1", "tele/pump-2/SENSOR", "{}", codeNotAuthorized},
		{"pump-1", "tele/valve-1/LWT", "", codeNotAuthorized},
		{"pump-2", "tele/valve-2/SENSOR", "{}", 0},
		{"pump-2", "tele/valve-2/LWT", "Online", codeNotAuthorized},
		{"pump-2", "tele/pump-1/LWT", "Offline", codeNotAuthorized},
		{"viewer", "tele/viewer/LWT", "Online", codeNotAuthorized},
		{"hub-1", "tele/valve-9/LWT", "Online", codeNotAuthorized},
		{"hub-1", "v1/gateway/connect", `{"device":"boiler"}`, codeNotAuthorized},
		{"hub-1", "v1/gateway/connect", `{"device":"valve-3"}`, 0},
		{"hub-1", "tele/valve-1/LWT", "Online", 0},
	} {
		got := s.logIn(tt.user).Publish(mqtttest.Message{Topic: tt.topic, Payload: tt.payload, QoS: 1})
		equal(t, fmt.Sprint(tt), got, tt.want)
	}
	s.door(1).expectRefused(willing(as("pump-2"), "tele/pump-1/LWT", "Offline"), codeNotAuthorized)
	s.door(1).connectWith(willing(asClient("root", "console"), "tele/boiler/LWT", "Offline"))
	s.expectDevices(s.live, "pump-1", "pump-2", "hub-1", "valve-1", "valve-3")
}

func TestWillNamesTheDevice(t *testing.T) {
	t.Parallel()
	for _, clientID := range []string{"DVES_0A1B2C", "mosq-ignored", ""} {
		run(t, clientID, func(t *testing.T) {
			s := start(t, withPresets)
			c := s.connectWith(willing(mqtttest.Options{ID: clientID}, plugLWT, "Offline"))
			s.expect(plug, online(""))
			c.bind("relay", "")
			s.expect("relay", online(plug))
			s.expectDevices(s.live, plug, "relay")
		})
	}
}

func TestOthersCannotWriteOfflineOverALiveDevice(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets)
	s.tasmota("DVES_1")
	s.expect(plug, online(""))
	l := s.listen(plugLWT)
	s.tool().retain(plugLWT, "Offline")
	s.connect("stranger").retain(plugLWT, "Offline")
	s.expectNothing(plug)
	equal(t, "a subscriber's messages", l.payloads(), "Online")
}

func TestFirmwareThatDoesNotRetain(t *testing.T) {
	t.Parallel()
	const topic = "shellies/s1/online"
	s := start(t, withPresets)
	for range 2 {
		c := s.connect("s1")
		c.tell(topic, "true")
		s.expect("s1", online(""))
		c.Disconnect()
		s.awaitKept(topic, "false")
		s.expect("s1", offline(wire.Disconnected, ""))
	}
	s.connect("s1").tell(topic, "true")
	s.awaitKept(topic, "true")
}

func TestUnknownPayloadDoesNotEndTheCorrections(t *testing.T) {
	t.Parallel()
	s := start(t, withPresets)
	c := s.firmware("chip", "s2/online", "true", "false")
	c.tell("s2/status", `{"sys":{}}`) // ESPHome's status topic, by its shape
	c.tell("s2/online", "rebooting")
	c.Disconnect()
	s.awaitKept("s2/online", "false")
}
