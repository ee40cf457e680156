package e2e

import (
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestToolsAreNotDevices(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, o := range []mqtttest.Options{
		{Version: mqtttest.V5},
		{Version: mqtttest.V311},
		{ID: "mosq-abc"},
		{ID: "mosqsub/123-host", Version: mqtttest.V31},
		{ID: "mqttjs_1a2b"},
		{ID: "mqtt-explorer-1a2b"},
	} {
		s.ConnectWith(o).Disconnect()
	}
	s.Connect("mosque")
	s.live.Expect("mosque", online(""))
	s.expectDevices(s.live, "mosque")
}

func TestIgnoreClientsReplacesTheDefaults(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Presence.IgnoreClients = []string{"dashboard-*"} })
	s.Connect("dashboard-1").Bind(pump, "")
	s.Connect("mosq-abc")
	s.expect(pump, online(""))
	s.expect("mosq-abc", online(""))
	s.expectDevices(s.live, pump, "mosq-abc")
}

func TestLostToolLeavesNoLease(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.Tool()
	tool.Bind(pump, "")
	s.expect(pump, online(""))
	tool.Reset()
	s.expect(pump, offline(wire.HubLost, ""))
}

func TestToolEndsExplicitBindingsButNotDirectOnes(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub, tool := s.Connect("hub"), s.Tool()
	hub.Bind("held", "")
	hub.Bind("leased", longLease)
	s.expect("hub", online(""))
	s.expect("held", online("hub"))
	s.expect("leased", online("hub"))

	for _, id := range []string{"hub", "held", "leased"} {
		tool.Unbind(id)
	}
	s.expect("held", offline(wire.Unbound, "hub"))
	s.expect("leased", offline(wire.Unbound, "hub"))
	s.expectNothing("hub")

	// The hub no longer holds them, so its end is not theirs.
	hub.Reset()
	s.expect("hub", offline(wire.ConnectionLost, ""))
	s.expectNothing("held", "leased")
}
