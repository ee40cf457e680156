package sources

import (
	"encoding/json"

	"google.golang.org/protobuf/encoding/protowire"
)

// chirpStackGateway returns the source for the LoRaWAN gateways whose topics are under parent.
func chirpStackGateway(parent string) definition {
	return definition{Source: Source{
		Topic: parent + "/<id>/state/conn",
		Field: "state", Online: []string{"ONLINE"}, Offline: []string{"OFFLINE"}, Absent: "OFFLINE",
		Heard: []string{parent + "/<id>/event/+"},
	}, dialect: connState{}}
}

// connState is the [dialect] of ChirpStack's message ConnState, in protobuf or in JSON. Both
// name the gateway, and both leave the state out when it is offline.
type connState struct{}

// These are the numbers of ConnState's fields. Version 3 has the id as bytes, and 4 as text.
const (
	gatewayIDBytes protowire.Number = 1
	gatewayState   protowire.Number = 2
	gatewayIDText  protowire.Number = 3
)

func (connState) state(payload []byte) State {
	ids, state := readConnState(payload)
	switch {
	case len(ids) == 0 || state > 1:
		return None // The source's words cover JSON.
	case state == 1:
		return Online
	}
	return Offline
}

func (connState) spell(state State, like []byte) []byte {
	if payload, _ := readConnState(like); len(payload) > 0 {
		if state == Online {
			payload = protowire.AppendVarint(protowire.AppendTag(payload, gatewayState, protowire.VarintType), 1)
		}
		return payload
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(like, &object) != nil || object == nil {
		return nil
	}
	delete(object, "state")
	if state == Online {
		object["state"] = json.RawMessage(`"ONLINE"`)
	}
	payload, _ := json.Marshal(object) // What has been unmarshalled marshals.
	return payload
}

// readConnState returns the encoded fields that name the gateway, and its state. There are
// no such fields if the payload is not a ConnState in protobuf.
func readConnState(payload []byte) (ids []byte, state uint64) {
	unread := len(payload)
	for f := range protobufFields(payload) {
		unread -= len(f.encoded)
		switch {
		case f.number == gatewayState:
			state = f.varint
		case (f.number == gatewayIDBytes || f.number == gatewayIDText) && len(f.bytes) > 0:
			ids = append(ids, f.encoded...)
		}
	}
	if unread > 0 {
		return nil, 0
	}
	return ids, state
}
