package storage

import (
	"cmp"
	"encoding/binary"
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
	runs [][]*Entry // none is empty or longer than maxRun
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
	for chunk := range slices.Chunk(items, maxRun) {
		run := make([]*Entry, len(chunk))
		for i, item := range chunk {
			run[i] = entries[item.entry]
		}
		x.runs = append(x.runs, run)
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
		var digits [8]byte
		if key := entries[items[i].entry].Key; len(key) > depth {
			copy(digits[:], key[depth:])
			longer = true
		}
		items[i].digits = binary.BigEndian.Uint64(digits[:])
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
	if x.at++; x.run < len(x.runs) && x.at < len(x.runs[x.run]) && x.runs[x.run][x.at].Key == key {
		return true
	}
	x.run = sort.Search(len(x.runs)-1, func(i int) bool { return x.runs[i+1][0].Key > key })
	run := x.runs[x.run]
	x.at = sort.Search(len(run), func(i int) bool { return run[i].Key >= key })
	return x.at < len(run) && run[x.at].Key == key
}

// get returns nil for a missing key.
func (x *index) get(key string) *Entry {
	if !x.seek(key) {
		return nil
	}
	return x.runs[x.run][x.at]
}

// put returns the entry that e replaces, if any.
func (x *index) put(e *Entry) (old *Entry) {
	if x.seek(e.Key) {
		old, x.runs[x.run][x.at] = x.runs[x.run][x.at], e
		return old
	}
	x.len++
	if len(x.runs) == 0 {
		x.runs = append(x.runs, nil)
	}
	run := slices.Insert(x.runs[x.run], x.at, e)
	if x.runs[x.run] = run; len(run) >= maxRun {
		half := len(run) / 2
		x.runs = slices.Replace(x.runs, x.run, x.run+1, slices.Clone(run[:half]), slices.Clone(run[half:]))
	}
	return nil
}

func (x *index) delete(key string) {
	if !x.seek(key) {
		return
	}
	x.len--
	switch run := slices.Delete(x.runs[x.run], x.at, x.at+1); {
	case len(run) == 0:
		x.runs = slices.Delete(x.runs, x.run, x.run+1)
	case len(run) < cap(run)/4:
		x.runs[x.run] = slices.Clone(run)
	default:
		x.runs[x.run] = run
	}
}

// ascend visits the entries from first on, until visit returns false.
func (x *index) ascend(first string, visit func(*Entry) bool) {
	x.seek(first)
	at := x.at
	for _, run := range x.runs[x.run:] {
		for _, e := range run[at:] {
			if !visit(e) {
				return
			}
		}
		at = 0
	}
}
