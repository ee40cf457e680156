package e2e

import (
	"encoding/json"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

const (
	edgeNode  = "plant/edge"
	edgePump  = "plant/edge/pump"
	edgeValve = "plant/edge/valve"

	plugStatus = "tele/plug1/LWT"
)

func startEdgeNode(e endpoint) program {
	e.T.Helper()
	p := startDriver(e, "sparkplug.js", "edge-client")
	p.awaitOutput("connected", 1)
	return p
}

func TestInteropSparkplug(t *testing.T) {
	r := newRigWithPresets(t)
	deaths := r.Subscriber("spBv1.0/plant/NDEATH/#")
	node := startEdgeNode(r.endpoint)
	r.expectRecords("") // The node is not there until its birth.

	node.tell("birth pump valve")
	r.await(online(""), edgeNode)
	r.await(online(edgeNode), edgePump, edgeValve)
	node.tell("birth pump")
	r.await(offline(wire.Unbound, edgeNode), edgeValve)
	mqtttest.Equal(t, "records of the device that was born again", len(r.live.Unread(edgePump)), 0)

	// A host application is told of the end of a session that another has taken over.
	r.ConnectWith(mqtttest.Options{ID: "edge-client"}.WithWill("spBv1.0/plant/NDEATH/edge", "x"))
	mqtttest.Equal(t, "death", deaths.Next().Topic, "spBv1.0/plant/NDEATH/edge")
	r.await(offline(wire.HubLost, edgeNode), edgePump)
	r.await(online(edgeNode), edgePump) // The node has reconnected, and is born again.

	node.tell("death pump")
	r.await(offline(wire.Unbound, edgeNode), edgePump)
	node.tell("birth pump")
	r.await(online(edgeNode), edgePump)
	node.tell("stop")
	r.await(offline(wire.Unbound, ""), edgeNode)
	r.await(offline(wire.HubLost, edgeNode), edgePump)
	r.expectRecords("plant/edge, plant/edge/pump, plant/edge/valve")
}

func TestInteropSparkplugBehindABridge(t *testing.T) {
	eachBridge(t, func(r *interopRig, far bridgedBroker) {
		node := startEdgeNode(far.endpoint)
		node.tell("birth pump")
		r.await(online(bridgeID), edgeNode)
		r.await(online(edgeNode), edgePump)

		// Births are not retained, so only data shows that the node has outlasted the restart.
		r.restart()
		r.awaitCrossing(far)
		node.tell("data")
		node.tell("data pump")
		r.await(online(bridgeID), edgeNode)
		r.await(online(edgeNode), edgePump)

		node.kill()
		r.await(offline(wire.Unbound, bridgeID), edgeNode)
		r.await(offline(wire.HubLost, edgeNode), edgePump)
	})
}

func TestInteropHomie3(t *testing.T) {
	r := newRigWithPresets(t)
	device := startDriver(r.endpoint, "homie3.js")
	r.await(online(""), "boiler")
	r.awaitRetained("homie/boiler/$state", "ready")
	device.kill()
	r.await(offline(wire.ConnectionLost, ""), "boiler")
	r.awaitRetained("homie/boiler/$state", "lost")

	device = startDriver(r.endpoint, "homie3.js")
	r.awaitRetained("homie/boiler/$state", "ready")
	device.tell("stop") // The library does not retain its "disconnected".
	r.await(offline(wire.Unbound, ""), "boiler")
	r.awaitRetained("homie/boiler/$state", "lost")
	r.expectRecords("boiler")
}

// homieChildReturnsWithItsRoot runs the Homie 5 devices on the broker at e, which is the
// gateway or leads to it.
func homieChildReturnsWithItsRoot(r *interopRig, e endpoint) {
	const childState = "homie/5/lamp/$state"
	root := startDriver(e, "homie5.js")
	root.tell("child")
	r.await(online("bridge"), "lamp")
	r.awaitRetained(childState, "ready")
	root.kill()
	r.await(offline(wire.HubLost, "bridge"), "lamp")

	// This time the child says nothing: by the convention its own state still holds.
	root = startDriver(e, "homie5.js")
	r.await(online("bridge"), "lamp")
	r.awaitRetained(childState, "ready")
	e.awaitRetained(childState, "ready")

	root.tell("child")
	root.tell("state disconnected")
	r.await(offline(wire.Unbound, "bridge"), "lamp")
}

func TestInteropHomie5(t *testing.T) {
	r := newRigWithPresets(t)
	homieChildReturnsWithItsRoot(r, r.endpoint)
	r.expectRecords("bridge, lamp")
}

func TestInteropHomie5BehindABridge(t *testing.T) {
	eachBridge(t, func(r *interopRig, far bridgedBroker) {
		homieChildReturnsWithItsRoot(r, far.endpoint)
		r.expectRecords("bridge, lamp, shed")
	})
}

// startPlug runs MQTT.js as a Tasmota plug that has this name as its topic, and has said that it is online.
func startPlug(e endpoint, name string) program {
	e.T.Helper()
	p := startWithWill(e, "tele/"+name+"/LWT", "Offline")
	p.tell("say Online")
	return p
}

// startWithWill runs MQTT.js with a retained will, and always the same client id.
func startWithWill(e endpoint, topic, payload string) program {
	e.T.Helper()
	type will struct {
		Topic   string `json:"topic"`
		Payload string `json:"payload"`
		Retain  bool   `json:"retain"`
	}
	options, err := json.Marshal(struct {
		ClientID string `json:"clientId"`
		Will     will   `json:"will"`
	}{"DVES_0A1B2C", will{topic, payload, true}})
	noError(e.T, err)
	return startDriver(e, "mqtt.js", string(options))
}

func TestInteropPlugBehindABridgeOutlastsARestart(t *testing.T) {
	eachBridge(t, func(r *interopRig, far bridgedBroker) {
		said := far.Subscriber(plugStatus)
		plug := startPlug(far.endpoint, "plug1")
		r.await(online(bridgeID), "plug1")

		r.restart()
		r.await(online(bridgeID), "plug1")
		r.awaitCrossing(far)
		r.awaitRetained(plugStatus, "Online")
		said.SubscribeTo("end")
		mqtttest.Equal(r.T, "statuses on the plug's own broker", mqtttest.Payloads(far.queuedFor(said)), "Online")

		// The plug dies while the gateway is away.
		r.stop()
		plug.kill()
		far.awaitRetained(plugStatus, "Offline")
		r.start(r.T)
		r.await(offline(wire.Unbound, bridgeID), "plug1")
		r.awaitRetained(plugStatus, "Offline")

		// It returns while the gateway is away, whose retained "Offline" is then out of date.
		r.kill()
		startPlug(far.endpoint, "plug1")
		far.awaitRetained(plugStatus, "Online")
		r.start(r.T)
		r.await(online(bridgeID), "plug1")
		r.awaitCrossing(far)
		far.awaitRetained(plugStatus, "Online")
		r.awaitRetained(plugStatus, "Online")
	})
}

func TestInteropReconnectWithoutABirthMessage(t *testing.T) {
	r := newRigWithPresets(t)
	plug := startPlug(r.endpoint, "plug1")
	r.awaitRetained(plugStatus, "Online")
	statuses := r.Subscriber(plugStatus)
	mqtttest.Equal(t, "retained status", statuses.Next().Payload, "Online")
	plug.tell("cut")
	mqtttest.Equal(t, "will", statuses.Next().Payload, "Offline")
	r.awaitRetained(plugStatus, "Online")

	r.restart()
	r.await(online(""), "plug1")
	r.awaitRetained(plugStatus, "Online")
}

func TestInteropRenamedPlug(t *testing.T) {
	r := newRigWithPresets(t)
	// A plug restarts under its new name before the gateway has seen its old connection end.
	r.Firmware("DVES_0A1B2C", plugStatus, "Online", "Offline")
	startPlug(r.endpoint, "kettle")
	r.await(online(""), "kettle")
	r.await(offline(wire.Unbound, ""), "plug1")
	r.awaitRetained(plugStatus, "Offline")
	r.expectLogged("was=plug1 is=kettle")
}

func TestInteropWillsThatAreNoPlainWord(t *testing.T) {
	r := newRigWithPresets(t)
	for _, tt := range []struct{ id, topic, online, will string }{
		{"sensor", "sensor/status", "online\x00", "offline\x00"},
		{"01", "eu868/gateway/01/state/conn", `{"gatewayId":"01","state":"ONLINE"}`, `{"gatewayId":"01"}`},
	} {
		device := startWithWill(r.endpoint, tt.topic, tt.will)
		r.await(online(""), tt.id)
		device.tell("say " + tt.online)
		r.awaitRetained(tt.topic, tt.online)
		device.kill()
		r.await(offline(wire.ConnectionLost, ""), tt.id)
	}
	r.expectRecords("01, sensor")
	mqtttest.Equal(t, "payloads that were not understood", r.report().Broker.UnknownPayloads, 0)
}
