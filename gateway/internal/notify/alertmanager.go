package notify

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/internal/report"
)

const (
	// refreshEvery is how often Alertmanager is told again of an open incident. It resolves
	// an alert that it has not heard of for its resolve_timeout, which is 5 minutes by default.
	refreshEvery = time.Minute

	alertsPerRequest = 200
	alertsPath       = "/api/v2/alerts"
)

// An alertmanagerSender keeps one alert firing for each open incident.
type alertmanagerSender struct{ *channel }

// An alert has no start, and no end while it fires. Alertmanager then sets both from its
// own clock, so a board whose clock is wrong cannot post an alert that is over at once.
type alert struct {
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations,omitempty"`
	EndsAt       time.Time         `json:"endsAt,omitzero"`
	GeneratorURL string            `json:"generatorURL,omitempty"`
}

func (s alertmanagerSender) send(ctx context.Context, m message) (string, error) {
	if m.entry == nil {
		return "", s.refresh(ctx, m)
	}
	end := time.Now()
	r, err := s.postAlerts(ctx, alertsOf(m, end))
	if err == nil && m.entry.resolves() && !r.date.IsZero() && end.Sub(r.date) > 2*time.Second {
		// Our clock is ahead, and the alert would fire until Alertmanager's has caught up.
		r, err = s.postAlerts(ctx, alertsOf(m, r.date))
	}
	return r.text, err
}

func (s alertmanagerSender) refresh(ctx context.Context, m message) error {
	for entries := range slices.Chunk(m.refresh, alertsPerRequest) {
		var alerts []alert
		for _, e := range entries {
			alerts = append(alerts, firingAlert(m.place.message(e)))
		}
		if _, err := s.postAlerts(ctx, alerts); err != nil {
			return err
		}
	}
	return nil
}

func (s alertmanagerSender) postAlerts(ctx context.Context, alerts []alert) (reply, error) {
	u := s.url
	if !strings.HasSuffix(u.Path, alertsPath) {
		u = u.JoinPath(alertsPath)
	}
	return s.post(ctx, u, s.bearer(), alerts)
}

// alertsOf returns the alerts for a notification. Alertmanager knows an alert by its labels,
// so if they have changed, as when the severity has risen, the former alert is ended.
func alertsOf(m message, end time.Time) []alert {
	current := firingAlert(m)
	if m.entry.resolves() {
		current.EndsAt = end
	}
	if m.entry.Before != nil {
		former := current
		former.Labels, former.EndsAt = alertLabels(*m.entry.Before, m.place.site), end
		if !maps.Equal(former.Labels, current.Labels) {
			return []alert{current, former}
		}
	}
	return []alert{current}
}

func firingAlert(m message) alert {
	return alert{
		Labels: alertLabels(m.entry.Notification.Data, m.place.site), GeneratorURL: m.link,
		Annotations: map[string]string{"summary": m.title, "description": m.body()},
	}
}

var notInLabelName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

func alertLabels(in report.Incident, site string) map[string]string {
	labels := map[string]string{
		"alertname": "RollcallIncident", "site": site, "incident": strconv.FormatUint(in.ID, 10),
		"kind": string(in.Kind), "subject": in.Subject, "severity": string(in.Severity),
	}
	// The prefix keeps a device's labels from replacing ours, and from starting with a digit.
	for key, value := range in.Labels.All() {
		labels["label_"+notInLabelName.ReplaceAllString(key, "_")] = value
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}
