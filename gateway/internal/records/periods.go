package records

import (
	"iter"
	"sync"
	"time"

	"example.com/rollcall/internal/timers"
	"example.com/rollcall/storage"
)

// A Period is a stretch of running time within one UTC day, for which format 1 added up each
// device's uptime in its record.
type Period struct {
	// Date is the start of the period's day, in UTC.
	Date time.Time
	// Start is when the period began, on the run clock.
	Start time.Duration
}

// A Tally is a device's share of a period.
type Tally struct {
	Device   string
	Up, Down time.Duration
}

// A Sheet is a period that is over: the name of its file in the archive, and its
// tallies as they are encoded there, but in any order.
type Sheet struct{ Name, Rows string }

// Periods stores the run clock. It also finishes the last period of a database of format 1,
// and keeps the finished ones in the store until they are archived.
type Periods struct {
	records, state, days *storage.Table
	clock                *timers.Clock

	// mu is taken under the engine's lock.
	mu      sync.Mutex
	current Period
	// stopped is what the engine last said when it saved the clock.
	stopped bool
}

func newPeriods(store *storage.Store, clock *timers.Clock, current Period) *Periods {
	return &Periods{
		records: store.Table(recordsTable), state: store.Table(stateTable), days: store.Table(daysTable),
		clock: clock, current: current,
	}
}

func (p *Periods) saveClock(stopped bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = stopped
	p.saveClockLocked()
}

func (p *Periods) saveClockLocked() {
	p.state.Put(runKey, runState{clock: p.clock.Now(), stopped: p.stopped, period: p.current}.encode())
}

// Finish ends the period that a database of format 1 was left in, and keeps the sheet that
// encode makes of it. With any other database it does nothing. Call it before the engine is made.
func (p *Periods) Finish(encode func(Period, iter.Seq[Tally]) Sheet) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.Date.IsZero() {
		return
	}
	if sheet := encode(p.current, p.talliesLocked); sheet.Rows != "" {
		p.days.Put(sheet.Name, sheet.Rows)
	}
	p.current = Period{}
	p.saveClockLocked()
}

// talliesLocked yields every device's share of the current period.
func (p *Periods) talliesLocked(yield func(Tally) bool) {
	for e := range p.records.From("") {
		r := decodeChecked(e.Value)
		if r.At < p.current.Start {
			r.At, r.up, r.down = p.current.Start, 0, 0
		}
		switch passed := max(p.clock.Now()-r.At, 0); {
		case r.Reporting:
			r.up += passed
		case !r.Reason.StateUnknown():
			r.down += passed
		}
		if !r.neverSeen() && !yield(Tally{Device: deviceOf(e.Key), Up: r.up, Down: r.down}) {
			return
		}
	}
}

// Finished returns the sheets that have not been removed, oldest first.
func (p *Periods) Finished() (sheets []Sheet) {
	for e := range p.days.From("") {
		sheets = append(sheets, Sheet{Name: e.Key, Rows: e.Value})
	}
	return sheets
}

// Remove takes a sheet out of the store.
func (p *Periods) Remove(s Sheet) { p.days.Delete(s.Name) }
