package records

import (
	"context"
	"iter"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// A Table reads the committed records. It is safe for concurrent use.
type Table struct {
	store   *storage.Store
	entries *storage.Table
	holds   *storage.Table
	census  *census
}

func newTable(store *storage.Store) *Table {
	t := &Table{store: store, entries: store.Table(recordsTable), holds: store.Table(holdsTable), census: newCensus()}
	t.entries.Aggregate(t.census.add)
	return t
}

// Entries returns the table itself, for the broker, which serves it by topic. [Decode]
// reads its values.
func (t *Table) Entries() *storage.Table { return t.entries }

// CommitOrWithhold returns once the records saved so far can be read. If they cannot be
// committed, all records are withheld until they can. Call it once the engine has
// been made, before any reader exists: until then the table claims connections of
// the last run.
func (t *Table) CommitOrWithhold() {
	if t.store.Sync() != nil {
		t.entries.Withhold()
	}
}

// Withheld reports whether the records are out of date and must not be shown,
// since the gateway has not been able to commit since its start.
func (t *Table) Withheld() bool { return t.entries.Withheld() }

// Head returns the seq of the latest change that can be read.
func (t *Table) Head() uint64 { return t.entries.Head() }

// Horizon returns the seq after which every deletion is still kept: the least
// position from which a cursor is not lost.
func (t *Table) Horizon() uint64 { return t.entries.Horizon() }

// CountAfter returns how many devices have changed since a seq.
func (t *Table) CountAfter(seq uint64) int { return t.entries.CountAfter(seq) }

// Len returns the number of records.
func (t *Table) Len() int {
	n, _ := t.entries.Size()
	return n
}

func decodeEntry(e *storage.Entry) wire.Record { return Decode(e.Seq, e.Key, e.Value) }

// Get returns a device's record.
func (t *Table) Get(id string) (wire.Record, bool) {
	e := t.entries.Get(wire.PresenceTopic(id))
	if e == nil {
		return wire.Record{}, false
	}
	return decodeEntry(e), true
}

// Labels returns a device's labels. An unknown device has none.
func (t *Table) Labels(id string) wire.Labels {
	r, _ := t.Get(id)
	return r.Labels
}

// LastHeard returns when a device was last heard as far as the disk knows, or the zero time.
// That is the answer for a device that has not been heard since the gateway started.
func (t *Table) LastHeard(id string) time.Time {
	key, heard := wire.PresenceTopic(id), int64(0)
	if e := t.entries.Get(key); e != nil {
		heard = decodeChecked(e.Value).heard
	}
	if e := t.holds.Get(key); e != nil {
		h, _ := decodeHold(e.Value) // Open has checked it.
		heard = max(heard, h.heard)
	}
	if heard == 0 {
		return time.Time{}
	}
	return time.UnixMilli(heard)
}

// After yields the records in a fixed order, from the one after a device on. After
// "" it yields them all.
func (t *Table) After(id string) iter.Seq[wire.Record] {
	return func(yield func(wire.Record) bool) {
		for e := range t.entries.From(wire.PresenceTopic(id) + "\x00") {
			if !yield(decodeEntry(e)) {
				return
			}
		}
	}
}

// GoneSince yields the devices that are neither bound, reporting, on the roster nor blocked,
// and whose record was made no later than a time on the run clock.
func (t *Table) GoneSince(at time.Duration) iter.Seq[string] {
	return func(yield func(string) bool) {
		for e := range t.entries.From("") {
			r := decodeChecked(e.Value)
			if !r.Bound && !r.Reporting && r.Listing == (wire.Listing{}) && r.At <= at && !yield(deviceOf(e.Key)) {
				return
			}
		}
	}
}

// History returns a device's latest records, newest first. It may return some
// along with an error.
func (t *Table) History(ctx context.Context, id string, limit int) (history []wire.Record, err error) {
	entries, err := t.entries.History(ctx, wire.PresenceTopic(id), limit)
	for _, e := range entries {
		history = append(history, decodeEntry(e))
	}
	return history, err
}

// Census counts the records, without a scan. It leaves Max to the caller. It also returns the
// hubs that are still away and whose devices read hub_lost, those with the most first.
func (t *Table) Census() (report.Census, []report.Outage) { return t.report(t.census) }

// ReportingBehind counts the reporting devices that have a device as their hub or their parent.
func (t *Table) ReportingBehind(id string) int { return t.census.reportingBehind(id) }

// CensusByOrigin counts the devices of each remote and each site, without a scan.
func (t *Table) CensusByOrigin() map[wire.Origin]report.DeviceCounts { return t.census.origins() }

// CensusOf is [Table.Census] for some of the devices. It goes through them all.
func (t *Table) CensusOf(match func(id string, labels wire.Labels) bool) (report.Census, []report.Outage) {
	return t.report(t.count(match))
}

// CensusByOriginOf is [Table.CensusByOrigin] for some of the devices. It goes through them all.
func (t *Table) CensusByOriginOf(match func(id string, labels wire.Labels) bool) map[wire.Origin]report.DeviceCounts {
	return t.count(match).origins()
}

func (t *Table) count(match func(id string, labels wire.Labels) bool) *census {
	c := newCensus()
	for e := range t.entries.From("") {
		if match(deviceOf(e.Key), decodeChecked(e.Value).Listing.Labels) {
			c.add(e.Value, 1)
		}
	}
	return c
}

func (t *Table) report(c *census) (report.Census, []report.Outage) {
	counts := c.report()
	if t.Withheld() && counts.Reporting > 0 {
		// These records are the last run's, and nothing is known of their devices.
		counts.Reasons[wire.Restart] += counts.Reporting
		counts.Reporting, counts.NotReporting = 0, counts.Total
	}
	return counts, slices.DeleteFunc(c.lostHubs(), func(o report.Outage) bool {
		hub, _ := t.Get(o.Hub)
		return hub.IsBound
	})
}
