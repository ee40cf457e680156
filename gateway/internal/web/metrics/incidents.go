package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"example.com/rollcall/internal/report"
)

func (s scrape) incidents(c report.IncidentCounts) {
	byState := s.family("incidents", "Incidents that are not resolved.", prometheus.GaugeValue, "state")
	byState(string(report.Open), float64(c.Open))
	byState(string(report.Acknowledged), float64(c.Acknowledged))
	s.gauge("incidents_critical", "Critical incidents that are not resolved.", float64(c.Critical))
	s.gauge("incident_devices", "Devices in incidents that are not resolved.", float64(c.Devices))
}
