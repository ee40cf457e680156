package httpapi

import (
	"cmp"
	"net/http"
	"time"

	"example.com/rollcall/internal/report"
)

const (
	maxSamples = 360
	minWindow  = 10 * time.Second
	maxWindow  = 24 * time.Hour
)

func (s *Server) trend(w http.ResponseWriter, r *request) error {
	window, err := time.ParseDuration(cmp.Or(r.query.Get("window"), "1h"))
	if err != nil || window < minWindow || window > maxWindow {
		return badParam("window", "must be a duration from 10s to 24h")
	}
	// The slot is taken here, since a route with slots of its own refuses HEAD.
	if err := s.trends.take(r.Context()); err != nil {
		return err
	}
	defer s.trends.release()
	samples, err := s.cfg.Ledger.Trend(r.Context(), r.choice(), window)
	if err != nil {
		return err
	}
	return reply(w, report.Trend{Samples: thin(orEmpty(samples), window)})
}

// thin keeps the lowest sample of each stretch of time, so that dips show. The
// stretches are fixed to the clock, or the chart would change shape as it moves.
func thin(samples []report.Sample, window time.Duration) []report.Sample {
	if len(samples) <= maxSamples {
		return samples
	}
	width := window/(maxSamples-1) + 1 // The window may begin and end inside a stretch.
	var lows []report.Sample
	for _, p := range samples {
		switch last := len(lows) - 1; {
		case last < 0 || !p.Time.Truncate(width).Equal(lows[last].Time.Truncate(width)):
			lows = append(lows, p)
		case p.Reporting <= lows[last].Reporting:
			lows[last] = p
		}
	}
	return lows
}
