package embedded

import (
	"slices"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/internal/glob"
)

// A toolReason says why a client gets no record, in the words of the status.
type toolReason string

const (
	notATool        toolReason = ""
	hasStaffRole    toolReason = "role"
	isHomeAssistant toolReason = "home_assistant"
	isUplink        toolReason = "uplink"
	hasAssignedID   toolReason = "assigned_id"
	isIgnored       toolReason = "ignore_clients"
)

// whyTool decides whether a client that has logged in is a tool. Its will may be nil.
func whyTool(id *identity, policy *access.Policy, will *broker.Message) toolReason {
	var willTopic string
	if will != nil {
		willTopic = will.Topic
	}
	// Home Assistant makes up a new client id at each start, so only its will gives it away.
	// A client whose id is its user name still gets a record.
	isAssistant := slices.Contains([]string{"homeassistant/status", "hass/status"}, willTopic)
	switch {
	case id.isStaff():
		return hasStaffRole
	case id.grant.Load().IsUplink(willTopic):
		return isUplink // With a record of its own, a dead site would be two incidents.
	case isAssistant && id.clientID != id.user:
		return isHomeAssistant
	case id.serverAssignedID:
		return hasAssignedID
	case id.user == "" && glob.MatchAny(policy.IgnoreClients, id.clientID):
		return isIgnored
	}
	return notATool
}
