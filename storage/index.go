package storage

import (
	"cmp"
	"slices"
	"strings"
)

// maxChunk is the most entries in a chunk, and so the most that an insertion moves.
// 127 pointers and the allocator's 8-byte header fill 1 KiB.
const maxChunk = 127

// An index holds one entry for each key, in key order. Unlike a tree, it can be
// built from sorted entries at once, and needs no search for keys that come in
// order. A start does both, to every entry.
type index struct {
	chunks []*chunk // none is empty or longer than maxChunk
	// bounds has one item between each chunk and the next.
	bounds keyList[bound]
	len    int

	// chunk and at say where the last search ended. They are only a guess for the next, and
	// may be out of range.
	chunk, at int
}

// A chunk is a part of an index.
type chunk = keyList[*Entry]

func (e *Entry) key() string { return e.Key }

// A bound separates two chunks: the earlier one's keys are less than it, and the later one's are not.
type bound string

func (b bound) key() string { return string(b) }

// insertChunk copies a chunk, whose hints may be missing, to a place in the index. The copy has
// room for maxChunk from the start, since growing would leave the heap full of holes.
func (x *index) insertChunk(at int, c chunk) {
	c.items, c.hints = append(make([]*Entry, 0, maxChunk), c.items...), append(make([]uint32, 0, maxChunk), c.hints...)
	c.rehint()
	x.chunks = slices.Insert(x.chunks, at, &c)
	if at > 0 {
		x.bounds.insert(at-1, bound(strings.Clone(c.items[0].Key)))
	}
}

// split moves the later half of a chunk to a new one.
func (x *index) split(at int) {
	c := x.chunks[at]
	half := len(c.items) / 2
	x.insertChunk(at+1, chunk{items: c.items[half:], prefix: c.prefix, hints: c.hints[half:]})
	c.items, c.hints = slices.Delete(c.items, half, len(c.items)), c.hints[:half]
	c.rehint()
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
		x.insertChunk(len(x.chunks), chunk{items: sorted[:len(group)]})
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
	x.chunk, found = x.bounds.search(key)
	if found {
		x.chunk++
	}
	x.at, found = x.chunks[x.chunk].search(key)
	return found
}

// get returns nil for a missing key.
func (x *index) get(key string) *Entry {
	if !x.seek(key) {
		return nil
	}
	return x.chunks[x.chunk].items[x.at]
}

// put returns the entry that e replaces, if any.
func (x *index) put(e *Entry) (old *Entry) {
	if x.seek(e.Key) {
		entries := x.chunks[x.chunk].items
		old, entries[x.at] = entries[x.at], e
		return old
	}
	x.len++
	if len(x.chunks) == 0 {
		x.insertChunk(0, chunk{items: []*Entry{e}})
		return nil
	}
	if len(x.chunks[x.chunk].items) == maxChunk {
		x.split(x.chunk)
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
	if len(c.items) > 0 {
		return
	}
	x.chunks = slices.Delete(x.chunks, x.chunk, x.chunk+1)
	if len(x.chunks) > 0 {
		x.bounds.delete(max(x.chunk-1, 0))
	}
}

// ascend visits the entries from first on, until visit returns false.
func (x *index) ascend(first string, visit func(*Entry) bool) {
	x.seek(first)
	at := x.at
	for _, c := range x.chunks[x.chunk:] {
		for _, e := range c.items[at:] {
			if !visit(e) {
				return
			}
		}
		at = 0
	}
}
