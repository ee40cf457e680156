package storage

import (
	"errors"
	"math"
	"slices"
	"strings"
)

const (
	// maxPicked caps the entries set aside for one cursor. Past it the cursor
	// finds them in the log instead.
	maxPicked = 256

	// batchBytes ends a batch early, so that large values come a few at a time.
	batchBytes = 16 << 10

	// scanSlice is how many entries are looked at before others get the lock.
	scanSlice = 4096
)

// ErrLost is returned by [Cursor.Next] to a reader so far behind that a deletion it may need
// is no longer kept. It has to start afresh.
var ErrLost = errors.New("too far behind: a deletion is no longer kept")

// A Position says what a reader already knows.
type Position struct {
	// After is the Seq up to which no entry is wanted.
	After uint64

	// DeletedAfter is the Seq up to which no deletion is wanted. A new reader that wants the
	// whole table and then its changes sets just this, to the table's Head.
	DeletedAfter uint64
}

// A Cursor reads a table's entries in Seq order. Of the changes made before it
// was opened it returns only those still current. It returns every later
// change while it trails by at most 10,000; further behind, it skips to each
// key's newest. It is a position in a log that all share, so a reader that
// stalls costs nothing more and delays nobody.
type Cursor struct {
	table  *Table
	wake   func()
	opened uint64 // the table's head when the cursor was opened
	end    uint64 // no entry after this is returned
	prefix string

	// The rest is guarded by table.mu.
	pos  Position
	all  bool // watches every key with the prefix
	keys map[string]struct{}

	// A cursor on a few keys would pay for everyone's changes if it read the
	// log, so its entries are set aside as they come. While scanning is false,
	// picked holds exactly what is left to return, and pos.After is stale.
	scanning bool
	picked   []*Entry

	// missed holds the current entries that such a cursor's keys got before it was
	// opened, by Seq. They are looked up in the index, since the log may be far longer.
	// It is nil until then, and whenever a key has been added since.
	missed []*Entry

	// search is nil unless the cursor is a snapshot that has yet to find its entries.
	search *search
}

// Follow opens a cursor that watches nothing yet. Wake is called when there may
// be more to read; it must not block or use the table.
func (t *Table) Follow(from Position, wake func()) *Cursor {
	t.mu.Lock()
	defer t.mu.Unlock()
	return &Cursor{table: t, wake: wake, opened: t.head, end: math.MaxUint64, pos: from, scanning: from.After < t.head || t.withheld}
}

// Watch adds a key to what the cursor returns from here on, or takes it out.
func (c *Cursor) Watch(key string, on bool) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	c.watchLocked(key, on)
}

func (c *Cursor) watchLocked(key string, on bool) {
	watchers := c.table.watchKey
	if !on {
		delete(c.keys, key)
		delete(watchers[key], c)
		if len(watchers[key]) == 0 {
			delete(watchers, key)
		}
		return
	}
	if c.keys == nil {
		c.keys = map[string]struct{}{}
	}
	if watchers[key] == nil {
		watchers[key] = map[*Cursor]struct{}{}
	}
	c.keys[key], watchers[key][c] = struct{}{}, struct{}{}
	c.missed = nil
}

// WatchAll makes the cursor return every key, or again only those of Watch.
func (c *Cursor) WatchAll(on bool) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	c.all = on
	if on {
		c.startScanLocked()
		c.table.watchAll[c] = struct{}{}
	} else {
		delete(c.table.watchAll, c)
	}
}

// Close stops the calls of wake.
func (c *Cursor) Close() {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	delete(c.table.watchAll, c)
	for key := range c.keys {
		c.watchLocked(key, false)
	}
}

// Position returns the Seq up to which the cursor has nothing left to return.
func (c *Cursor) Position() uint64 {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	return c.positionLocked()
}

func (c *Cursor) positionLocked() uint64 {
	switch {
	case c.scanning:
		return c.pos.After
	case len(c.picked) > 0:
		return c.picked[0].Seq - 1
	}
	return min(c.table.head, c.end)
}

// Next fills buf with the next entries whose Seq is at most upTo, and returns
// how many. Zero means that there are none for now.
func (c *Cursor) Next(buf []*Entry, upTo uint64) (int, error) {
	for {
		n, more, err := c.read(buf, min(upTo, c.end))
		if n > 0 || !more || len(buf) == 0 {
			return n, err
		}
	}
}

func (c *Cursor) read(buf []*Entry, upTo uint64) (n int, more bool, err error) {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()

	if t.withheld {
		return 0, false, nil
	}
	if c.pos.After == 0 { // the reader has seen nothing of what was withheld
		c.pos.DeletedAfter = max(c.pos.DeletedAfter, t.revealed)
	}

	switch {
	case c.search != nil:
		c.searchLocked()
		return 0, true, nil
	case !c.scanning:
		n, read, more := c.takeLocked(buf, c.picked, 0, upTo)
		c.picked = slices.Delete(c.picked, 0, read)
		return n, more, nil
	case max(c.pos.After, c.pos.DeletedAfter) < t.horizon:
		return 0, false, ErrLost
	case !c.all && c.pos.After < min(c.joinedLocked(), upTo):
		n, more = c.readMissedLocked(buf, upTo)
		return n, more, nil
	}

	first := t.afterLocked(c.pos.After)
	n, read, more := c.takeLocked(buf, t.log[first:], len(t.log)-t.window()-first, upTo)
	if !more {
		c.pos.After = max(c.pos.After, min(upTo, t.head))
		c.scanning = c.all || first+read < len(t.log)
	}
	return n, more, nil
}

// joinedLocked returns the Seq up to which the cursor returns only current entries.
func (c *Cursor) joinedLocked() uint64 { return max(c.opened, c.table.revealed) }

// readMissedLocked reads the entries up to joinedLocked for a cursor on some keys.
func (c *Cursor) readMissedLocked(buf []*Entry, upTo uint64) (n int, more bool) {
	upTo = min(upTo, c.joinedLocked())
	if c.missed == nil {
		c.missed = make([]*Entry, 0, len(c.keys))
		for key := range c.keys {
			if e := c.table.index.get(key); e != nil {
				c.missed = append(c.missed, e)
			}
		}
		slices.SortFunc(c.missed, bySeq)
	}
	for len(c.missed) > 0 && c.missed[0].Seq <= c.pos.After {
		c.missed = c.missed[1:]
	}
	n, _, more = c.takeLocked(buf, c.missed, 0, upTo)
	if !more {
		c.pos.After, c.missed = upTo, nil
	}
	return n, true // The log may have later changes.
}

// takeLocked fills buf with those of entries that the cursor wants. It returns how many
// those are, how many it has read, and whether it stopped early. No change is missing
// from entries[inWindow:].
func (c *Cursor) takeLocked(buf, entries []*Entry, inWindow int, upTo uint64) (n, read int, more bool) {
	i, bytes := 0, 0
	for ; i < len(entries) && entries[i].Seq <= upTo; i++ {
		more = n == len(buf) || bytes >= batchBytes || i == scanSlice
		if more {
			break
		}
		e := entries[i]
		c.pos.After = e.Seq
		if c.wantsLocked(e, i >= inWindow) {
			buf[n] = e
			n++
			bytes += e.size()
		}
	}
	return n, i, more
}

func (c *Cursor) wantsLocked(e *Entry, inWindow bool) bool {
	switch {
	case e.replaced && (e.Seq <= c.joinedLocked() || !inWindow):
		return false
	case e.Value == "" && e.Seq <= c.pos.DeletedAfter:
		return false
	case c.all:
		return strings.HasPrefix(e.Key, c.prefix)
	}
	_, ok := c.keys[e.Key]
	return ok
}

// offerLocked notifies the cursor of a change to a key that it watches.
func (c *Cursor) offerLocked(e *Entry) {
	if len(c.picked) == maxPicked {
		c.startScanLocked()
	}
	if !c.scanning {
		c.picked = append(c.picked, e)
	}
	c.wake()
}

func (c *Cursor) startScanLocked() {
	c.pos.After = c.positionLocked()
	c.scanning, c.picked = true, nil
}
