package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

// awaitIncidents returns the incidents that a query finds, once there are n.
func awaitIncidents(c apiClient, query string, n int) (list []report.Incident) {
	c.t.Helper()
	mqtttest.Eventually(c.t, fmt.Sprint(n, " incidents for ", query), func() bool {
		list = fetch[report.Incidents](c, "incidents?"+query).Incidents
		return len(list) == n
	})
	return list
}

func TestIncidentIsToldOnceAcrossAKill(t *testing.T) {
	t.Parallel()
	hook := newInbox(t, func(body []byte, _ http.Header) (string, error) {
		var n report.Notification
		err := json.Unmarshal(body, &n)
		return fmt.Sprint(n.Type, " ", n.Data.ID, " ", n.Data.Kind), err
	})
	config := configWithWebhook(t, hook.url)
	connect := func(d daemon) *mqtttest.Client {
		hub := d.Connect("hub")
		for _, id := range names("pump", 20) {
			hub.Bind(id, "")
		}
		return hub
	}

	d := serve(t, config)
	api := newAPIClient(t, d.httpURL(), nil)
	connect(d).Reset()
	awaitIncidents(api, "state=open", 1)
	api.expect(200, "POST /api/v1/incidents/1/ack")
	api.sending(`{"match":["valve"],"to":"2999-01-01T00:00:00Z"}`).expect(201, "POST /api/v1/maintenance")
	d.kill()
	d.wait()

	d = serve(t, config)
	api = newAPIClient(t, d.httpURL(), nil)
	in := fetch[report.Incident](api, "incidents/1")
	mqtttest.Equal(t, "incident", fmt.Sprintf("%s %s %d", in.State, in.Subject, in.Down), "acknowledged hub 21")
	mqtttest.Equal(t, "counts", d.report().Incidents, report.IncidentCounts{Acknowledged: 1, Devices: 21})
	mqtttest.Equal(t, "window", fetch[report.Windows](api, "maintenance").Windows[0].ID, 1)
	connect(d)
	hook.await("incident.opened 1 hub", "incident.acknowledged 1 hub", "incident.resolved 1 hub")
	// A notification may come again under its id, but none may be made twice.
	mqtttest.Equal(t, "notifications", hook.count(), 3)
}

func TestCustomerSeesOnlyItsPartOfIncidentsAndWindows(t *testing.T) {
	t.Parallel()
	s := startWithCustomer(t)
	admin, customer := s.api().as("root"), s.api().as("viewer")
	admin.sending("id,name,customer\nown-1,,acme\nown-2,,acme\nother-1,Secret,beta\nother-hub,Secret,beta\n").expect(200, "POST /api/v1/roster")
	hub := s.Connect("other-hub")
	hub.Bind("own-1", "")
	hub.Bind("other-1", "")
	hub.Reset()
	s.Connect("other-2").Reset()
	mqtttest.Eventually(t, "the losses", func() bool {
		return admin.listed("state=reporting&match=o*") == "" && admin.listed("match=other-2") != ""
	})
	s.cfg.Alerts = []gateway.Alert{{Match: "o*", After: new(time.Duration(0))}}
	s.cfg.Maintenance = []gateway.Maintenance{{Match: "other-3", Cron: "@daily", For: time.Hour}}
	s.reload()
	awaitIncidents(admin, "match=o*", 2)
	for _, body := range []string{`"match":["o*1"],"note":"Secret"`, `"match":["other-*"]`, `"labels":{"customer":"acme"},"note":"Ours"`} {
		admin.sending(`{`+body+`,"from":"2998-01-01T00:00:00Z","to":"2999-01-01T00:00:00Z"}`).expect(201, "POST /api/v1/maintenance")
	}

	in := awaitIncidents(customer, "", 1)[0]
	mqtttest.Equal(t, "incident", fmt.Sprintf("%d %v %s", in.Down, in.Devices, in.Summary), "1 [own-1] 1 device was lost behind a hub.")
	mqtttest.Equal(t, "counts", fetch[report.Status](customer, "status").Incidents, report.IncidentCounts{Open: 1, Devices: 1})
	var windows []string
	for _, w := range fetch[report.Windows](customer, "maintenance").Windows {
		windows = append(windows, fmt.Sprintf("%v%v %s", w.Match, w.Labels, w.Note))
	}
	mqtttest.Equal(t, "windows", strings.Join(windows, "; "), "[own-1] ; []customer=acme Ours")
	for _, target := range []string{"incidents", "incidents?match=other-*", "maintenance", "maintenance?match=other-*"} {
		if text := customer.expect(200, "GET /api/v1/"+target); strings.Contains(text, "other") || strings.Contains(text, "Secret") || strings.Contains(text, "beta") {
			t.Errorf("%s tells of others: %s", target, text)
		}
	}
	theirs := awaitIncidents(admin, "match=other-2", 1)[0]
	customer.expect(404, fmt.Sprint("GET /api/v1/incidents/", theirs.ID))
	customer.expect(403, fmt.Sprintf("POST /api/v1/incidents/%d/ack", in.ID))
	admin.expect(200, fmt.Sprintf("POST /api/v1/incidents/%d/ack", in.ID))
	mqtttest.Equal(t, "acknowledged by", fetch[report.Incident](admin, fmt.Sprint("incidents/", in.ID)).AcknowledgedBy, "root")
}
