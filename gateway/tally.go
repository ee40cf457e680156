package gateway

import (
	"time"

	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/wire"
)

// A tally is a device's uptime in the current period, up to its latest record.
// It is stored in the record, so a crash cannot part the two, and it counts on
// the run clock, so the gateway's own downtime is in neither total.
type tally struct {
	at        time.Duration // when the record was made
	up, down  time.Duration
	firstSeen int64 // Unix seconds
}

// tallyAt carries r's tally on to now, in a period that began at start.
func (r record) tallyAt(now, start time.Duration) tally {
	t := r.tally
	if t.at < start {
		t.at, t.up, t.down = start, 0, 0
	}
	passed := max(now-t.at, 0)
	switch t.at += passed; {
	case r.reporting:
		t.up += passed
	case !r.undecided():
		t.down += passed
	}
	return t
}

func uptimeRow(topic, stored string, now time.Duration, period uptime.Period) uptime.Row {
	id, _ := wire.PresenceID(topic)
	r, _ := decodeRecord(stored)
	t := r.tallyAt(now, period.Start)
	return uptime.Row{Device: id, Up: t.up, Down: t.down, FirstSeen: time.Unix(t.firstSeen, 0)}
}

func (f *fleet) currentPeriod() (period uptime.Period, now time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.period, f.nowLocked()
}

// turnPeriod starts a period for date. The last one's rows enter the store
// first, so that no crash finds its tallies gone and them not there.
func (f *fleet) turnPeriod(date time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.nowLocked()
	sheet := uptime.NewSheet(f.period, func(yield func(uptime.Row) bool) {
		for _, d := range f.devices {
			if d.stored != "" && !yield(uptimeRow(d.topic, d.stored, now, f.period)) {
				return
			}
		}
	})
	f.days.Put(sheet.Name, sheet.Rows)
	// After every record so far, at the precision that they are stored with.
	f.period = uptime.Period{Date: date, Start: max(now, f.period.Start).Truncate(time.Millisecond) + time.Millisecond}
	f.storeClockLocked()
}
