package records

import (
	"math"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/storage"
)

// ErrLost is returned by [Cursor.Next] to a reader so far behind that a deletion
// that it has not seen may no longer be kept. It has to start afresh.
var ErrLost = storage.ErrLost

// A Position says which changes a reader already knows.
type Position = storage.Position

// A Cursor reads the changes to every record in the order of their seq. When it is
// far behind, it skips to each device's newest. It serves one goroutine.
type Cursor struct {
	entries *storage.Cursor
	changes []report.Change
}

// Follow opens a cursor. Wake is called when there may be more to read; it must
// not block or use the table.
func (t *Table) Follow(from Position, wake func()) *Cursor {
	c := &Cursor{entries: t.entries.Follow(from, wake)}
	c.entries.WatchAll(true)
	return c
}

// Position returns the seq up to which the cursor has nothing left to return.
func (c *Cursor) Position() uint64 { return c.entries.Position() }

// Next returns some changes, which are valid until the next call, or none if the
// cursor has caught up.
func (c *Cursor) Next() ([]report.Change, error) {
	var batch [256]*storage.Entry
	n, err := c.entries.Next(batch[:], math.MaxUint64)
	c.changes = c.changes[:0]
	for _, e := range batch[:n] {
		c.changes = append(c.changes, report.Change{Record: decodeEntry(e), Forgotten: e.Value == ""})
	}
	return c.changes, err
}

// Close stops the calls of wake.
func (c *Cursor) Close() { c.entries.Close() }
