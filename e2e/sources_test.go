package e2e

import (
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

var allPresets = []string{
	"tasmota", "zigbee2mqtt", "homie", "thingsboard", "sparkplug", "shelly", "esphome",
	"wled", "openmqttgateway", "zwave-js-ui", "chirpstack",
}

// withPresets turns on every preset, so that a test shows if one gets in another's way.
func withPresets(cfg *gateway.Config) { cfg.Presence.Sources = allPresets }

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
	w, plc := d.Watch(), d.Connect("plc")
	plc.Retain(topic, `{"up":true,"rssi":-60}`)
	w.Expect("a-7", online("plc"))
	plc.Retain(topic, `{"up":false}`)
	w.Expect("a-7", offline(wire.Unbound, "plc"))
	plc.Retain(topic, `{"up":true}`)
	w.Expect("a-7", online("plc"))
	plc.Disconnect()
	w.Expect("a-7", offline(wire.HubLost, "plc"))
	// The gateway writes the topic after it has published the record.
	mqtttest.Eventually(t, "the topic to be corrected", func() bool {
		return mqtttest.Payloads(d.retainedMessages(topic)) == `{"up":false}`
	})
}

// At a stop, the followers must outlive the engine and end before the broker does.
func TestFollowersRunUntilTheLastRecord(t *testing.T) {
	t.Parallel()
	const status, sensor = "tele/plug1/LWT", "homeassistant/binary_sensor/rollcall/plug1/config"
	s := start(t, withPresets, func(cfg *gateway.Config) { cfg.HomeAssistant.Discovery = true })
	statuses, sensors := s.Subscriber(status), s.Subscriber("homeassistant/#")
	s.Firmware("DVES_1", status, "Online", "Offline")
	mqtttest.Equal(t, "discovery topic", sensors.Next().Topic, sensor)
	s.stop()
	mqtttest.Equal(t, "first status", statuses.Next().Payload, "Online")
	mqtttest.Equal(t, "second status", statuses.Next().Payload, "Offline")

	s.cfg.HomeAssistant.Discovery = false
	s.start()
	mqtttest.Equal(t, "retained status", mqtttest.Payloads(s.retainedMessages(status)), "Offline")
	mqtttest.Equal(t, "sensors with discovery off", mqtttest.Topics(s.retainedMessages("homeassistant/#")), "")
}

func TestStatusIsTrueForTheFirstSubscriberAfterAKill(t *testing.T) {
	t.Parallel()
	const status = "tele/plug1/LWT"
	config := configPlus(t, "[presence]\nsources = [\"tasmota\"]\n")
	d := serve(t, config)
	d.Firmware("DVES_1", status, "Online", "Offline")
	d.Connect("last") // The commit of its record takes the retained message to the disk.
	d.Watch().Await("last", online(""))
	d.kill()
	mqtttest.Equal(t, "retained status", mqtttest.Payloads(serve(t, config).retainedMessages(status)), "Offline")
}

// The clients here use the topics that Tasmota and Zigbee2MQTT do on connecting.
func TestDocumentedLoginsAreRefusedNothing(t *testing.T) {
	r := newRigWithLogins(t, "plug1", "zigbee2mqtt")
	plug := r.ConnectWith(mqtttest.AsClient("plug1", "DVES_0A1B2C").WithWill(plugStatus, "Offline"))
	plug.Retain(plugStatus, "Online")
	plug.Say("cmnd/plug1/POWER", "tele/plug1/INFO1", "stat/plug1/RESULT", "tasmota/discovery/0A1B2C/config")
	plug.SubscribeTo("cmnd/plug1/#")
	plug.SubscribeTo("cmnd/tasmotas/#")

	zigbee := r.ConnectWith(mqtttest.AsClient("zigbee2mqtt", "mqttjs_1a2b").WithWill("zigbee2mqtt/bridge/state", zigbeeOffline))
	zigbee.Say("zigbee2mqtt/bridge/info", "homeassistant/sensor/0x01/battery/config")
	zigbee.SubscribeTo("zigbee2mqtt/#")
	zigbee.SubscribeTo("homeassistant/status")
	r.await(online(""), "plug1", "zigbee2mqtt")
	r.expectNoRefusals()
}
