package storage

import (
	"encoding/binary"
	"slices"
	"sort"
	"strings"
)

// A chunk is a part of an index. In a large table, each look at a key misses the cache twice,
// so a chunk is searched by hints and looks at keys only where the hints are equal.
type chunk struct {
	// floor is above all keys of earlier chunks. Except in the first chunk, it is not above
	// any key of this one.
	floor   string
	prefix  string   // Every key of the chunk begins with prefix.
	entries []*Entry // in key order
	hints   []uint32 // hints holds, for each key, the four bytes that follow the prefix.
}

// newChunk copies entries, which must be in key order and not empty, and their hints after a prefix if
// the caller has them. It has room for maxChunk from the start, since growing would leave the heap full of holes.
func newChunk(entries []*Entry, prefix string, hints []uint32) *chunk {
	c := &chunk{
		floor: strings.Clone(entries[0].Key), prefix: prefix,
		entries: append(make([]*Entry, 0, maxChunk), entries...),
		hints:   append(make([]uint32, 0, maxChunk), hints...),
	}
	c.rehint()
	return c
}

// rehint finds the longest prefix that the keys share, and their hints after it. If the prefix is the
// same as before and every key has a hint, it looks at no key but the first and the last.
func (c *chunk) rehint() {
	first, last := c.entries[0].Key, c.entries[len(c.entries)-1].Key
	shared := 0
	for shared < min(len(first), len(last)) && first[shared] == last[shared] {
		shared++
	}
	if first[:shared] == c.prefix && len(c.hints) == len(c.entries) {
		return
	}
	c.prefix, c.hints = strings.Clone(first[:shared]), c.hints[:0]
	for _, e := range c.entries {
		c.hints = append(c.hints, c.hint(e.Key))
	}
}

// split moves the later half of the entries to a new chunk.
func (c *chunk) split() *chunk {
	half := len(c.entries) / 2
	later := newChunk(c.entries[half:], c.prefix, c.hints[half:])
	c.entries, c.hints = slices.Delete(c.entries, half, len(c.entries)), c.hints[:half]
	c.rehint()
	return later
}

func (c *chunk) hint(key string) uint32 { return uint32(digits(key, len(c.prefix)) >> 32) }

// digits returns eight bytes of a key from depth on, padded with zeros.
func digits(key string, depth int) uint64 {
	var b [8]byte
	copy(b[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(b[:])
}

// search returns the place of the key, or where it would be inserted.
func (c *chunk) search(key string) (at int, found bool) {
	if !strings.HasPrefix(key, c.prefix) {
		if key < c.prefix {
			return 0, false
		}
		return len(c.entries), false
	}
	hint := c.hint(key)
	at = sort.Search(len(c.hints), func(i int) bool {
		return c.hints[i] > hint || c.hints[i] == hint && c.entries[i].Key >= key
	})
	return at, c.holds(at, key)
}

// holds says whether the key is at a place, which may be past the end.
func (c *chunk) holds(at int, key string) bool {
	return at < len(c.hints) && c.hints[at] == c.hint(key) && c.entries[at].Key == key
}

func (c *chunk) insert(at int, e *Entry) {
	c.entries = slices.Insert(c.entries, at, e)
	if strings.HasPrefix(e.Key, c.prefix) {
		c.hints = slices.Insert(c.hints, at, c.hint(e.Key))
	} else {
		c.rehint()
	}
}

func (c *chunk) delete(at int) {
	c.entries, c.hints = slices.Delete(c.entries, at, at+1), slices.Delete(c.hints, at, at+1)
	if n := len(c.entries); n > 0 && n < cap(c.entries)/4 {
		c.entries, c.hints = slices.Clone(c.entries), slices.Clone(c.hints)
	}
}
