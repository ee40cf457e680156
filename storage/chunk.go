package storage

import (
	"encoding/binary"
	"slices"
	"sort"
	"strings"
)

// A run is a stretch of an index. In a large table, each look at a key misses
// the cache twice, so a run is searched by hints and looks at keys only where
// the hints are equal.
type run struct {
	floor   string   // above all keys of earlier runs, and above none of this one unless it is the first
	prefix  string   // of all its keys
	entries []*Entry // in key order
	hints   []uint32 // of each key, the four bytes after the prefix
}

// newRun copies entries, which are in key order and at least one.
func newRun(entries []*Entry) *run {
	first, last := strings.Clone(entries[0].Key), entries[len(entries)-1].Key
	shared := 0
	for shared < min(len(first), len(last)) && first[shared] == last[shared] {
		shared++
	}
	r := &run{floor: first, prefix: first[:shared], entries: slices.Clone(entries), hints: make([]uint32, len(entries))}
	for i, e := range entries {
		r.hints[i] = r.hint(e.Key)
	}
	return r
}

func (r *run) hint(key string) uint32 { return uint32(digits(key, len(r.prefix)) >> 32) }

// digits returns eight bytes of a key from depth on, padded with zeros.
func digits(key string, depth int) uint64 {
	var b [8]byte
	copy(b[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(b[:])
}

// search returns the place of the key, or where it would be inserted.
func (r *run) search(key string) (at int, found bool) {
	if !strings.HasPrefix(key, r.prefix) {
		if key < r.prefix {
			return 0, false
		}
		return len(r.entries), false
	}
	hint := r.hint(key)
	at = sort.Search(len(r.hints), func(i int) bool {
		return r.hints[i] > hint || r.hints[i] == hint && r.entries[i].Key >= key
	})
	return at, r.holds(at, key)
}

// holds says whether the key is at a place, which may be past the end.
func (r *run) holds(at int, key string) bool {
	return at < len(r.hints) && r.hints[at] == r.hint(key) && r.entries[at].Key == key
}

func (r *run) insert(at int, e *Entry) {
	if r.entries = slices.Insert(r.entries, at, e); strings.HasPrefix(e.Key, r.prefix) {
		r.hints = slices.Insert(r.hints, at, r.hint(e.Key))
	} else {
		*r = *newRun(r.entries)
	}
}

func (r *run) delete(at int) {
	r.entries, r.hints = slices.Delete(r.entries, at, at+1), slices.Delete(r.hints, at, at+1)
	if n := len(r.entries); n > 0 && n < cap(r.entries)/4 {
		*r = *newRun(r.entries)
	}
}
