package sitetest

import "example.com/rollcall/internal/mqtttest"

// These are the ids, topics and payloads of the firmware that most tests play.
const (
	Plug    = "plug1"
	PlugLWT = "tele/plug1/LWT"

	Zigbee        = "zigbee2mqtt"
	ZigbeeState   = "zigbee2mqtt/bridge/state"
	ZigbeeOnline  = `{"state":"online"}`
	ZigbeeOffline = `{"state":"offline"}`
)

// Availability returns the status topic of a device behind Zigbee2MQTT.
func Availability(id string) string { return "zigbee2mqtt/" + id + "/availability" }

// Tasmota connects the device [Plug], which says that it is online.
func (s *Site) Tasmota(clientID string) *mqtttest.Client {
	s.T.Helper()
	return s.Firmware(clientID, PlugLWT, "Online", "Offline")
}

// ZigbeeBridge connects Zigbee2MQTT, which says that it and the devices are online.
func (s *Site) ZigbeeBridge(clientID string, devices ...string) *mqtttest.Client {
	s.T.Helper()
	c := s.Firmware(clientID, ZigbeeState, ZigbeeOnline, ZigbeeOffline)
	for _, id := range devices {
		c.Retain(Availability(id), ZigbeeOnline)
	}
	return c
}
