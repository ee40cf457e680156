package httpapi

import (
	"context"
	"testing"

	"example.com/rollcall/gateway/internal/incidents"
	"example.com/rollcall/internal/report"
)

// noIncidents is a gateway at which nothing has happened.
type noIncidents struct{}

func (noIncidents) List(context.Context, incidents.Query, incidents.Viewer) (report.Incidents, error) {
	return report.Incidents{Incidents: []report.Incident{}}, nil
}

func (noIncidents) Get(uint64, incidents.Viewer) (report.Incident, error) {
	return report.Incident{}, incidents.ErrUnknown
}

func (noIncidents) Acknowledge(uint64, string, incidents.Viewer) (report.Incident, error) {
	return report.Incident{}, incidents.ErrResolved
}

func TestBadQuestionsAboutIncidentsAreRefused(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, query := range []string{"state=closed", "from=yesterday", "from=2026-12-25&to=2026-12-01", "before=0", "before=x"} {
			r.expect(400, "GET "+incidentsPath+"?"+query)
		}
		r.expect(200, "GET "+incidentsPath+"?from=2026-12-25&to=2026-12-25T10:00:00Z")
		r.expect(404, "GET "+incidentsPath+"/x")
		r.expect(409, "POST "+incidentsPath+"/1/ack")
		r.expect(400, "GET "+maintenancePath+"?from=2020-01-01&to=2026-01-01")
	})
}
