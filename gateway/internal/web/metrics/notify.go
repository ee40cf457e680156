package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"example.com/rollcall/internal/report"
)

func (s scrape) notify(st report.Status) {
	waiting := s.family("notify_waiting", "Notifications that wait to be sent.", prometheus.GaugeValue, "channel")
	behind := s.family("notify_behind_seconds", "How long the oldest notification has waited.", prometheus.GaugeValue, "channel")
	failing := s.family("notify_failing", "1 if the channel's last attempt failed.", prometheus.GaugeValue, "channel")
	sent := s.family("notify_sent_total", "Notifications that were sent.", prometheus.CounterValue, "channel")
	summarized := s.family("notify_summarized_total", "Notifications that a summary or a later one stood for.", prometheus.CounterValue, "channel")
	refused := s.family("notify_refused_total", "Notifications that the receiver would not take.", prometheus.CounterValue, "channel")
	dropped := s.family("notify_dropped_total", "Notifications dropped after a day, or because too many waited.", prometheus.CounterValue, "channel")
	failures := s.family("notify_failures_total", "Attempts that failed.", prometheus.CounterValue, "channel")
	for _, c := range st.Channels {
		waiting(c.Name, float64(c.Waiting))
		behind(c.Name, float64(c.BehindSeconds))
		failing(c.Name, bit(c.Error != ""))
		sent(c.Name, float64(c.Sent))
		summarized(c.Name, float64(c.Summarized))
		refused(c.Name, float64(c.Refused))
		dropped(c.Name, float64(c.Dropped))
		failures(c.Name, float64(c.Failures))
	}
	if st.Deadman != nil {
		s.gauge("deadman_failing", "1 if the last ping of the dead man's switch failed or was withheld.", bit(st.Deadman.Error != ""))
	}
}
