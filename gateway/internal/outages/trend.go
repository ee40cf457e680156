package outages

import (
	"context"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
)

// sampleGap is the time between two samples of a trend.
const sampleGap = 10 * time.Second

// Trend counts the view's devices every ten seconds over the latest stretch of time, oldest first.
// It has no sample for a moment at which the gateway was not running.
func (v *View) Trend(ctx context.Context, window time.Duration) ([]report.Sample, error) {
	samples, now := []report.Sample{}, v.Date(v.Now)
	var instants []Instant
	for date := now.Add(-window).Truncate(sampleGap).Add(sampleGap); !date.After(now); date = date.Add(sampleGap) {
		if s := v.Second(date.Unix()); v.Second(date.Unix()+1) > s && s.instant() < v.Now {
			samples, instants = append(samples, report.Sample{Time: date}), append(instants, s.instant())
		}
	}
	if len(samples) == 0 {
		return samples, nil
	}

	// Each entry of changes says how its sample differs from the one before.
	changes := make([]struct{ reporting, total int }, len(samples)+1)
	add := func(at Instant, reporting, total int) {
		i, _ := slices.BinarySearch(instants, at)
		changes[i].reporting, changes[i].total = changes[i].reporting+reporting, changes[i].total+total
	}
	for i := range v.Devices {
		add(v.Devices[i].Born, 1, 1)
	}
	err := v.Read(ctx, Range{instants[0].Second(), v.Now.Second() + 1}, func(_ int, pieces []Piece) {
		for _, p := range pieces {
			switch {
			case p.retired:
				add(p.From, -1, -1)
				add(p.To, 1, 1)
			case 2*(p.Down+p.Unknown) >= p.Range().Len(): // A folded piece counts as what it mostly was.
				add(p.From, -1, 0)
				add(p.To, 1, 0)
			}
		}
	})
	reporting, total := 0, v.neverSeen
	for i := range samples {
		reporting, total = reporting+changes[i].reporting, total+changes[i].total
		samples[i].Reporting, samples[i].Total = reporting, total
	}
	return samples, err
}
