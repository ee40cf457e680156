package records

import (
	"iter"
	"time"

	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// A Journal reads every committed change to the records, also those of an earlier run, where
// a [Cursor] would skip. It is safe for concurrent use.
type Journal struct {
	storeID string
	entries *storage.Table
	clock   *timers.Clock
}

// An Entry is a record with its place in time. Of a deletion only Device, Seq and Size mean anything.
type Entry struct {
	wire.Record

	// Seen is false for a deletion, and for a device that has a record only because it is
	// on the roster or blocked.
	Seen      bool
	FirstSeen time.Time

	// At is when the record was made, on the run clock.
	At time.Duration

	// Size is about how many bytes the entry takes in the journal.
	Size int
}

// JournalHistory is how many bytes of the latest changes the journal always keeps whole.
const JournalHistory = 8 << 20

func newEntry(e *storage.Entry) Entry {
	r := decodeChecked(e.Value)
	return Entry{
		Record: r.published(e.Seq, e.Key), Seen: e.Value != "" && !r.neverSeen(), FirstSeen: time.Unix(r.firstSeen, 0),
		At: r.At, Size: len(e.Key) + len(e.Value),
	}
}

// Now reads the wall clock and the run clock together, as a record does.
func (j *Journal) Now() (time.Time, time.Duration) { return time.Now(), j.clock.Now() }

// Bounds returns the store's id, the least seq from which a reader can go on without missing a
// deletion or a restore, and the seq of the latest change.
func (j *Journal) Bounds() (storeID string, horizon, head uint64) {
	return j.storeID, j.entries.Horizon(), j.entries.Head()
}

// After returns some of the changes that follow a seq, or none if there are no more.
func (j *Journal) After(seq uint64) (iter.Seq[Entry], error) {
	stored, err := j.entries.Changes(seq)
	return func(yield func(Entry) bool) {
		for _, e := range stored {
			if !yield(newEntry(e)) {
				return
			}
		}
	}, err
}

// KeepAfter asks the journal to keep the changes after a seq whole, even beyond [JournalHistory].
// [storage.Table.KeepChangesAfter] gives the limit.
func (j *Journal) KeepAfter(seq uint64) { j.entries.KeepChangesAfter(seq) }

// Current yields the current record of a device or, with an empty id, of all.
func (j *Journal) Current(id string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if id != "" {
			if e := j.entries.Get(wire.PresenceTopic(id)); e != nil {
				yield(newEntry(e))
			}
			return
		}
		for e := range j.entries.From("") {
			if !yield(newEntry(e)) {
				return
			}
		}
	}
}

// Notify calls wake after each commit of records, until stop is called. Wake must not block.
func (j *Journal) Notify(wake func()) (stop func()) {
	c := j.entries.Follow(Position{}, wake)
	c.WatchAll(true)
	return c.Close
}
