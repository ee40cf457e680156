package uptime

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// maxUnarchived caps the finished periods that wait in the store while the
// archive cannot be written. Past it the oldest is dropped.
const maxUnarchived = 7

// A Ledger moves the devices' tallies from the records to the archive when a day
// ends, and reports on both. It is safe for concurrent use.
type Ledger struct {
	periods *records.Periods
	archive Archive
	log     *slog.Logger

	// mu is held to end a period, and to read the one under way.
	mu sync.Mutex
}

// NewLedger returns a ledger. Its owner must call [Ledger.Update] just after each midnight.
func NewLedger(periods *records.Periods, archive Archive, log *slog.Logger) *Ledger {
	return &Ledger{periods: periods, archive: archive, log: log}
}

// Update archives the periods that are over.
func (l *Ledger) Update(now time.Time) {
	l.mu.Lock()
	l.followDateLocked(now)
	l.mu.Unlock()

	waiting := l.periods.Finished()
	for i, sheet := range waiting {
		if err := l.archive.Write(sheet); err != nil {
			l.log.Error("cannot archive a day's uptime", "waiting", len(waiting), "error", err)
			if len(waiting)-i <= maxUnarchived {
				return
			}
		}
		l.periods.Remove(sheet)
	}
}

// followDateLocked ends the period if the date is no longer its own. While a board
// waits to learn the date, its time goes to the last date that it knew.
func (l *Ledger) followDateLocked(now time.Time) {
	date, current := records.DateOf(now), l.periods.Current().Date
	if !date.Equal(current) && (IsSet(date) || !IsSet(current)) {
		l.periods.Next(date, newSheet)
	}
}

// Report covers the days of from to to, in UTC, for the devices that match.
func (l *Ledger) Report(ctx context.Context, from, to time.Time, match func(id string, labels wire.Labels) bool) (report.Uptime, error) {
	q := Query{From: records.DateOf(from), To: records.DateOf(to), Now: time.Now()}
	l.mu.Lock()
	l.followDateLocked(q.Now)
	q.Current, q.Unarchived = l.periods.Current(), l.periods.Finished()
	tallies := l.periods.Tallies()
	l.mu.Unlock()

	for t := range tallies {
		if match(t.Device, t.Labels) {
			q.Rows = append(q.Rows, t)
		}
	}
	return l.archive.Report(ctx, q, l.log)
}
