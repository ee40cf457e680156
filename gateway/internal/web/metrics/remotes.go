package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"example.com/rollcall/internal/report"
)

func (s scrape) remotes(st report.Status) {
	connected := s.family("remote_connected", "1 while the remote is connected.", prometheus.GaugeValue, "remote")
	caughtUp := s.family("remote_caught_up", "1 once the connection has read the remote's retained messages.", prometheus.GaugeValue, "remote")
	incomplete := s.family("remote_incomplete_filters", "Topic filters that the remote refuses, or whose replay it cuts short.", prometheus.GaugeValue, "remote")
	devices := s.family("remote_devices", "Devices that are read from the remote.", prometheus.GaugeValue, "remote")
	reporting := s.family("remote_devices_reporting", "Those of them that are reporting.", prometheus.GaugeValue, "remote")
	received := s.family("remote_received_total", "Messages that came from the remote.", prometheus.CounterValue, "remote")
	rejected := s.family("remote_rejected_total", "Those of them that were malformed, or that met a limit.", prometheus.CounterValue, "remote")
	published := s.family("remote_published_total", "Records that the remote has taken.", prometheus.CounterValue, "remote")
	for _, r := range st.Remotes {
		connected(r.Name, bit(r.Connected))
		caughtUp(r.Name, bit(r.CaughtUp))
		incomplete(r.Name, float64(len(r.Refused)+len(r.CutShort)))
		devices(r.Name, float64(r.Devices))
		reporting(r.Name, float64(r.Reporting))
		received(r.Name, float64(r.Received))
		rejected(r.Name, float64(r.Rejected))
		published(r.Name, float64(r.Published))
	}
	if len(st.Remotes) > 0 || st.Sites != nil {
		s.counter("id_conflicts_total", "Messages for an id that another broker or site has.", st.ConflictCount)
	}
	if st.Sites != nil {
		sites := s.family("sites", "Sites, by state.", prometheus.GaugeValue, "state")
		sites(report.SiteOnline, float64(st.Sites.Online))
		sites(report.SiteOffline, float64(st.Sites.Offline))
		sites(report.SiteUnknown, float64(st.Sites.Unknown))
	}
}
