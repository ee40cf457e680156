package e2e

import (
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// newRigWithRemote returns a gateway that has read its remote "pi", which is a Mosquitto with default limits.
func newRigWithRemote(t *testing.T) (*interopRig, endpoint) {
	t.Helper()
	skipUnlessInstalled(t)
	c := newCentre(t, defaultLimits)
	r := newInteropRig(t, "[presence]\nflap_count = 0\n"+remoteTable("5", c.addr, allPresets...), nil)
	r.awaitReplay()
	return r, endpointAt(t, c.addr)
}

func (r *interopRig) awaitReplay() {
	r.T.Helper()
	mqtttest.Eventually(r.T, "the remote to be read", func() bool { return r.report().Remotes[0].CaughtUp })
}

func TestInteropZigbee2MQTTOnARemote(t *testing.T) {
	r, far := newRigWithRemote(t)
	data := zigbeeData(far, "")
	z := startZigbee(t, data)
	r.awaitSensors("", online("zigbee2mqtt"))
	far.Tool().Tell("zigbee2mqtt/bridge/request/device/remove", `{"id":"hall/big window"}`)
	removed := offline(wire.Unbound, "zigbee2mqtt").With(windowAttributes)
	r.await(removed, zigbeeWindow)

	z.kill()
	lost := offline(wire.HubLost, "zigbee2mqtt").With(doorAttributes)
	r.await(lost, "door")
	r.restart()
	r.awaitReplay()
	r.expectRecords("door, hall/big window, zigbee2mqtt")
	mqtttest.Equal(t, "device of a dead hub", r.RetainedRecord("door").State(), lost)
	mqtttest.Equal(t, "removed device", r.RetainedRecord(zigbeeWindow).State(), removed)

	startZigbee(t, data)
	r.await(online("zigbee2mqtt").With(doorAttributes), "door")
}

func TestInteropSparkplugOnARemote(t *testing.T) {
	r, far := newRigWithRemote(t)
	node := startEdgeNode(far)
	node.tell("birth pump")
	r.await(online("pi"), edgeNode)
	r.await(online(edgeNode), edgePump)

	// Births are not retained, so only data shows that the node has outlasted the restart.
	r.restart()
	r.await(offline(wire.RemoteLost, edgeNode), edgePump)
	node.tell("data pump")
	r.await(online("pi"), edgeNode)
	r.await(online(edgeNode), edgePump)

	node.kill()
	r.await(offline(wire.Unbound, "pi"), edgeNode)
	r.await(offline(wire.HubLost, edgeNode), edgePump)
}

func TestInteropHomie5OnARemote(t *testing.T) {
	r, far := newRigWithRemote(t)
	root := startDriver(far, "homie5.js")
	root.tell("child")
	r.await(online("bridge"), "lamp")
	root.kill()
	r.await(offline(wire.HubLost, "bridge"), "lamp")
	r.restart()
	r.awaitReplay()
	mqtttest.Equal(t, "child of a lost root", r.RetainedRecord("lamp").State(), offline(wire.HubLost, "bridge"))
	startDriver(far, "homie5.js")
	r.await(online("bridge"), "lamp")
	r.expectRecords("bridge, lamp")
}

func TestInteropPlugOnARemoteIsHealedAfterItsWill(t *testing.T) {
	r, far := newRigWithRemote(t)
	plug := startPlug(far, "plug1")
	r.await(online("pi"), "plug1")
	plug.tell("cut") // It reconnects without saying online again.
	r.await(offline(wire.Unbound, "pi"), "plug1")
	far.Tool().Tell("tele/plug1/STATE", "{}")
	r.await(online("pi"), "plug1")
}
