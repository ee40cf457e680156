package report

import (
	"time"

	"example.com/rollcall/internal/wire"
)

// MaxIncidentDevices caps the ids that an [Incident] lists.
const MaxIncidentDevices = 20

// An IncidentKind says what sort of cause an incident has.
type IncidentKind string

// The kinds of incident.
const (
	KindDevice  IncidentKind = "device"  // One device is down. The subject is its id.
	KindHub     IncidentKind = "hub"     // A hub or a parent is down, with what went with it.
	KindMass    IncidentKind = "mass"    // Many unrelated devices were lost together. There is no subject.
	KindRemote  IncidentKind = "remote"  // Another broker cannot be reached. The subject is its name.
	KindSite    IncidentKind = "site"    // A site's uplink is not online. The subject is its name.
	KindGateway IncidentKind = "gateway" // The subject is "pool", "storage", "uplink" or "restart".
)

// An IncidentState is how far an incident has come.
type IncidentState string

// The states of an incident.
const (
	Open         IncidentState = "open"
	Acknowledged IncidentState = "acknowledged"
	Resolved     IncidentState = "resolved"
)

// A Severity says how urgent an incident is.
type Severity string

// The severities, from the least urgent to the most.
const (
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// An Incident is one cause that a person should hear of once.
type Incident struct {
	ID       uint64        `json:"id"`
	Kind     IncidentKind  `json:"kind"`
	Subject  string        `json:"subject"`
	State    IncidentState `json:"state"`
	Severity Severity      `json:"severity"`
	Opened   time.Time     `json:"opened"`

	// Down counts the incident's devices. Devices has the first of their ids.
	Down    int      `json:"down"`
	Devices []string `json:"devices"`

	// Summary is a sentence or two for a person. It uses the subject's name if it has one.
	Summary string `json:"summary"`

	// Name and Labels are the subject's, if that is on the roster.
	Name   string      `json:"name,omitempty"`
	Labels wire.Labels `json:"labels,omitempty"`

	// Since is when the cause began, and Cause is its likely explanation, in a sentence.
	Since time.Time `json:"since"`
	Cause string    `json:"cause,omitempty"`

	Acknowledged   time.Time `json:"acknowledged,omitzero"`
	AcknowledgedBy string    `json:"acknowledgedBy,omitempty"`
	Resolved       time.Time `json:"resolved,omitzero"`
}

// A NotificationType says what has happened to an incident.
type NotificationType string

// The types of notification.
const (
	IncidentOpened       NotificationType = "incident.opened"
	IncidentRepeated     NotificationType = "incident.repeated"
	IncidentAcknowledged NotificationType = "incident.acknowledged"
	IncidentResolved     NotificationType = "incident.resolved"
)

// A Notification is what a channel is told. It is the body of a webhook.
type Notification struct {
	Type      NotificationType `json:"type"`
	Timestamp time.Time        `json:"timestamp"`
	Data      Incident         `json:"data"`
}

// A Window is a stretch of planned work. It covers the devices that Match and Labels select.
type Window struct {
	// ID is zero for a window that comes from a [[maintenance]] entry of the config.
	ID     uint64      `json:"id,omitempty"`
	Match  []string    `json:"match"`
	Labels wire.Labels `json:"labels"`
	From   time.Time   `json:"from"`
	To     time.Time   `json:"to"`
	Note   string      `json:"note,omitempty"`
}
