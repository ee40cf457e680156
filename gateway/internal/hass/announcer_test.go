package hass_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func sensorTopic(prefix, objectID string) string {
	return prefix + "/binary_sensor/rollcall/" + objectID + "/config"
}

// expectSensors checks which discovery topics a new subscriber is given.
func expectSensors(s *sitetest.Site, want ...string) {
	s.T.Helper()
	got := strings.Fields(mqtttest.Topics(s.Retained("+/binary_sensor/#")))
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.T.Errorf("got sensors %q, want %q", got, want)
	}
}

func TestDiscoveryLeadsToTheRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lamp = "hall/big lamp"
		s := sitetest.Start(t, func(s *sitetest.Site) {
			s.Config.HomeAssistant.Discovery, s.Config.HomeAssistant.Devices = true, []string{"hall/*"}
		})
		subscriber, hub := s.Subscriber("homeassistant/#"), s.Connect("hub")
		hub.Bind(lamp, "")
		m := subscriber.Next()
		mqtttest.Equal(t, "topic", m.Topic, sensorTopic("homeassistant", "hall_2Fbig_20lamp"))
		var sensor struct {
			Class string `json:"device_class"`
			State string `json:"state_topic"`
		}
		if err := json.Unmarshal([]byte(m.Payload), &sensor); err != nil {
			t.Fatal(err)
		}
		mqtttest.Equal(t, "device class", sensor.Class, "connectivity")
		s.Watch(mqtttest.Subscription{Filter: sensor.State, QoS: 1}).Expect(lamp, mqtttest.Online("hub"))
		expectSensors(s, m.Topic)

		// A change of the record repeats nothing, so the next message is the removal.
		hub.Unbind(lamp)
		s.Await(lamp, mqtttest.Offline(wire.Unbound, "hub"))
		s.Forget(lamp)
		gone := subscriber.Next()
		mqtttest.Equal(t, "topic of the removal", gone.Topic, m.Topic)
		mqtttest.Equal(t, "payload of the removal", gone.Payload, "")
		expectSensors(s)

		hub.Bind(lamp, "")
		mqtttest.Equal(t, "description on its return", subscriber.Next().Payload, m.Payload)
	})
}

func TestDiscoveryFollowsTheSettingsAtAStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ha, foreign = "homeassistant", "homeassistant/binary_sensor/other/pump-1/config"
		s := sitetest.Start(t)
		s.Connect("pump-1").Retain(foreign, "{}")
		s.Connect("valve-1")
		for _, step := range []struct {
			settings config.HomeAssistantConfig
			want     []string
		}{
			{config.HomeAssistantConfig{Prefix: ha}, nil},
			{config.HomeAssistantConfig{Discovery: true, Prefix: ha}, []string{sensorTopic(ha, "pump-1"), sensorTopic(ha, "valve-1")}},
			{config.HomeAssistantConfig{Discovery: true, Prefix: ha, Devices: []string{"pump-*"}}, []string{sensorTopic(ha, "pump-1")}},
			{config.HomeAssistantConfig{Discovery: true, Prefix: "ha", Devices: []string{"*-1"}}, []string{sensorTopic("ha", "pump-1"), sensorTopic("ha", "valve-1")}},
			{config.HomeAssistantConfig{Prefix: "ha"}, nil},
		} {
			s.Stop()
			s.Config.HomeAssistant = step.settings
			s.Start()
			expectSensors(s, append(step.want, foreign)...)
		}
	})
}
