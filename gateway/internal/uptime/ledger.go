package uptime

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
)

// Sheets are the days of format 1 that wait in the store to be archived.
type Sheets interface {
	Finished() []records.Sheet
	Remove(records.Sheet)
}

// A Ledger answers questions about the past. It is safe for concurrent use.
type Ledger struct {
	Archive *outages.Archive

	// Windows returns the maintenance windows that overlap the time between two dates.
	Windows func(from, to time.Time) []report.Window

	// OldDays and Sheets hold the days from before the outages.
	OldDays Archive
	Sheets  Sheets

	Log *slog.Logger
}

// Update moves the days of format 1 from the store to their files. Those files share the limits of days
// and bytes with the outages, so it also removes the oldest ones.
// Its owner calls it now and then, from one goroutine.
func (l *Ledger) Update(time.Time) {
	for _, sheet := range l.Sheets.Finished() {
		if err := l.OldDays.Write(sheet); err != nil {
			l.Log.Error("cannot archive a day's uptime", "error", err)
			return
		}
		l.Sheets.Remove(sheet)
	}
	days, bytes := l.Archive.Used()
	left := Archive{Dir: l.OldDays.Dir, MaxDays: l.OldDays.MaxDays - days, MaxBytes: l.OldDays.MaxBytes - bytes}
	if err := left.prune(); err != nil {
		l.Log.Warn("cannot remove old days of uptime", "error", err)
	}
}

// Zone returns the site's time zone.
func (l *Ledger) Zone() *time.Location { return l.Archive.Zone() }

// Outages yields the pages of the outages of some devices, from the listing's After to the last page
// or the first error. They all show the same moment. It sets the listing's Windows itself.
func (l *Ledger) Outages(ctx context.Context, devices outages.Choice, first outages.Listing) iter.Seq2[report.Outages, error] {
	return func(yield func(report.Outages, error) bool) {
		view, q := l.Archive.View(devices), first
		if !q.From.IsZero() || !q.To.IsZero() {
			q.Windows = l.windows(view, q.From, q.To)
		}
		for {
			page, err := view.List(ctx, q)
			if !yield(page, err) || err != nil || page.Next == "" {
				return
			}
			q.After = page.Next
		}
	}
}

// windows returns the maintenance windows between two dates. It first narrows the dates to the time
// that the archive covers, since a recurring window would fill an open range without end.
func (l *Ledger) windows(view *outages.View, from, to time.Time) []report.Window {
	if first := view.Date(0); from.Before(first) {
		from = first
	}
	if last := view.Date(view.Now).Add(time.Second); to.IsZero() || to.After(last) {
		to = last
	}
	if !from.Before(to) {
		return nil
	}
	return l.Windows(from, to)
}

// Trend counts some devices every ten seconds over the latest stretch of time.
func (l *Ledger) Trend(ctx context.Context, devices outages.Choice, window time.Duration) ([]report.Sample, error) {
	return l.Archive.View(devices).Trend(ctx, window)
}

// Uptime makes a report. Its memory grows with the devices and the days asked for, but not
// with the outages.
func (l *Ledger) Uptime(ctx context.Context, q Query) (report.Uptime, error) {
	view := l.Archive.View(q.Devices)
	old := l.listOldDays(view)
	r := newReckoning(view, q, old.lastDate())
	if len(r.days) > 0 {
		plan := view.Plan(l.windows(view, time.Unix(r.days[0].begin, 0), time.Unix(r.days[len(r.days)-1].end, 0)))
		if err := r.addOutages(ctx, plan); err != nil {
			return report.Uptime{}, err
		}
	}
	if err := r.addTime(ctx, old); err != nil {
		return report.Uptime{}, err
	}
	return r.report(), nil
}
