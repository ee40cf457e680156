package gateway

import (
	"context"
	"log/slog"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/uptime"
	"example.com/rollcall/internal/wire"
)

// A ledger moves the devices' tallies to the archive when a day ends, and
// answers questions of both.
type ledger struct {
	fleet   *fleet
	archive uptime.Archive
	log     *slog.Logger

	turn      chan struct{} // held to end a period or to answer; guards the rest
	ended     uptime.Period
	unwritten []uptime.Row // its rows, until the disk takes them
}

func newLedger(f *fleet, cfg Config, log *slog.Logger) *ledger {
	return &ledger{fleet: f, archive: cfg.archive(), log: log, turn: make(chan struct{}, 1)}
}

func (c Config) archive() uptime.Archive {
	return uptime.Archive{Dir: c.Storage.Path + ".uptime", MaxDays: c.Uptime.KeepDays, MaxBytes: c.Uptime.MaxBytes}
}

// update ends the period if the date is no longer its own.
func (l *ledger) update(now time.Time) {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	l.updateLocked(now)
}

func (l *ledger) updateLocked(now time.Time) {
	if period, _ := l.fleet.currentPeriod(); !period.Date.Equal(uptime.DateOf(now)) {
		l.ended, l.unwritten = period, l.fleet.turnPeriod(uptime.DateOf(now))
	}
	if err := l.archive.Write(l.ended, l.unwritten); err != nil {
		l.log.Warn("cannot store a day's uptime; retrying", "error", err)
		return
	}
	l.unwritten = nil
}

func (l *ledger) report(ctx context.Context, from, to time.Time, match func(id string) bool) (report.Uptime, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return report.Uptime{}, ctx.Err()
	}
	q := uptime.Query{From: uptime.DateOf(from), To: uptime.DateOf(to), Now: time.Now()}
	l.updateLocked(q.Now)
	period, clock := l.fleet.currentPeriod()
	q.Today = period.Date
	for e := range l.fleet.records.From("") {
		if id, _ := wire.PresenceID(e.Key); match(id) {
			q.Rows = append(q.Rows, uptimeRow(e.Key, e.Value, clock, period))
		}
	}
	return l.archive.Report(ctx, q, l.log)
}
