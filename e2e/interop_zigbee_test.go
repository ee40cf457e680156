package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

const (
	zigbeeOnline  = `{"state":"online"}`
	zigbeeOffline = `{"state":"offline"}`

	doorAttributes   = `{"ieee_address":"0x00158d0000000001","model":"MCCGQ01LM"}`
	windowAttributes = `{"ieee_address":"0x00158d0000000002","model":"MCCGQ01LM"}`
)

// zigbeeSettings is a configuration.yaml with two contact sensors and a group of them.
const zigbeeSettings = `version: 5
mqtt: {server: %q, %s}
serial: {port: /dev/null, adapter: zstack}
frontend: {enabled: false}
homeassistant: {enabled: true}
availability: {enabled: true}
ota: {disable_automatic_update_check: true}
advanced: {log_output: [console], log_level: warning}
devices:
  '0x00158d0000000001': {friendly_name: door}
  '0x00158d0000000002': {friendly_name: hall/big window}
groups:
  '1': {friendly_name: contacts}
`

// zigbeeDatabase is the network of zigbeeSettings, as Zigbee2MQTT stores it.
const zigbeeDatabase = `{"id":1,"type":"Coordinator","ieeeAddr":"0x00124b0000000000","nwkAddr":0,"endpoints":{"1":{"epId":1,"inClusterList":[],"outClusterList":[],"clusters":{}}},"interviewCompleted":true}
{"id":2,"type":"EndDevice","ieeeAddr":"0x00158d0000000001","nwkAddr":1,%[1]s}
{"id":3,"type":"EndDevice","ieeeAddr":"0x00158d0000000002","nwkAddr":2,%[1]s}
{"id":4,"type":"Group","groupID":1,"members":[{"deviceIeeeAddr":"0x00158d0000000001","endpointID":1}],"meta":{}}`

const zigbeeSensor = `"modelId":"lumi.sensor_magnet","manufName":"LUMI","powerSource":"Battery","interviewCompleted":true,"lastSeen":%d,` +
	`"endpoints":{"1":{"epId":1,"inClusterList":[],"outClusterList":[],"clusters":{}}}`

const zigbeeWindow = "hall/big window"

// zigbeeData makes a data folder for a Zigbee2MQTT that connects to e, with more of its MQTT settings.
func zigbeeData(e endpoint, mqttSettings string) string {
	dir := e.T.TempDir()
	mqtttest.WriteFile(e.T, filepath.Join(dir, "configuration.yaml"), fmt.Sprintf(zigbeeSettings, e.url(), mqttSettings))
	mqtttest.WriteFile(e.T, filepath.Join(dir, "database.db"), fmt.Sprintf(zigbeeDatabase, fmt.Sprintf(zigbeeSensor, time.Now().UnixMilli())))
	return dir
}

func startZigbee(t *testing.T, data string) program {
	t.Helper()
	cmd := nodeCommand(driverPath(t, "zigbee2mqtt.js"))
	cmd.Env = append(cmd.Env, "ZIGBEE2MQTT_DATA="+data)
	z := startProgram(t, cmd)
	z.awaitStart("started")
	return z
}

// awaitSensors waits until both sensors have been in a state, with their attributes.
func (r *interopRig) awaitSensors(idPrefix string, want mqtttest.State) {
	r.T.Helper()
	r.await(want.With(doorAttributes), idPrefix+"door")
	r.await(want.With(windowAttributes), idPrefix+zigbeeWindow)
}

func TestInteropZigbee2MQTTRenamesAndRemoves(t *testing.T) {
	r := newRigWithPresets(t)
	z := startZigbee(t, zigbeeData(r.endpoint, ""))
	r.awaitSensors("", online("zigbee2mqtt"))
	r.awaitRetained("zigbee2mqtt/contacts/availability", zigbeeOnline)
	r.expectRecords("door, hall/big window, zigbee2mqtt")

	operator, unbound := r.Tool(), offline(wire.Unbound, "zigbee2mqtt")
	operator.Tell("zigbee2mqtt/bridge/request/device/rename", `{"from":"door","to":"gate"}`)
	r.await(unbound.With(doorAttributes), "door")
	r.await(online("zigbee2mqtt").With(doorAttributes), "gate")

	operator.Tell("zigbee2mqtt/bridge/request/group/rename", `{"from":"contacts","to":"openings"}`)
	r.awaitRetained("zigbee2mqtt/openings/availability", zigbeeOnline)

	operator.Tell("zigbee2mqtt/bridge/request/device/remove", `{"id":"hall/big window"}`)
	r.await(unbound.With(windowAttributes), zigbeeWindow)
	z.tell("leave gate")
	r.await(unbound.With(doorAttributes), "gate")

	for _, id := range []string{"door", "gate", "hall%2Fbig%20window"} {
		newAPIClient(t, r.httpURL(), nil).expect(204, "DELETE /api/v1/devices/"+id)
	}
	r.expectRecords("zigbee2mqtt")
}

func TestInteropZigbee2MQTTReportsASilentDevice(t *testing.T) {
	r := newRigWithPresets(t)
	z := startZigbee(t, zigbeeData(r.endpoint, ""))
	r.awaitSensors("", online("zigbee2mqtt"))
	r.Tool().Tell("zigbee2mqtt/bridge/request/device/options", `{"id":"door","options":{"availability":{"timeout":0.02}}}`)
	mqtttest.Eventually(t, "the new timeout", func() bool {
		return strings.Contains(mqtttest.Payloads(r.retainedMessages("zigbee2mqtt/bridge/info")), `"timeout":0.02`)
	})
	z.tell("announce door") // This starts the device's timer with the new timeout.
	r.await(offline(wire.Unbound, "zigbee2mqtt").With(doorAttributes), "door")
	z.tell("announce door")
	r.await(online("zigbee2mqtt").With(doorAttributes), "door")
}

func TestInteropZigbee2MQTTStopsAndRestarts(t *testing.T) {
	r := newRigWithPresets(t)
	data := zigbeeData(r.endpoint, "version: 5")
	z := startZigbee(t, data)
	r.awaitSensors("", online("zigbee2mqtt"))

	r.restart()
	r.awaitSensors("", online("zigbee2mqtt"))
	r.awaitRetained("zigbee2mqtt/door/availability", zigbeeOnline)

	z.kill()
	r.await(offline(wire.ConnectionLost, ""), "zigbee2mqtt")
	r.awaitSensors("", offline(wire.HubLost, "zigbee2mqtt"))
	r.awaitRetained("zigbee2mqtt/door/availability", zigbeeOffline)

	z = startZigbee(t, data)
	r.awaitSensors("", online("zigbee2mqtt"))
	z.tell("stop")
	r.awaitSensors("", offline(wire.HubLost, "zigbee2mqtt"))
	r.awaitRetained("zigbee2mqtt/bridge/state", zigbeeOffline)
	r.expectRecords("door, hall/big window, zigbee2mqtt")
}

func TestInteropZigbee2MQTTWithTheDocumentedLogin(t *testing.T) {
	r := newRigWithLogins(t, "zigbee2mqtt")
	startZigbee(t, zigbeeData(r.endpoint, "user: zigbee2mqtt, password: "+mqtttest.PasswordOf("zigbee2mqtt")))
	r.awaitSensors("", online("zigbee2mqtt"))
	r.ConnectWith(asRoot()).Tell("zigbee2mqtt/bridge/request/device/remove", `{"id":"door"}`)
	r.await(offline(wire.Unbound, "zigbee2mqtt").With(doorAttributes), "door")
	r.expectNoRefusals()
}

func TestInteropZigbee2MQTTTwice(t *testing.T) {
	// The prefix of the documented instance lies within that of the other.
	r := newInteropRig(t, docExample(t, "garage/zigbee")+"[[sources]]\npreset = \"zigbee2mqtt\"\nprefix = \"garage\"\n", nil)
	startZigbee(t, zigbeeData(r.endpoint, "base_topic: garage"))
	inner := startZigbee(t, zigbeeData(r.endpoint, "base_topic: garage/zigbee"))
	r.awaitSensors("", online("garage"))
	r.awaitSensors("garage-", online("garage-zigbee2mqtt"))
	inner.kill()
	r.awaitSensors("garage-", offline(wire.HubLost, "garage-zigbee2mqtt"))
	r.awaitRetained("garage/zigbee/door/availability", zigbeeOffline)
	r.expectRecords("door, garage, garage-door, garage-hall/big window, garage-zigbee2mqtt, hall/big window")
	mqtttest.Equal(t, "the other door", r.RetainedRecord("door").State(), online("garage").With(doorAttributes))
}

func TestInteropZigbee2MQTTBehindABridge(t *testing.T) {
	eachBridge(t, func(r *interopRig, far bridgedBroker) {
		data := zigbeeData(far.endpoint, "")
		z := startZigbee(r.T, data)
		r.awaitSensors("", online("zigbee2mqtt"))
		far.Tool().Tell("zigbee2mqtt/bridge/request/device/remove", `{"id":"hall/big window"}`)
		removed := offline(wire.Unbound, "zigbee2mqtt").With(windowAttributes)
		r.await(removed, zigbeeWindow)

		// The bridge sends all that is retained again, with the removed device's "online".
		r.restart()
		r.await(online("zigbee2mqtt").With(doorAttributes), "door")
		r.awaitCrossing(far)
		far.awaitRetained("zigbee2mqtt/bridge/state", zigbeeOnline)

		z.kill()
		lost := offline(wire.HubLost, "zigbee2mqtt").With(doorAttributes)
		r.await(lost, "door")
		r.restart()
		r.awaitCrossing(far)
		r.expectRecords("door, hall/big window, shed, zigbee2mqtt")
		mqtttest.Equal(r.T, "device of a dead hub", r.RetainedRecord("door").State(), lost)
		mqtttest.Equal(r.T, "removed device", r.RetainedRecord(zigbeeWindow).State(), removed)

		startZigbee(r.T, data)
		r.await(online("zigbee2mqtt").With(doorAttributes), "door")
		r.awaitRetained("zigbee2mqtt/door/availability", zigbeeOnline)
		far.awaitRetained("zigbee2mqtt/door/availability", zigbeeOnline)
	})
}
