package e2e

import (
	"encoding/json"
	"slices"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func withDiscovery(globs ...string) func(*gateway.Config) {
	return func(cfg *gateway.Config) { cfg.HomeAssistant.Discovery, cfg.HomeAssistant.Devices = true, globs }
}

func sensorTopic(prefix, objectID string) string {
	return prefix + "/binary_sensor/rollcall/" + objectID + "/config"
}

// expectSensors checks which discovery topics a new subscriber is given.
func (e endpoint) expectSensors(want ...string) {
	e.t.Helper()
	l := e.listen("+/binary_sensor/#")
	defer l.Disconnect()
	var got []string
	for _, m := range l.messages() {
		got = append(got, m.Topic)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		e.t.Errorf("got sensors %q, want %q", got, want)
	}
}

func TestDiscoveryLeadsToTheRecord(t *testing.T) {
	t.Parallel()
	const lamp = "hall/big lamp"
	s := start(t, withDiscovery("hall/*"))
	l, hub := s.listen("homeassistant/#"), s.connect("hub")
	hub.bind(lamp, "")
	m := l.Next()
	equal(t, "topic", m.Topic, sensorTopic("homeassistant", "hall_2Fbig_20lamp"))
	var sensor struct {
		Class string `json:"device_class"`
		State string `json:"state_topic"`
	}
	if err := json.Unmarshal([]byte(m.Payload), &sensor); err != nil {
		t.Fatal(err)
	}
	equal(t, "device class", sensor.Class, "connectivity")
	s.watch(mqtttest.Subscription{Filter: sensor.State, QoS: 1}).Expect(lamp, online("hub"))
	s.expectSensors(m.Topic)

	// A change of the record repeats nothing, so the next message is the removal.
	hub.unbind(lamp)
	s.live.Await(lamp, offline(wire.Unbound, "hub"))
	s.forget(lamp)
	gone := l.Next()
	equal(t, "topic of the removal", gone.Topic, m.Topic)
	equal(t, "payload of the removal", gone.Payload, "")
	s.expectSensors()

	hub.bind(lamp, "")
	equal(t, "description on its return", l.Next().Payload, m.Payload)
}

func TestDiscoveryFollowsTheSettingsAtAStart(t *testing.T) {
	t.Parallel()
	const ha, foreign = "homeassistant", "homeassistant/binary_sensor/other/pump-1/config"
	s := start(t)
	s.connect("pump-1").retain(foreign, "{}")
	s.connect("valve-1")
	for _, step := range []struct {
		settings gateway.HomeAssistantConfig
		want     []string
	}{
		{gateway.HomeAssistantConfig{Prefix: ha}, nil},
		{gateway.HomeAssistantConfig{Discovery: true, Prefix: ha}, []string{sensorTopic(ha, "pump-1"), sensorTopic(ha, "valve-1")}},
		{gateway.HomeAssistantConfig{Discovery: true, Prefix: ha, Devices: []string{"pump-*"}}, []string{sensorTopic(ha, "pump-1")}},
		{gateway.HomeAssistantConfig{Discovery: true, Prefix: "ha", Devices: []string{"*-1"}}, []string{sensorTopic("ha", "pump-1"), sensorTopic("ha", "valve-1")}},
		{gateway.HomeAssistantConfig{Prefix: "ha"}, nil},
	} {
		s.stop()
		s.cfg.HomeAssistant = step.settings
		s.start()
		s.expectSensors(append(step.want, foreign)...)
	}
}
