package notify

import (
	"cmp"
	"context"
	"time"

	"example.com/rollcall/internal/report"
)

// These are limits of PagerDuty's Events API v2.
const (
	routingKeyLength    = 32
	maxPagerDutySummary = 1024
	maxPagerDutyField   = 255
)

// A pagerDutySender keeps one alert for each incident.
type pagerDutySender struct{ *channel }

type pagerDutyEvent struct {
	RoutingKey string            `json:"routing_key"`
	Action     string            `json:"event_action"`
	DedupKey   string            `json:"dedup_key"`
	Payload    *pagerDutyPayload `json:"payload,omitempty"`
	Client     string            `json:"client,omitempty"`
	ClientURL  string            `json:"client_url,omitempty"`
}

type pagerDutyPayload struct {
	Summary   string              `json:"summary"`
	Source    string              `json:"source"`
	Severity  report.Severity     `json:"severity"`
	Timestamp time.Time           `json:"timestamp"`
	Component string              `json:"component,omitempty"`
	Class     report.IncidentKind `json:"class"`
	Details   pagerDutyDetails    `json:"custom_details"`
}

type pagerDutyDetails struct {
	Description string          `json:"description"`
	Incident    report.Incident `json:"incident"`
}

func (s pagerDutySender) send(ctx context.Context, m message) (string, error) {
	event := pagerDutyEvent{RoutingKey: s.secret, DedupKey: m.entry.Alert}
	switch n := m.entry.Notification; n.Type {
	case report.IncidentResolved:
		event.Action = "resolve"
	case report.IncidentAcknowledged:
		event.Action = "acknowledge"
	default:
		event.Action, event.Client, event.ClientURL = "trigger", "rollcall", m.link
		event.Payload = &pagerDutyPayload{
			Summary: clip(m.title+". "+oneLine(n.Data.Summary), maxPagerDutySummary),
			Source:  m.place.site, Severity: cmp.Or(n.Data.Severity, report.Warning), Timestamp: cmp.Or(n.Data.Since, n.Timestamp),
			Component: clip(oneLine(n.Data.Subject), maxPagerDutyField), Class: n.Data.Kind,
			Details: pagerDutyDetails{Description: m.body(), Incident: n.Data},
		}
	}
	r, err := s.post(ctx, s.url, nil, event)
	return r.text, retryIfSays(err, "routing key", "routing_key")
}
