package sources

// presetTable is in order of precedence: patterns that start with the id would
// match the topics of the others, so they come last.
func presetTable() []preset {
	return []preset{
		{name: "tasmota", definitions: []definition{{Source: Source{
			Topic:  "tele/<id>/LWT",
			Online: []string{"Online"}, Offline: []string{"Offline"},
			Heard: []string{"tele/<id>/+", "stat/<id>/+"},
		}}}},
		{name: "zigbee2mqtt", root: "zigbee2mqtt", definitions: []definition{{Source: Source{
			Topic: "bridge/state", ID: "<hub>",
			Field: "state", Online: []string{"online"}, Offline: []string{"offline"},
		}, documents: map[Kind]string{ListsDevices: "bridge/devices", ListsGroups: "bridge/groups"}}, {Source: Source{
			Topic: "<id...>/availability", Hub: "<hub>",
			Field: "state", Online: []string{"online"}, Offline: []string{"offline"},
			Heard:  []string{"<id...>"},
			Ignore: []string{"bridge/#", "<id...>/set/#", "<id...>/get/#"},
		}}}},
		{name: "homie", root: "homie", definitions: []definition{{Source: Source{
			Topic:  "5/<id>/$state",
			Online: []string{"ready", "init"}, Offline: []string{"lost", "disconnected"}, Asleep: []string{"sleeping"},
			Heard:  []string{"5/<id>/+/#"},
			Ignore: []string{"5/$broadcast/#", "5/+/+/+/set"},
		}, kind: Homie, documents: map[Kind]string{Describes: "5/<id>/$description"}}, {Source: Source{
			Topic:  "<id>/$state",
			Online: []string{"ready", "init", "alert"}, Offline: []string{"lost", "disconnected"}, Asleep: []string{"sleeping"},
			Heard:  []string{"<id>/+/#"},
			Ignore: []string{"5/#", "$broadcast/#", "+/+/+/set"},
		}}}},
		{name: "thingsboard", definitions: []definition{{Source: Source{
			OnlineTopic: "v1/gateway/connect", OfflineTopic: "v1/gateway/disconnect",
			IDField: "device",
		}, kind: FromHub}}},
		{name: "sparkplug", definitions: []definition{{Source: Source{
			OnlineTopic:  "spBv1.0/<group>/NBIRTH/<node>",
			OfflineTopic: "spBv1.0/<group>/NDEATH/<node>",
			Heard:        []string{"spBv1.0/<group>/NDATA/<node>"},
			ID:           "<group>/<node>",
		}, kind: Sparkplug}, {Source: Source{
			OnlineTopic:  "spBv1.0/<group>/DBIRTH/<node>/<device>",
			OfflineTopic: "spBv1.0/<group>/DDEATH/<node>/<device>",
			Heard:        []string{"spBv1.0/<group>/DDATA/<node>/<device>"},
			ID:           "<group>/<node>/<device>", Hub: "<group>/<node>",
		}, kind: Sparkplug}}},
		{name: "wled", root: "wled", definitions: []definition{{Source: Source{
			Topic:  "<id>/status",
			Online: []string{"online"}, Offline: []string{"offline"},
			Heard: []string{"<id>/g", "<id>/c", "<id>/v", "<id>/button/+", "<id>/motion/+"},
		}}}},
		// Other programs use home/ too, so only the gateway's report on itself is heard.
		{name: "openmqttgateway", root: "home", definitions: []definition{{Source: Source{
			Topic:  "<id>/LWT",
			Online: []string{"online"}, Offline: []string{"offline"},
			Heard: []string{"<id>/SYStoMQTT"},
		}}}},
		{name: "zwave-js-ui", root: "zwave", definitions: []definition{{Source: Source{
			Topic: "_CLIENTS/+/status", ID: "<hub>",
			Field: "value", Online: []string{"true"}, Offline: []string{"false"},
		}}, {Source: Source{
			Topic: "<id...>/status", Hub: "<hub>",
			Field: "value", Online: []string{"true"}, Offline: []string{"false"},
			Heard: []string{"<id...>/lastActive"},
			// A topic of four levels or more holds one of a node's values, which may be named status.
			Ignore: []string{"_CLIENTS/#", "_EVENTS/#", "driver/status", "+/+/+/+/#"},
		}}}},
		// The topics usually start with a region, such as eu868.
		{name: "chirpstack", definitions: []definition{chirpStackGateway("gateway"), chirpStackGateway("+/gateway")}},
		{name: "shelly", definitions: []definition{{Source: Source{
			Topic:  "shellies/<id>/online",
			Online: []string{"true"}, Offline: []string{"false"},
			Heard:  []string{"shellies/<id>/+/#"},
			Ignore: []string{"shellies/<id...>/command/#", "shellies/<id...>/set"},
		}}, {Source: Source{
			Topic:  "<id>/online",
			Online: []string{"true"}, Offline: []string{"false"},
			Heard: []string{"<id>/events/rpc", "<id>/status/+"},
		}}}},
		{name: "esphome", definitions: []definition{{Source: Source{
			Topic:  "<id>/status",
			Online: []string{"online"}, Offline: []string{"offline"},
			Heard:  []string{"<id>/+/+/state"},
			Ignore: []string{"homeassistant/#", "hass/status"}, // These are Home Assistant's own.
		}}}},
	}
}
