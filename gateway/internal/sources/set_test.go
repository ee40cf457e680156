package sources

import (
	"strings"
	"testing"

	"example.com/rollcall/internal/wire"
)

func newSet(t testing.TB, presets []string, custom ...Source) *Set {
	t.Helper()
	s, err := New(presets, custom)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func status(id string, state State) Signal { return Signal{ID: id, State: state, Status: true} }
func event(id string, state State) Signal  { return Signal{ID: id, State: state} }

func behind(hub string, sig Signal) Signal {
	sig.Hub = hub
	return sig
}

func ofKind(kind Kind, sig Signal) Signal {
	sig.Kind = kind
	return sig
}

func upDown(topic string) Source {
	return Source{Topic: topic, Online: []string{"up", "true"}, Offline: []string{"down"}}
}

const (
	loraID    = "0102030405060708"
	loraState = "eu868/gateway/" + loraID + "/state/conn"
	// loraIDField is the id as protobuf's field 3.
	loraIDField = "\x1a\x10" + loraID
)

type reading struct {
	topic, payload string
	want           Signal
}

func checkReadings(t *testing.T, s *Set, readings []reading) {
	t.Helper()
	for _, r := range readings {
		if got := s.Read(r.topic, []byte(r.payload)); got != r.want {
			t.Errorf("%s %q: got %+v, want %+v", r.topic, r.payload, got, r.want)
		}
	}
}

var presetReadings = map[string][]reading{
	"tasmota": {
		{"tele/plug1/LWT", "Online", status("plug1", Online)},
		{"tele/plug1/LWT", "Offline\n", status("plug1", Offline)},
		{"tele/plug1/LWT", "", status("plug1", None)},
		{"tele/plug1/LWT", "online", status("plug1", None)},
		{"tele/plug1/SENSOR", "{}", event("plug1", Heard)},
		{"stat/plug1/POWER", "ON", event("plug1", Heard)},
		{topic: "cmnd/plug1/POWER"},
		{topic: "tele//LWT", payload: "Online"},
		{topic: "tele/plug1/LWT/", payload: "Online"},
		{topic: "tele/" + strings.Repeat("x", wire.MaxID+1) + "/LWT", payload: "Online"},
	},
	"esphome": {
		{"porch/status", "online", status("porch", Online)},
		{"porch/status", "offline", status("porch", Offline)},
		{"porch/sensor/temperature/state", "21", event("porch", Heard)},
		{topic: "porch/switch/relay/command"},
		{topic: "homeassistant/status", payload: "online"},
		{topic: "$SYS/status", payload: "online"},
	},
	"shelly": {
		{"shellies/shelly1-A1/online", "true", status("shelly1-A1", Online)},
		{"shellies/shelly1-A1/relay/0", "on", event("shelly1-A1", Heard)},
		{"shellyplus1-a1/online", "false", status("shellyplus1-a1", Offline)},
		{"shellyplus1-a1/events/rpc", "{}", event("shellyplus1-a1", Heard)},
		{"shellyplus1-a1/status/switch:0", "{}", event("shellyplus1-a1", Heard)},
		{topic: "shellies/shelly1-A1/relay/0/command"},
		{topic: "shellies/announce"},
		{topic: "shellyplus1-a1/rpc"},
	},
	"zigbee2mqtt": {
		{"zigbee2mqtt/lamp/availability", `{"state":"online"}`, behind("zigbee2mqtt", status("lamp", Online))},
		{"zigbee2mqtt/hall/big lamp/availability", ` { "state": "offline" }`, behind("zigbee2mqtt", status("hall/big lamp", Offline))},
		{"zigbee2mqtt/lamp/availability", "offline", behind("zigbee2mqtt", status("lamp", Offline))},
		{"zigbee2mqtt/lamp/availability", `{"state":`, behind("zigbee2mqtt", status("lamp", None))},
		{"zigbee2mqtt/bridge/state", `{"state":"offline"}`, status("zigbee2mqtt", Offline)},
		{"zigbee2mqtt/hall/big lamp", "{}", behind("zigbee2mqtt", event("hall/big lamp", Heard))},
		{"zigbee2mqtt/status", "{}", behind("zigbee2mqtt", event("status", Heard))},
		{"zigbee2mqtt/hall/settee", "{}", behind("zigbee2mqtt", event("hall/settee", Heard))},
		{topic: "zigbee2mqtt/hall/lamp/set"},
		{topic: "zigbee2mqtt/lamp/set/state"},
		{topic: "zigbee2mqtt/lamp/get"},
		{"zigbee2mqtt/bridge/devices", "", ofKind(ListsDevices, event("zigbee2mqtt", Heard))},
	},
	"homie": {
		{"homie/5/car/$state", "init", ofKind(Homie, status("car", Online))},
		{"homie/5/car/$state", "sleeping", ofKind(Homie, status("car", Asleep))},
		{"homie/5/car/$state", "disconnected", ofKind(Homie, status("car", Offline))},
		{"homie/5/car/$state", "", ofKind(Homie, status("car", None))},
		{"homie/5/car/engine/speed", "1", ofKind(Homie, event("car", Heard))},
		{"homie/car/$state", "alert", status("car", Online)},
		{"homie/car/$state", "lost", status("car", Offline)},
		{"homie/car/engine/state", "1", event("car", Heard)},
		{topic: "homie/5/car/engine/speed/set"},
		{topic: "homie/car/engine/speed/set"},
		{topic: "homie/5/$broadcast/alert"},
		{topic: "homie/$broadcast/alert"},
	},
	"wled": {
		{"wled/a1b2c3/status", "online", status("a1b2c3", Online)},
		{"wled/a1b2c3/status", "offline", status("a1b2c3", Offline)},
		{"wled/a1b2c3/g", "128", event("a1b2c3", Heard)},
		{"wled/a1b2c3/button/0", "short", event("a1b2c3", Heard)},
		{topic: "wled/a1b2c3/api", payload: "T=1"},
		{topic: "wled/all", payload: "ON"},
	},
	"openmqttgateway": {
		{"home/OMG_ESP32_BLE/LWT", "online", status("OMG_ESP32_BLE", Online)},
		{"home/OMG_ESP32_BLE/LWT", "offline", status("OMG_ESP32_BLE", Offline)},
		{"home/OMG_ESP32_BLE/SYStoMQTT", `{"uptime":120}`, event("OMG_ESP32_BLE", Heard)},
		{topic: "home/OMG_ESP32_BLE/commands/MQTTtoSYS/config", payload: `{"cmd":"restart"}`},
	},
	"zwave-js-ui": {
		{"zwave/_CLIENTS/ZWAVE_GATEWAY-zwave-js-ui/status", `{"value":true,"time":1}`, status("zwave", Online)},
		{"zwave/_CLIENTS/ZWAVE_GATEWAY-zwave-js-ui/status", `{"value":false}`, status("zwave", Offline)},
		{"zwave/nodeID_5/status", `{"time":1,"value":true,"status":"Asleep","nodeId":5}`, behind("zwave", status("nodeID_5", Online))},
		{"zwave/hall/lamp/status", `{"time":1,"value":false,"status":"Dead","nodeId":6}`, behind("zwave", status("hall/lamp", Offline))},
		{"zwave/5/status", "true", behind("zwave", status("5", Online))},
		{"zwave/hall/lamp/lastActive", `{"time":1,"value":1}`, behind("zwave", event("hall/lamp", Heard))},
		{topic: "zwave/driver/status", payload: "true"},
		{topic: "zwave/lock/98/0/status", payload: `{"time":1,"value":true}`},
		{topic: "zwave/_CLIENTS/ZWAVE_GATEWAY-zwave-js-ui/version", payload: `{"value":"11.0.0"}`},
	},
	"chirpstack": {
		{loraState, `{"gatewayId":"0102030405060708","state":"ONLINE"}`, status(loraID, Online)},
		{loraState, `{"gatewayId":"0102030405060708"}`, status(loraID, Offline)},
		{loraState, `{"gatewayID":"AQIDBAUGBwg=","state":"OFFLINE"}`, status(loraID, Offline)},
		{loraState, "\x10\x01" + loraIDField, status(loraID, Online)},
		{loraState, loraIDField, status(loraID, Offline)},
		// In version 3 the id is bytes. Here the payload starts with a line feed and ends with a NUL.
		{"gateway/" + loraID + "/state/conn", "\n\x08\x01\x02\x03\x04\x05\x06\x07\x00", status(loraID, Offline)},
		{loraState, "\x10\x02" + loraIDField, status(loraID, None)},
		{loraState, loraIDField + "\x10", status(loraID, None)},
		{loraState, "", status(loraID, None)},
		{"eu868/gateway/" + loraID + "/event/stats", "x", event(loraID, Heard)},
		{topic: "eu868/gateway/" + loraID + "/command/down", payload: "x"},
	},
	"thingsboard": {
		{"v1/gateway/connect", `{"device":"Device A","type":"meter"}`, ofKind(FromHub, event("Device A", Online))},
		{"v1/gateway/disconnect", `{"device":"Device A"}`, ofKind(FromHub, event("Device A", Offline))},
		{topic: "v1/gateway/connect", payload: `{"device":null}`},
		{topic: "v1/gateway/connect", payload: `{"device":{}}`},
		{topic: "v1/gateway/connect", payload: "Device A"},
	},
	"sparkplug": {
		{"spBv1.0/g/NBIRTH/n", "\x08\x01", ofKind(Sparkplug, event("g/n", Online))},
		{"spBv1.0/g/NDEATH/n", "", ofKind(Sparkplug, event("g/n", Offline))},
		{"spBv1.0/g/NDATA/n", "", ofKind(Sparkplug, event("g/n", Heard))},
		{"spBv1.0/g/DBIRTH/n/d", "", behind("g/n", ofKind(Sparkplug, event("g/n/d", Online)))},
		{"spBv1.0/g/DDEATH/n/d", "", behind("g/n", ofKind(Sparkplug, event("g/n/d", Offline)))},
		{"spBv1.0/g/DDATA/n/d", "", behind("g/n", ofKind(Sparkplug, event("g/n/d", Heard)))},
		{topic: "spBv1.0/g/NCMD/n"},
		{topic: "spBv1.0/g/DCMD/n/d"},
		{topic: "spBv1.0/g/DBIRTH/n"},
		{topic: "spBv1.0/STATE/scada"},
	},
}

func TestPresetsReadTheSameAloneAndTogether(t *testing.T) {
	for _, name := range Presets() {
		t.Run(name, func(t *testing.T) {
			if len(presetReadings[name]) == 0 {
				t.Error("has no test")
			}
			checkReadings(t, newSet(t, []string{name}), presetReadings[name])
			checkReadings(t, newSet(t, Presets()), presetReadings[name])
		})
	}
}

func TestCustomSourcesComeFirst(t *testing.T) {
	s := newSet(t, Presets(),
		Source{Topic: "<id>/online", ID: "my-<id>", Online: []string{"true"}, Offline: []string{"0"}, Ignore: []string{"camera/status"}},
		upDown("<id>/status"),
		Source{Topic: "+/<id...>/link", Field: "up", Online: []string{"1"}, Offline: []string{"0"}, Heard: []string{"site/<id>/#"}},
	)
	checkReadings(t, s, []reading{
		{"a/online", "true", status("my-a", Online)},
		{"a/status", "up", status("a", Online)},
		{"a/status", "online", status("a", Online)},
		{topic: "camera/status", payload: "online"},
		{"site/a/b/link", `{"up":1}`, status("a/b", Online)},
		{"site/a/data/x", "", event("a", Heard)},
	})
}

func TestGatewayTopicsAreNeverMatched(t *testing.T) {
	checkReadings(t, newSet(t, Presets(), upDown("<id...>")), []reading{
		{topic: "presence/status", payload: "online"},
		{topic: "devices/status/bind", payload: "up"},
		{topic: "devices/a/unbind", payload: "up"},
		{"devices/a/state", "up", status("devices/a/state", Online)},
	})
}

func TestOfflinePayloadKeepsTheDialect(t *testing.T) {
	s := newSet(t, Presets(), upDown("<id>/status"),
		Source{Topic: "x/<id>", Field: "up", Online: []string{"true"}, Offline: []string{"false"}})
	for _, c := range []struct{ topic, online, want string }{
		{"tele/a/LWT", "Online", "Offline"},
		{"homie/5/a/$state", "ready", "lost"},
		{"zigbee2mqtt/a/availability", "online", "offline"},
		{"zigbee2mqtt/a/availability", `{"state":"online"}`, `{"state":"offline"}`},
		{"zigbee2mqtt/bridge/state", "", `{"state":"offline"}`},
		{"a/status", "up", "down"},
		{"a/status", "online", "offline"},
		{"x/a", `{"up":true,"rssi":-60}`, `{"up":false}`},
		{"x/a", `{"up":"true"}`, `{"up":"false"}`},
		{"zwave/_CLIENTS/ZWAVE_GATEWAY-a/status", `{"value":true,"time":1}`, `{"value":false}`},
		{"zwave/lamp/status", "true", "false"},
		{loraState, `{"gatewayId":"0102030405060708","state":"ONLINE"}`, `{"gatewayId":"0102030405060708"}`},
		{loraState, "\x10\x01" + loraIDField, loraIDField},
		{"tele/a/STATE", "Online", ""},
		{"spBv1.0/g/NBIRTH/n", "", ""},
		{"v1/gateway/connect", `{"device":"a"}`, ""},
	} {
		if got := s.OfflinePayload(c.topic, []byte(c.online)); string(got) != c.want || (got == nil) != (c.want == "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestShared(t *testing.T) {
	s := newSet(t, Presets())
	for topic, want := range map[string]bool{
		"v1/gateway/connect": true, "v1/gateway/disconnect": true,
		"tele/a/LWT": false, "spBv1.0/g/NDEATH/n": false, "homeassistant/status": false, "other": false,
	} {
		if s.Shared(topic) != want {
			t.Errorf("%s: want %v", topic, want)
		}
	}
}

func TestUnmatchedTopicAllocatesNothing(t *testing.T) {
	payload := []byte(`{"state":"online"}`)
	for _, s := range []*Set{nil, newSet(t, nil), newSet(t, Presets())} {
		for _, topic := range []string{"plant/line/3/temperature", "devices/a%2Fb/data", "spBv1.0/g/NCMD/n", "zigbee2mqtt/a/b/set"} {
			if n := testing.AllocsPerRun(10, func() { s.Read(topic, payload) }); n != 0 {
				t.Errorf("%s: %v allocations", topic, n)
			}
		}
	}
}

func BenchmarkReadUnmatched(b *testing.B) {
	s := newSet(b, Presets())
	for b.Loop() {
		s.Read("plant/line/3/temperature", nil)
	}
}

func FuzzRead(f *testing.F) {
	for _, readings := range presetReadings {
		for _, r := range readings {
			f.Add(r.topic, []byte(r.payload))
		}
	}
	f.Add("x/a/b/y/c", []byte(`{"up":1}`))
	s := newSet(f, Presets(), Source{Topic: "x/<a...>/y/<b>", ID: "<b>@<a>", Field: "up", Online: []string{"1"}, Offline: []string{"0"}})
	f.Fuzz(func(t *testing.T, topic string, payload []byte) {
		sig, offline := s.Read(topic, payload), s.OfflinePayload(topic, payload)
		switch {
		case sig != Signal{} && wire.CheckID(sig.ID) != nil:
			t.Errorf("bad id in %+v", sig)
		case sig.Takes != "" && sig.State != Offline:
			t.Errorf("%+v takes others", sig)
		case sig.Status != (offline != nil), sig.Status && s.Shared(topic):
			t.Errorf("%+v has the offline payload %q", sig, offline)
		case sig.Status && s.Read(topic, offline) != behind(sig.Hub, ofKind(sig.Kind, status(sig.ID, Offline))):
			t.Errorf("%q does not read as offline", offline)
		case sig.Status && s.Read(topic, s.OnlinePayload(topic, offline)) != behind(sig.Hub, ofKind(sig.Kind, status(sig.ID, Online))):
			t.Errorf("the reverse of %q does not read as online", offline)
		}
	})
}
