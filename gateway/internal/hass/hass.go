// Package hass describes devices to Home Assistant, as connectivity sensors in
// the form of its MQTT discovery.
package hass

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

// Discovery says which devices are described, and where.
type Discovery struct {
	On bool

	// Prefix is Home Assistant's discovery prefix.
	Prefix string

	// Devices chooses those that are described. A retired device never is.
	Devices selector.Selector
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

// objectID escapes the bytes that Home Assistant does not allow in an object id.
// Different ids stay different.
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
	// Name stays null, which gives the sensor its device's name.
	Name          *string  `json:"name"`
	UniqueID      string   `json:"unique_id"`
	DeviceClass   string   `json:"device_class"`
	StateTopic    string   `json:"state_topic"`
	ValueTemplate string   `json:"value_template"`
	Attributes    string   `json:"json_attributes_topic"`
	Device        identity `json:"device"`
	Origin        identity `json:"origin"`
}

// An identity names the device that a sensor belongs to, or the program that describes it.
type identity struct {
	Name        string   `json:"name"`
	Identifiers []string `json:"identifiers,omitempty"`
}

// Config returns a device's description, or nil if it is not to have one.
func (d Discovery) Config(id string, listing wire.Listing) []byte {
	if !d.On || listing.Retired || !d.Devices.Matches(id, listing.Labels) {
		return nil
	}
	unique, state := "rollcall_"+objectID(id), wire.PresenceTopic(id)
	// Marshal cannot fail, since a sensor holds only strings.
	config, _ := json.Marshal(sensor{
		UniqueID: unique, DeviceClass: "connectivity", StateTopic: state, Attributes: state,
		ValueTemplate: "{{ 'ON' if value_json.isReporting else 'OFF' }}",
		Device:        identity{cmp.Or(listing.Name, id), []string{unique}}, Origin: identity{Name: "rollcall"},
	})
	return config
}
