package records

import (
	"iter"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// A Period is a stretch of running time within one UTC day. A day has several if the
// wall clock is set to another date and back.
type Period struct {
	// Date is the start of the period's day, in UTC.
	Date time.Time
	// Start is when the period began, on the run clock.
	Start time.Duration
}

// DateOf returns the start of t's day, in UTC.
func DateOf(t time.Time) time.Time { return t.UTC().Truncate(24 * time.Hour) }

// A Tally is a device's share of a period.
type Tally struct {
	Device    string
	Labels    wire.Labels
	Up, Down  time.Duration
	FirstSeen time.Time
}

// A Sheet is a period that is over: the name of its file in the archive, and its
// tallies as they are encoded there, but in any order.
type Sheet struct{ Name, Rows string }

// Periods divides the run clock into the periods that the records count uptime
// in. It keeps the finished ones in the store until they are archived.
type Periods struct {
	store                *storage.Store
	records, state, days *storage.Table
	clock                *timers.Clock

	// mu is taken under the engine's lock, so it is never held for a scan.
	mu      sync.Mutex
	current Period
	// stopped is what the engine last said when it saved the clock.
	stopped bool
}

func newPeriods(store *storage.Store, clock *timers.Clock, current Period) *Periods {
	return &Periods{
		store: store, records: store.Table(recordsTable), state: store.Table(stateTable), days: store.Table(daysTable),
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

// Current returns the period that is under way.
func (p *Periods) Current() Period {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// Tallies returns every device's share of the current period up to now, by the
// committed records. It must not run beside [Periods.Next], but its result may be
// used at any time.
func (p *Periods) Tallies() iter.Seq[Tally] {
	entries := slices.Collect(p.records.From(""))
	start, now := p.Current().Start, p.clock.Now()
	return func(yield func(Tally) bool) {
		for _, e := range entries {
			r := decodeChecked(e.Value)
			if r.neverSeen() {
				continue
			}
			r.advance(now, start)
			if !yield(Tally{Device: deviceOf(e.Key), Labels: r.Listing.Labels, Up: r.up, Down: r.down, FirstSeen: time.Unix(r.firstSeen, 0)}) {
				return
			}
		}
	}
}

// Next ends the current period, keeps the sheet that encode makes of it, and starts
// a period for date. The engine works on meanwhile, so the moment that encode
// takes is counted in neither period.
func (p *Periods) Next(date time.Time, encode func(Period, iter.Seq[Tally]) Sheet) {
	// If commits are failing, the period ends with the records that were published.
	_ = p.store.Sync()
	sheet := encode(p.Current(), p.Tallies())

	p.mu.Lock()
	defer p.mu.Unlock()
	// The sheet goes first, so that no crash finds the tallies reset and it missing.
	p.days.Put(sheet.Name, sheet.Rows)
	// The period starts after every record so far, at the precision that they are stored with.
	start := max(p.clock.Now(), p.current.Start).Truncate(time.Millisecond) + time.Millisecond
	p.current = Period{Date: date, Start: start}
	p.saveClockLocked()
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
