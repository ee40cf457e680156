package uptime

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
)

// A Query asks for the uptime of some devices.
type Query struct {
	From, To time.Time // the first and last date
	Now      time.Time

	// Rows names the devices, with their totals in the period that is under way.
	Rows  []Row
	Today time.Time // its date
}

// Report answers q, and reorders its rows.
func (a Archive) Report(ctx context.Context, q Query, log *slog.Logger) (report.Uptime, error) {
	names, err := a.Files()
	if err != nil {
		return report.Uptime{}, err
	}
	rows := slices.DeleteFunc(q.Rows, func(r Row) bool { return !r.FirstSeen.Before(q.To.Add(Day)) })
	slices.SortFunc(rows, byDevice)
	result := report.Uptime{
		From: q.From.Format(time.DateOnly), To: q.To.Format(time.DateOnly),
		Days: []report.DayUptime{}, Devices: make([]report.DeviceUptime, len(rows)),
	}
	shares := make([]report.Totals, len(rows)) // of one day
	for date := q.From; !date.After(q.To) && !date.After(q.Now); date = date.Add(Day) {
		if err := ctx.Err(); err != nil {
			return report.Uptime{}, err
		}
		day := report.DayUptime{Date: date.Format(time.DateOnly)}
		clear(shares)
		for _, name := range names {
			if dateOfFile(name) != day.Date || len(rows) == 0 {
				continue
			}
			if err := a.read(name, adder(rows, shares)); err != nil {
				log.Warn("cannot read a day of uptime; it counts as unknown", "file", name, "error", err)
			}
		}
		for i, row := range rows {
			span := min(date.Add(Day).Unix(), q.Now.Unix()) - max(date.Unix(), row.FirstSeen.Unix())
			if span < 0 {
				continue // what the files say is of a device that was forgotten since
			}
			share := shares[i]
			if date.Equal(q.Today) {
				share.Up, share.Down = share.Up+seconds(row.Up), share.Down+seconds(row.Down)
			}
			// Three numbers were rounded to seconds, so one more or less means nothing.
			if rest := span - share.Up - share.Down; rest > 1 {
				share.Unknown = rest
			}
			add(&result.Devices[i].Totals, share)
			add(&day.Totals, share)
		}
		add(&result.Fleet, day.Totals)
		day.Percent = percent(day.Totals)
		result.Days = append(result.Days, day)
	}
	for i := range result.Devices {
		d := &result.Devices[i]
		d.Device, d.Percent = rows[i].Device, percent(d.Totals)
	}
	result.Fleet.Percent = percent(result.Fleet)
	return result, nil
}

// adder merges a file's rows into the shares of the sorted rows.
func adder(rows []Row, shares []report.Totals) func(id []byte, up, down int64) {
	i := 0
	return func(id []byte, up, down int64) {
		for i < len(rows) && rows[i].Device < string(id) {
			i++
		}
		if i < len(rows) && rows[i].Device == string(id) {
			add(&shares[i], report.Totals{Up: up, Down: down})
		}
	}
}

func add(sum *report.Totals, t report.Totals) {
	sum.Up, sum.Down, sum.Unknown = sum.Up+t.Up, sum.Down+t.Down, sum.Unknown+t.Unknown
}

// percent rounds down, so that 100 means no downtime at all.
func percent(t report.Totals) *float64 {
	if t.Up+t.Down == 0 {
		return nil
	}
	return new(math.Floor(1e5*float64(t.Up)/float64(t.Up+t.Down)) / 1e3)
}
