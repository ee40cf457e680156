package uptime

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
)

// A Query asks for the uptime of some devices.
type Query struct {
	From, To time.Time // the first and last date
	Now      time.Time

	// Rows names the devices, with their totals in the Current period.
	Rows    []records.Tally
	Current records.Period

	// Unarchived are the periods that wait in the store. Some may have been archived since.
	Unarchived []records.Sheet
}

// An account adds up one device's days.
type account struct {
	records.Tally
	today, total report.Totals

	// counted is when the device's time begins to count. If the clock was wrong when the
	// device was first seen, that is not known until a day has totals for it.
	counted time.Time
}

// Report answers q, and reorders its rows.
func (a Archive) Report(ctx context.Context, q Query, log *slog.Logger) (report.Uptime, error) {
	names, err := a.Files()
	if err != nil {
		log.Warn("cannot read the days of uptime; they count as unknown", "error", err)
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == periodFile(q.Current) || slices.ContainsFunc(q.Unarchived, func(s records.Sheet) bool { return s.Name == name })
	})
	accounts := openAccounts(q)
	result := report.Uptime{From: q.From.Format(time.DateOnly), To: q.To.Format(time.DateOnly), Days: []report.DayUptime{}}
	for date := q.From; !date.After(q.To) && !date.After(q.Now); date = date.Add(Day) {
		if err := ctx.Err(); err != nil {
			return report.Uptime{}, err
		}
		day := report.DayUptime{Date: date.Format(time.DateOnly)}
		enter := func(name string, load func() (string, error)) {
			if dateOfFile(name) != day.Date || len(accounts) == 0 {
				return
			}
			rows, err := load()
			if err == nil {
				err = decodeRows(rows, adder(accounts))
			}
			if err != nil {
				log.Warn("cannot read a day of uptime; it counts as unknown", "file", name, "error", err)
			}
		}
		for _, name := range names {
			enter(name, func() (string, error) { return a.read(name) })
		}
		for _, s := range q.Unarchived {
			enter(s.Name, func() (string, error) { return sortedRows(s) })
		}
		for i := range accounts {
			add(&day.Totals, accounts[i].closeDay(date, q))
		}
		add(&result.Fleet, day.Totals)
		day.Percent = percent(day.Totals)
		result.Days = append(result.Days, day)
	}
	result.Devices = make([]report.DeviceUptime, len(accounts))
	for i, ac := range accounts {
		ac.total.Percent = percent(ac.total)
		result.Devices[i] = report.DeviceUptime{Device: ac.Device, Totals: ac.total}
	}
	result.Fleet.Percent = percent(result.Fleet)
	return result, nil
}

// openAccounts leaves out the devices first seen after the range, and sorts the rest.
func openAccounts(q Query) (accounts []account) {
	slices.SortFunc(q.Rows, byDevice)
	for _, row := range q.Rows {
		if !IsSet(row.FirstSeen) || row.FirstSeen.After(q.Now) {
			accounts = append(accounts, account{Tally: row})
		} else if row.FirstSeen.Before(q.To.Add(Day)) {
			accounts = append(accounts, account{Tally: row, counted: row.FirstSeen})
		}
	}
	return accounts
}

// closeDay returns the device's share of a date whose files have been added.
func (ac *account) closeDay(date time.Time, q Query) report.Totals {
	share, end := ac.today, min(date.Add(Day).Unix(), q.Now.Unix())
	ac.today = (report.Totals{})
	if date.Equal(q.Current.Date) {
		add(&share, report.Totals{Up: seconds(ac.Up), Down: seconds(ac.Down)})
	}
	if known := share.Up + share.Down; ac.counted.IsZero() && known > 0 {
		ac.counted = time.Unix(end-known, 0)
	}
	if ac.counted.IsZero() || end < ac.counted.Unix() {
		return report.Totals{} // the files speak of an earlier device of this id, which was forgotten
	}
	// Three numbers were rounded to seconds, so one more or less means nothing.
	if rest := end - max(date.Unix(), ac.counted.Unix()) - share.Up - share.Down; rest > 1 {
		share.Unknown = rest
	}
	add(&ac.total, share)
	return share
}

// adder merges sorted rows into sorted accounts.
func adder(accounts []account) visitor {
	i := 0
	return func(id []byte, up, down int64) {
		for i < len(accounts) && accounts[i].Device < string(id) {
			i++
		}
		if i < len(accounts) && accounts[i].Device == string(id) {
			add(&accounts[i].today, report.Totals{Up: up, Down: down})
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
