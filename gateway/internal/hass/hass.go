// Package hass describes devices to Home Assistant, as connectivity sensors in
// the form of its MQTT discovery.
package hass

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/wire"
)

// Discovery says which devices are described, and where.
type Discovery struct {
	On      bool
	Prefix  string   // Home Assistant's discovery prefix
	Devices []string // globs; none is all
}

const (
	infix  = "/binary_sensor/rollcall/"
	suffix = "/config"
)

// Topic returns where a device's description is retained.
func (d Discovery) Topic(id string) string { return d.Prefix + infix + objectID(id) + suffix }

// Device is the inverse of [Discovery.Topic], under any prefix.
func Device(topic string) (id string, ok bool) {
	i := strings.LastIndex(topic, infix)
	if i < 0 {
		return "", false
	}
	d, rest := Discovery{Prefix: topic[:i]}, topic[i+len(infix):]
	id, err := url.PathUnescape(strings.ReplaceAll(strings.TrimSuffix(rest, suffix), "_", "%"))
	return id, err == nil && wire.CheckID(id) == nil && d.Topic(id) == topic
}

// objectID keeps to the characters that Home Assistant allows there, without
// making two ids one.
func objectID(id string) string {
	var b []byte
	for _, c := range []byte(id) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' {
			b = append(b, c)
		} else {
			b = fmt.Appendf(b, "_%02X", c)
		}
	}
	return string(b)
}

type sensor struct {
	Name          *string `json:"name"` // null gives it the device's
	UniqueID      string  `json:"unique_id"`
	DeviceClass   string  `json:"device_class"`
	StateTopic    string  `json:"state_topic"`
	ValueTemplate string  `json:"value_template"`
	Attributes    string  `json:"json_attributes_topic"`
	Device        named   `json:"device"`
	Origin        named   `json:"origin"`
}

type named struct {
	Name        string   `json:"name"`
	Identifiers []string `json:"identifiers,omitempty"`
}

// Config returns a device's description, or nil if it is not to have one.
func (d Discovery) Config(id string) []byte {
	if !d.On || len(d.Devices) > 0 && !glob.MatchAny(d.Devices, id) {
		return nil
	}
	unique, state := "rollcall_"+objectID(id), wire.PresenceTopic(id)
	config, _ := json.Marshal(sensor{ // only strings
		UniqueID: unique, DeviceClass: "connectivity", StateTopic: state, Attributes: state,
		ValueTemplate: "{{ 'ON' if value_json.isReporting else 'OFF' }}",
		Device:        named{id, []string{unique}}, Origin: named{Name: "rollcall"},
	})
	return config
}
