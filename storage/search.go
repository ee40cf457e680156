package storage

import (
	"math"
	"slices"
	"strings"
)

const (
	// A search sets its entries aside unless they are more than one in searchShare of
	// the table's, and more than maxPicked. Reading the whole log then costs little
	// for each entry found, and takes no memory.
	searchShare = 64

	// stepsBeforeSeek is how many keys are passed one by one on the way to a later
	// key, before that is looked up in the index.
	stepsBeforeSeek = 8
)

// Snapshot opens a cursor on the current entries whose keys begin with prefix
// or, if exact, equal it. An entry that is replaced before it is read is left
// out. A snapshot need not be closed.
func (t *Table) Snapshot(prefix string, exact bool) *Cursor {
	c := t.Search(func(key string) (string, bool) {
		if key < prefix {
			return prefix, true
		}
		return key, key == prefix || !exact && strings.HasPrefix(key, prefix)
	})
	c.prefix = prefix
	return c
}

// Search is like [Table.Snapshot] for the keys that seek wants, and costs time in
// proportion to those and not to the table. If they are many, the cursor returns
// other keys as well.
//
// Given a key, seek returns that key if it is wanted. Otherwise it returns a greater
// one, below which no further key is wanted, or false if none is. It is called during
// the cursor's first Next, under the table's lock.
func (t *Table) Search(seek func(key string) (next string, ok bool)) *Cursor {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &Cursor{table: t, opened: t.head, end: t.head, all: true, scanning: true, search: &search{seek: seek}}
	c.pos.DeletedAfter = math.MaxUint64
	if t.withheld {
		c.end = 0
	}
	return c
}

// A search goes through the index once, to find a snapshot's entries.
type search struct {
	seek func(key string) (next string, ok bool)

	// from is the least key that may still be wanted.
	from  string
	found []*Entry
	// done is set once no further key is wanted, and tooMany if the search gave up.
	done, tooMany bool
}

// continueLocked looks at no more than about scanSlice keys, for entries up to a Seq.
func (s *search) continueLocked(t *Table, upTo uint64) {
	limit := max(maxPicked, t.count/searchShare)
	for looked := 0; !s.done && looked < scanSlice; {
		passed, reachedEnd := 0, true
		t.index.ascend(s.from, func(e *Entry) bool {
			looked++
			if e.Key < s.from {
				passed++
			} else {
				passed = 0
				s.visit(e, upTo, limit)
			}
			reachedEnd = !s.done && passed < stepsBeforeSeek && looked < scanSlice
			if !reachedEnd {
				s.from = max(s.from, e.Key+"\x00")
			}
			return reachedEnd
		})
		s.done = s.done || reachedEnd
	}
}

func (s *search) visit(e *Entry, upTo uint64, limit int) {
	next, ok := s.seek(e.Key)
	s.from, s.done = next, !ok
	if ok && next == e.Key && e.Value != "" && e.Seq <= upTo {
		s.found = append(s.found, e)
		s.tooMany = len(s.found) > limit
		s.done = s.tooMany
	}
}

// searchLocked takes the cursor's search a step further. At its end, the cursor reads
// what it found, or else the log.
func (c *Cursor) searchLocked() {
	s := c.search
	s.continueLocked(c.table, c.end)
	if !s.done {
		return
	}
	c.search = nil
	if !s.tooMany {
		slices.SortFunc(s.found, bySeq)
		c.scanning, c.picked = false, s.found
	}
}
