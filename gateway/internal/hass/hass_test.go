package hass

import (
	"encoding/json"
	"regexp"
	"testing"

	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

func TestConfig(t *testing.T) {
	d := Discovery{On: true, Prefix: "homeassistant"}
	const (
		topic  = "homeassistant/binary_sensor/rollcall/hall_2Flamp/config"
		config = `{"name":null,"unique_id":"rollcall_hall_2Flamp","device_class":"connectivity",` +
			`"state_topic":"presence/hall%2Flamp","value_template":"{{ 'ON' if value_json.isReporting else 'OFF' }}",` +
			`"json_attributes_topic":"presence/hall%2Flamp",` +
			`"device":{"name":"hall/lamp","identifiers":["rollcall_hall_2Flamp"]},"origin":{"name":"rollcall"}}`
	)
	if got := d.Topic("hall/lamp"); got != topic {
		t.Errorf("got topic %s", got)
	}
	if got := d.Config("hall/lamp", wire.Listing{}); string(got) != config {
		t.Errorf("got config %s", got)
	}
}

func TestOnlyChosenDevicesAreDescribed(t *testing.T) {
	some := Discovery{On: true, Devices: selector.New("", "pump-*", "valve-?")}
	for id, want := range map[string]bool{"pump-a/b": true, "valve-1": true, "valve-10": false, "Pump-1": false} {
		if got := some.Config(id, wire.Listing{}) != nil; got != want {
			t.Errorf("%s: described is %v", id, got)
		}
	}
	if got := (Discovery{Devices: selector.New("", "*")}).Config("pump-1", wire.Listing{}); got != nil {
		t.Errorf("got %s with discovery off", got)
	}
}

func TestOthersTopicsNameNoDevice(t *testing.T) {
	for _, topic := range []string{
		"homeassistant/status",
		"homeassistant/binary_sensor/other/a/config",
		"homeassistant/binary_sensor/rollcall/config",
		"homeassistant/binary_sensor/rollcall//config",
		"homeassistant/binary_sensor/rollcall/a/state",
		"homeassistant/binary_sensor/rollcall/a/b/config",
		"homeassistant/binary_sensor/rollcall/a_b/config",
		"homeassistant/binary_sensor/rollcall/_61/config", // The letter "a" is never escaped.
		"homeassistant/binary_sensor/rollcall/_FF/config",
	} {
		if id, ok := Device(topic); ok {
			t.Errorf("%s names %q", topic, id)
		}
	}
}

func FuzzEachIDHasItsOwnTopic(f *testing.F) {
	for _, id := range []string{"pump-1", "a_b", "a/b", "a_2Fb", "a%2Fb", "a b+#", `"küche"`, "config"} {
		f.Add(id)
	}
	d := Discovery{On: true, Prefix: "site/ha"}
	allowed := regexp.MustCompile(`^site/ha/binary_sensor/rollcall/[\w-]+/config$`)
	f.Fuzz(func(t *testing.T, id string) {
		if wire.CheckID(id) != nil {
			return
		}
		topic := d.Topic(id)
		if got, ok := Device(topic); !ok || got != id || !allowed.MatchString(topic) {
			t.Errorf("%s names %q, %v", topic, got, ok)
		}
		var s sensor
		if err := json.Unmarshal(d.Config(id, wire.Listing{}), &s); err != nil || s.Device.Name != id {
			t.Errorf("got %+v, %v", s, err)
		}
	})
}
