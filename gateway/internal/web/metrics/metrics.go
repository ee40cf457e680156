// Package metrics shows the gateway to Prometheus.
//
// # Guarantees
//
//   - The gauges and counters of one scrape come from one [report.Status].
//   - No label holds a device id, so the number of series does not grow with the fleet.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/rollcall/internal/report"
)

const prefix = "rollcall_"

// Metrics holds what a [report.Status] cannot tell: how long things took.
type Metrics struct {
	evaluation, commit prometheus.Histogram
}

// New returns empty histograms.
func New() *Metrics {
	return &Metrics{
		evaluation: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    prefix + "evaluation_duration_seconds",
			Help:    "Time that one evaluation of a device's strategy took.",
			Buckets: []float64{.00001, .0001, .001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30},
		}),
		commit: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    prefix + "commit_duration_seconds",
			Help:    "Time that one commit to the database took.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10},
		}),
	}
}

// ObserveEvaluation counts an evaluation that took d.
func (m *Metrics) ObserveEvaluation(d time.Duration) { m.evaluation.Observe(d.Seconds()) }

// ObserveCommit counts a commit that took d.
func (m *Metrics) ObserveCommit(d time.Duration) { m.commit.Observe(d.Seconds()) }

// Handler answers scrapes, and calls status once for each.
func (m *Metrics) Handler(status func() report.Status) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		m.evaluation, m.commit, statusCollector(status),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	// A hardened service may not read all of /proc, which must not hide the rest.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}
