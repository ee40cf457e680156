package sources

import (
	"cmp"
	"encoding/json"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"example.com/rollcall/internal/wire"
)

// This file reads the payloads in which hubs say more than whether a device is online.

// Listed reads a message whose signal is [ListsDevices] or [ListsGroups]. It returns the
// ids with their attributes, or nil if the payload is no such list.
func (s *Set) Listed(topic string, payload []byte) map[string]wire.Attributes {
	var entries []struct {
		Name       string `json:"friendly_name"`
		Address    string `json:"ieee_address"`
		Type       string `json:"type"`
		Disabled   bool   `json:"disabled"`
		ModelID    string `json:"model_id"`
		Definition struct {
			Model string `json:"model"`
		} `json:"definition"`
	}
	_, r := s.read(topic, payload)
	if r == nil || json.Unmarshal(payload, &entries) != nil || entries == nil {
		return nil
	}
	listed := make(map[string]wire.Attributes, len(entries))
	for _, e := range entries {
		if e.Type == "Coordinator" || e.Disabled {
			continue
		}
		// A device that Zigbee2MQTT does not support has no definition, but names its own model.
		attributes, _ := json.Marshal(struct { // Strings always marshal.
			Address string `json:"ieee_address,omitempty"`
			Model   string `json:"model,omitempty"`
		}{e.Address, cmp.Or(e.Definition.Model, e.ModelID)})
		if len(attributes) == len("{}") || len(attributes) > wire.MaxAttributes {
			attributes = nil
		}
		listed[r.IDPrefix+e.Name] = wire.Attributes(attributes)
	}
	return listed
}

// Root reads a message whose signal is [Describes]. It returns the device's hub, which
// is empty if it has none, or false if the payload is no description.
func (s *Set) Root(topic string, payload []byte) (hub string, ok bool) {
	var description struct {
		Root string `json:"root"`
	}
	sig, r := s.read(topic, payload)
	if r == nil || json.Unmarshal(payload, &description) != nil {
		return "", false
	}
	hub = r.IDPrefix + description.Root
	if description.Root == "" || hub == sig.ID || wire.CheckID(hub) != nil {
		return "", true
	}
	return hub, true
}

// SparesChildren reports whether a status message leaves the status topics of a hub's devices
// as they are, though the hub goes. In Homie 5 only a lost root makes its children lost.
func SparesChildren(sig Signal, payload []byte) bool {
	return sig.Kind == Homie && sig.State != Online && string(trim(payload)) != "lost"
}

// SessionNumber returns the metric bdSeq of a Sparkplug birth or death, which pairs the two.
func SessionNumber(payload []byte) (number uint64, ok bool) {
	// These are field numbers in Sparkplug B's schema.
	const metrics, name, intValue, longValue = 2, 1, 10, 11
	for metric := range protobufFields(payload) {
		if metric.number != metrics {
			continue
		}
		var isBdSeq bool
		var value uint64
		for f := range protobufFields(metric.bytes) {
			switch f.number {
			case name:
				isBdSeq = string(f.bytes) == "bdSeq"
			case intValue, longValue:
				value = f.varint
			}
		}
		if isBdSeq {
			return value, true
		}
	}
	return 0, false
}

// A protobufField has bytes or a varint, as its wire type says.
type protobufField struct {
	number protowire.Number
	bytes  []byte
	varint uint64
	// encoded is the whole field, with its tag.
	encoded []byte
}

// protobufFields yields the fields of a message, up to the first that is malformed.
func protobufFields(message []byte) iter.Seq[protobufField] {
	return func(yield func(protobufField) bool) {
		for len(message) > 0 {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			_, _, tagSize := protowire.ConsumeTag(message)
			f, value := protobufField{number: number, encoded: message[:size]}, message[tagSize:size]
			switch kind {
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(value)
			case protowire.VarintType:
				f.varint, _ = protowire.ConsumeVarint(value)
			}
			if !yield(f) {
				return
			}
			message = message[size:]
		}
	}
}
