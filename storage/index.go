package storage

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// maxRun is the most entries that an insertion moves.
const maxRun = 256

// An index holds one entry for each key, in key order. Unlike a tree, it can be
// built from sorted entries at once, and needs no search for keys that come in
// order. A start does both, to every entry.
type index struct {
	runs []*run // none is empty or longer than maxRun
	len  int

	// Where the last search ended. It is only a guess, and may be out of range.
	run, at int
}

// newIndex takes entries with different keys.
func newIndex(entries []*Entry) index {
	items := make([]sortItem, len(entries))
	for i := range items {
		items[i].entry = uint32(i)
	}
	sortByKey(items, entries, 0)
	x := index{len: len(entries)}
	var sorted [maxRun]*Entry
	for chunk := range slices.Chunk(items, maxRun) {
		for i, item := range chunk {
			sorted[i] = entries[item.entry]
		}
		x.runs = append(x.runs, newRun(sorted[:len(chunk)]))
	}
	return x
}

type sortItem struct {
	digits uint64 // eight bytes of the key
	entry  uint32
}

// sortByKey orders items whose keys agree before depth. It goes eight bytes at a
// time, since comparing the keys themselves would miss the cache at every step.
func sortByKey(items []sortItem, entries []*Entry, depth int) {
	longer := false
	for i := range items {
		key := entries[items[i].entry].Key
		items[i].digits, longer = digits(key, depth), longer || len(key) > depth
	}
	if !longer { // they differ only in trailing zero bytes
		slices.SortFunc(items, func(a, b sortItem) int { return strings.Compare(entries[a.entry].Key, entries[b.entry].Key) })
		return
	}
	slices.SortFunc(items, func(a, b sortItem) int { return cmp.Compare(a.digits, b.digits) })
	for len(items) > 0 {
		n := 1
		for n < len(items) && items[n].digits == items[0].digits {
			n++
		}
		if n > 1 {
			sortByKey(items[:n], entries, depth+8)
		}
		items = items[n:]
	}
}

// seek moves to the key, or to where it would be inserted.
func (x *index) seek(key string) (found bool) {
	if len(x.runs) == 0 {
		x.run, x.at = 0, 0
		return false
	}
	if x.at++; x.run < len(x.runs) && x.runs[x.run].holds(x.at, key) {
		return true
	}
	x.run = sort.Search(len(x.runs)-1, func(i int) bool { return x.runs[i+1].floor > key })
	x.at, found = x.runs[x.run].search(key)
	return found
}

// get returns nil for a missing key.
func (x *index) get(key string) *Entry {
	if !x.seek(key) {
		return nil
	}
	return x.runs[x.run].entries[x.at]
}

// put returns the entry that e replaces, if any.
func (x *index) put(e *Entry) (old *Entry) {
	if x.seek(e.Key) {
		entries := x.runs[x.run].entries
		old, entries[x.at] = entries[x.at], e
		return old
	}
	x.len++
	if len(x.runs) == 0 {
		x.runs = append(x.runs, newRun([]*Entry{e}))
		return nil
	}
	r := x.runs[x.run]
	if r.insert(x.at, e); len(r.entries) >= maxRun {
		half := len(r.entries) / 2
		x.runs = slices.Replace(x.runs, x.run, x.run+1, newRun(r.entries[:half]), newRun(r.entries[half:]))
	}
	return nil
}

func (x *index) delete(key string) {
	if !x.seek(key) {
		return
	}
	x.len--
	r := x.runs[x.run]
	if r.delete(x.at); len(r.entries) == 0 {
		x.runs = slices.Delete(x.runs, x.run, x.run+1)
	}
}

// ascend visits the entries from first on, until visit returns false.
func (x *index) ascend(first string, visit func(*Entry) bool) {
	x.seek(first)
	at := x.at
	for _, r := range x.runs[x.run:] {
		for _, e := range r.entries[at:] {
			if !visit(e) {
				return
			}
		}
		at = 0
	}
}
