package broker_test

import (
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

func TestBridgeState(t *testing.T) {
	r := start(t)
	const state = "$SYS/broker/connection/b/state"
	sub := r.connect(options{}, filter{Filter: "$SYS/#"})
	c := r.connect(options{ID: "b", Version: mqtttest.V311, Bridge: true, Will: &will{Topic: state, Payload: "0", Retain: true}})
	if r.peer("b").Client.Will != nil {
		t.Error("the bridge's admission depended on its will")
	}
	for _, name := range []string{"$SYS/broker/connection/b", state + "/x", "$SYS/broker/connection/b/c/state", "feed/echo", state} {
		c.Publish(message{Topic: name, Payload: "1", QoS: 1, Retain: true})
	}
	c.Close()
	equal(t, "states", []string{brief(sub.Next()), brief(sub.Next())}, []string{state + "=1 q0", state + "=0 q0"})
	equal(t, "refused", r.logged("refused a message"), 3)
	r.expect(r.connect(options{}, filter{Filter: "#"}, filter{Filter: "$SYS/#"}), state+"=0 q0 retain")
}
