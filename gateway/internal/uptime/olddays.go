package uptime

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"example.com/rollcall/gateway/internal/outages"
)

// oldDays are the days of format 1 that one report may read.
type oldDays struct {
	// rows has a function for each file name, which returns the file's rows.
	rows map[string]func() (string, error)
	log  *slog.Logger
}

// listOldDays leaves out any day that a wrong clock dated after the outages began.
func (l *Ledger) listOldDays(view *outages.View) oldDays {
	old := oldDays{rows: map[string]func() (string, error){}, log: l.Log}
	// The sheets come first, so that one which is archived meanwhile is among the files.
	for _, sheet := range l.Sheets.Finished() {
		old.rows[sheet.Name] = func() (string, error) { return sortedRows(sheet) }
	}
	names, err := l.OldDays.Files()
	if err != nil {
		l.Log.Warn("cannot read the days of uptime; they count as unknown", "error", err)
	}
	for _, name := range names {
		old.rows[name] = func() (string, error) { return l.OldDays.read(name) }
	}
	first := view.Date(0).Format(time.DateOnly)
	maps.DeleteFunc(old.rows, func(name string, _ func() (string, error)) bool { return dateOfFile(name) > first })
	return old
}

// lastDate returns the zero time if there are no old days.
func (old oldDays) lastDate() time.Time {
	if len(old.rows) == 0 {
		return time.Time{}
	}
	date, _ := time.Parse(time.DateOnly, dateOfFile(slices.Max(slices.Collect(maps.Keys(old.rows)))))
	return date
}

// An oldRow is a device's seconds on one old day.
type oldRow struct{ up, down int64 }

// read sets rows[i] to the totals of devices[i] on a date.
func (old oldDays) read(date string, devices []outages.Device, rows []oldRow) {
	clear(rows)
	for name, load := range old.rows {
		if dateOfFile(name) != date || len(devices) == 0 {
			continue
		}
		encoded, err := load()
		if err == nil {
			err = decodeRows(encoded, adder(devices, rows))
		}
		if err != nil {
			old.log.Warn("cannot read a day of uptime; it counts as unknown", "file", name, "error", err)
		}
	}
}

// adder merges a file's sorted rows into those of sorted devices.
func adder(devices []outages.Device, rows []oldRow) visitor {
	i := 0
	return func(id []byte, up, down int64) {
		for i < len(devices) && devices[i].ID < string(id) {
			i++
		}
		if i < len(devices) && devices[i].ID == string(id) {
			rows[i] = oldRow{rows[i].up + up, rows[i].down + down}
		}
	}
}
