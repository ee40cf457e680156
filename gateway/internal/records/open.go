package records

import (
	"fmt"
	"iter"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/storage"
)

// Records are the parts through which a store's records are written and read.
type Records struct {
	// Clock is the run clock. It stands where the last run left it until it is started.
	Clock *timers.Clock

	Writer  *Writer
	Table   *Table
	Journal *Journal
	Periods *Periods
}

// Open checks what the last run left in a store, which must have [Tables]. It
// returns that as a snapshot, which the engine must be made from before anything
// else is written.
func Open(store *storage.Store) (Records, presence.Snapshot, error) {
	table, holdTable := store.Table(recordsTable), store.Table(holdsTable)
	last, err := loadRunState(store)
	if err != nil {
		return Records{}, presence.Snapshot{}, err
	}
	holds, err := loadHolds(holdTable)
	if err != nil {
		return Records{}, presence.Snapshot{}, err
	}

	clock := timers.NewClock(last.clock)
	periods := newPeriods(store, clock, last.period)
	periods.saveClock(false)
	return Records{
		Clock:   clock,
		Writer:  &Writer{records: table, holds: holdTable, clock: clock, periods: periods},
		Table:   newTable(store),
		Journal: &Journal{storeID: store.ID(), entries: table, clock: clock},
		Periods: periods,
	}, presence.Snapshot{Stopped: last.stopped, Devices: savedDevices(table, holds)}, nil
}

// loadRunState also checks that every record decodes.
func loadRunState(store *storage.Store) (last runState, err error) {
	if e := store.Table(stateTable).Get(runKey); e != nil {
		last, err = decodeRunState(e.Value)
		if err != nil {
			return runState{}, fmt.Errorf("load the run clock: %w", err)
		}
	}
	// The period and the records may be later than the clock that was last stored.
	last.clock = max(last.clock, last.period.Start)
	for e := range store.Table(recordsTable).From("") {
		r, err := decodeRecord(e.Value)
		if err != nil {
			return runState{}, fmt.Errorf("load %q: %w", e.Key, err)
		}
		last.clock = max(last.clock, r.At)
	}
	return last, nil
}

func loadHolds(table *storage.Table) (map[string]hold, error) {
	holds := map[string]hold{}
	for e := range table.From("") {
		h, err := decodeHold(e.Value)
		if err != nil {
			return nil, fmt.Errorf("load the lease of %q: %w", e.Key, err)
		}
		holds[e.Key] = h
		if h.TTL == 0 {
			table.Delete(e.Key) // A grace is kept only from a stop to the next start.
		}
	}
	return holds, nil
}

// savedDevices returns a sequence that can be used once: it empties holds.
func savedDevices(table *storage.Table, holds map[string]hold) iter.Seq[presence.SavedDevice] {
	return func(yield func(presence.SavedDevice) bool) {
		for e := range table.From("") {
			h, held := holds[e.Key]
			delete(holds, e.Key)
			saved := presence.SavedDevice{
				ID: deviceOf(e.Key), Slot: (*slot)(e),
				Lease: h.Lease, InGrace: held && h.TTL == 0, GraceLoss: h.loss,
			}
			if !yield(saved) {
				return
			}
		}
		// A run can end between a lease and its device's first record.
		for key, h := range holds {
			if h.TTL > 0 && !yield(presence.SavedDevice{ID: deviceOf(key), Slot: &slot{Key: key}, Lease: h.Lease}) {
				return
			}
		}
	}
}
