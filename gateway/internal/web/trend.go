package web

import (
	"slices"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
)

// TrendInterval is how often a [Trend] should be updated.
const TrendInterval = 10 * time.Second

// maxSamples is a day's worth. Past it the oldest sample is dropped.
const maxSamples = int(24 * time.Hour / TrendInterval)

// A Trend remembers, for this run only, how many devices were reporting over time.
type Trend struct {
	table *records.Table

	mu      sync.Mutex
	samples []report.Sample
}

// NewTrend returns a trend without samples.
func NewTrend(table *records.Table) *Trend { return &Trend{table: table} }

// Update takes a sample.
func (t *Trend) Update(now time.Time) {
	census, _ := t.table.Census()
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := t.samples[max(0, len(t.samples)-maxSamples+1):]
	t.samples = append(kept, report.Sample{Time: report.Time(now), Reporting: census.Reporting, Total: census.Total})
}

func (t *Trend) all() []report.Sample {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.samples)
}
