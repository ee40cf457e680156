package gateway

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// maxUnarchived caps the finished periods that wait in the store while the
// archive cannot be written. Past it the oldest is dropped.
const maxUnarchived = 7

// A ledger moves the devices' tallies to the archive when a day ends, and
// answers questions of both.
type ledger struct {
	fleet   *fleet
	archive uptime.Archive
	log     *slog.Logger
	mu      sync.Mutex // held to end a period, or to read the one under way
}

func newLedger(f *fleet, cfg Config, log *slog.Logger) *ledger {
	return &ledger{fleet: f, archive: cfg.archive(), log: log}
}

func (c Config) archive() uptime.Archive {
	return uptime.Archive{Dir: c.Storage.Path + ".uptime", MaxDays: c.Uptime.KeepDays, MaxBytes: c.Uptime.MaxBytes}
}

// update archives the periods that are over.
func (l *ledger) update(now time.Time) {
	l.mu.Lock()
	l.turnLocked(now)
	l.mu.Unlock()

	days := l.fleet.days
	waiting := slices.Collect(days.From(""))
	for i, e := range waiting {
		if err := l.archive.Write(uptime.Sheet{Name: e.Key, Rows: e.Value}); err != nil {
			l.log.Error("cannot archive a day's uptime", "waiting", len(waiting), "error", err)
			if len(waiting)-i <= maxUnarchived {
				return
			}
		}
		days.Delete(e.Key)
	}
}

// turnLocked ends the period if the date is no longer its own. While a board
// waits to learn the date, its time goes to the last one that it knew.
func (l *ledger) turnLocked(now time.Time) {
	period, _ := l.fleet.currentPeriod()
	if date := uptime.DateOf(now); !date.Equal(period.Date) && (uptime.IsSet(date) || !uptime.IsSet(period.Date)) {
		l.fleet.turnPeriod(date)
	}
}

func (l *ledger) report(ctx context.Context, from, to time.Time, match func(id string) bool) (report.Uptime, error) {
	q := uptime.Query{From: uptime.DateOf(from), To: uptime.DateOf(to), Now: time.Now()}
	l.mu.Lock()
	l.turnLocked(q.Now)
	period, clock := l.fleet.currentPeriod()
	records := slices.Collect(l.fleet.records.From(""))
	for e := range l.fleet.days.From("") {
		q.Unarchived = append(q.Unarchived, uptime.Sheet{Name: e.Key, Rows: e.Value})
	}
	l.mu.Unlock()

	q.Current = period
	for _, e := range records {
		if id, _ := wire.PresenceID(e.Key); match(id) {
			q.Rows = append(q.Rows, uptimeRow(e.Key, e.Value, clock, period))
		}
	}
	return l.archive.Report(ctx, q, l.log)
}
