package storage

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// maxChunk is the most entries that an insertion moves. With the word that the allocator
// adds, their pointers fill 1 KiB.
const maxChunk = 127

// An index holds one entry for each key, in key order. Unlike a tree, it can be
// built from sorted entries at once, and needs no search for keys that come in
// order. A start does both, to every entry.
type index struct {
	chunks []*chunk // none is empty or longer than maxChunk
	len    int

	// chunk and at say where the last search ended. They are only a guess for the next, and
	// may be out of range.
	chunk, at int
}

// newIndex builds an index of entries whose keys all differ.
func newIndex(entries []*Entry) index {
	items := make([]sortItem, len(entries))
	for i := range items {
		items[i].entry = uint32(i)
	}
	sortByKey(items, entries, 0)
	x := index{len: len(entries)}
	var sorted [maxChunk]*Entry
	for group := range slices.Chunk(items, maxChunk) {
		for i, item := range group {
			sorted[i] = entries[item.entry]
		}
		x.chunks = append(x.chunks, newChunk(sorted[:len(group)], "", nil))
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
	if !longer { // the keys differ only in trailing zero bytes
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
	if len(x.chunks) == 0 {
		x.chunk, x.at = 0, 0
		return false
	}
	x.at++
	if x.chunk < len(x.chunks) && x.chunks[x.chunk].holds(x.at, key) {
		return true
	}
	x.chunk = sort.Search(len(x.chunks)-1, func(i int) bool { return x.chunks[i+1].floor > key })
	x.at, found = x.chunks[x.chunk].search(key)
	return found
}

// get returns nil for a missing key.
func (x *index) get(key string) *Entry {
	if !x.seek(key) {
		return nil
	}
	return x.chunks[x.chunk].entries[x.at]
}

// put returns the entry that e replaces, if any.
func (x *index) put(e *Entry) (old *Entry) {
	if x.seek(e.Key) {
		entries := x.chunks[x.chunk].entries
		old, entries[x.at] = entries[x.at], e
		return old
	}
	x.len++
	if len(x.chunks) == 0 {
		x.chunks = append(x.chunks, newChunk([]*Entry{e}, "", nil))
		return nil
	}
	if c := x.chunks[x.chunk]; len(c.entries) == maxChunk {
		x.chunks = slices.Insert(x.chunks, x.chunk+1, c.split())
		x.seek(e.Key)
	}
	x.chunks[x.chunk].insert(x.at, e)
	return nil
}

func (x *index) delete(key string) {
	if !x.seek(key) {
		return
	}
	x.len--
	c := x.chunks[x.chunk]
	c.delete(x.at)
	if len(c.entries) == 0 {
		x.chunks = slices.Delete(x.chunks, x.chunk, x.chunk+1)
	}
}

// ascend visits the entries from first on, until visit returns false.
func (x *index) ascend(first string, visit func(*Entry) bool) {
	x.seek(first)
	at := x.at
	for _, c := range x.chunks[x.chunk:] {
		for _, e := range c.entries[at:] {
			if !visit(e) {
				return
			}
		}
		at = 0
	}
}
