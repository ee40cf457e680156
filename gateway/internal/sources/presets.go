package sources

import "slices"

// Presets returns the names of the built-in sources, sorted.
func Presets() []string {
	var names []string
	for _, p := range presetTable() {
		names = append(names, p.name)
	}
	slices.Sort(names)
	return names
}

type preset struct {
	name    string
	sources []Source
	bridges []string // see [Set.Bridge]
}

// presetTable is in order of precedence: patterns that start with the id would
// match the topics of the others, so they come last.
func presetTable() []preset {
	return []preset{
		{name: "tasmota", sources: []Source{{
			Topic:  "tele/<id>/LWT",
			Online: []string{"Online"}, Offline: []string{"Offline"},
			Heard: []string{"tele/<id>/+", "stat/<id>/+"},
		}}},
		// After a reconnect, zigbee2mqtt repeats its retained messages only if it finds
		// bridge/info gone.
		{name: "zigbee2mqtt", bridges: []string{"zigbee2mqtt/bridge/state"}, sources: []Source{{
			Topic: "zigbee2mqtt/bridge/state", ID: "zigbee2mqtt",
			Field: "state", Online: []string{"online"}, Offline: []string{"offline"},
		}, {
			Topic: "zigbee2mqtt/<id...>/availability",
			Field: "state", Online: []string{"online"}, Offline: []string{"offline"},
			Heard:  []string{"zigbee2mqtt/<id...>"},
			Ignore: []string{"zigbee2mqtt/bridge/#", "zigbee2mqtt/<id...>/set/#", "zigbee2mqtt/<id...>/get/#"},
		}}},
		{name: "homie", sources: []Source{{
			Topic:  "homie/5/<id>/$state",
			Online: []string{"ready", "init"}, Offline: []string{"lost", "disconnected"}, Asleep: []string{"sleeping"},
			Heard:  []string{"homie/5/<id>/+/#"},
			Ignore: []string{"homie/5/$broadcast/#", "homie/5/+/+/+/set"},
		}, {
			Topic:  "homie/<id>/$state",
			Online: []string{"ready", "init", "alert"}, Offline: []string{"lost", "disconnected"}, Asleep: []string{"sleeping"},
			Heard:  []string{"homie/<id>/+/#"},
			Ignore: []string{"homie/5/#", "homie/$broadcast/#", "homie/+/+/+/set"},
		}}},
		{name: "thingsboard", sources: []Source{{
			OnlineTopic: "v1/gateway/connect", OfflineTopic: "v1/gateway/disconnect",
			IDField: "device",
		}}},
		{name: "sparkplug", sources: []Source{{
			OnlineTopic:  "spBv1.0/<group>/NBIRTH/<node>",
			OfflineTopic: "spBv1.0/<group>/NDEATH/<node>",
			Heard:        []string{"spBv1.0/<group>/NDATA/<node>"},
			ID:           "<group>/<node>", TakesChildren: true,
		}, {
			OnlineTopic:  "spBv1.0/<group>/DBIRTH/<node>/<device>",
			OfflineTopic: "spBv1.0/<group>/DDEATH/<node>/<device>",
			Heard:        []string{"spBv1.0/<group>/DDATA/<node>/<device>"},
			ID:           "<group>/<node>/<device>",
		}}},
		{name: "shelly", sources: []Source{{
			Topic:  "shellies/<id>/online",
			Online: []string{"true"}, Offline: []string{"false"},
			Heard:  []string{"shellies/<id>/+/#"},
			Ignore: []string{"shellies/<id...>/command/#", "shellies/<id...>/set"},
		}, {
			Topic:  "<id>/online",
			Online: []string{"true"}, Offline: []string{"false"},
			Heard: []string{"<id>/events/rpc", "<id>/status/+"},
		}}},
		{name: "esphome", sources: []Source{{
			Topic:  "<id>/status",
			Online: []string{"online"}, Offline: []string{"offline"},
			Heard:  []string{"<id>/+/+/state"},
			Ignore: []string{"homeassistant/#", "hass/status"}, // Home Assistant's own
		}}},
	}
}
