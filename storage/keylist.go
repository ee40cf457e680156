package storage

import (
	"encoding/binary"
	"slices"
	"sort"
	"strings"
)

type keyed interface{ key() string }

// A keyList holds items in key order. In a large table, each look at a key misses the cache,
// so the list is searched by hints and looks at keys only where the hints are equal.
type keyList[T keyed] struct {
	items  []T
	prefix string   // Every key of the list begins with prefix.
	hints  []uint32 // hints holds, for each key, the four bytes that follow the prefix.
}

// rehint finds the longest prefix that the keys share, and their hints after it. The list must not be empty.
// If the prefix is the same as before and every key has a hint, it looks only at the first key and the last.
func (l *keyList[T]) rehint() {
	first, last := l.items[0].key(), l.items[len(l.items)-1].key()
	shared := 0
	for shared < min(len(first), len(last)) && first[shared] == last[shared] {
		shared++
	}
	if first[:shared] == l.prefix && len(l.hints) == len(l.items) {
		return
	}
	l.prefix, l.hints = strings.Clone(first[:shared]), l.hints[:0]
	for _, item := range l.items {
		l.hints = append(l.hints, l.hint(item.key()))
	}
}

func (l *keyList[T]) hint(key string) uint32 { return uint32(digits(key, len(l.prefix)) >> 32) }

// digits returns eight bytes of a key from depth on, padded with zeros.
func digits(key string, depth int) uint64 {
	var b [8]byte
	copy(b[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(b[:])
}

// search returns the place of the key, or where it would be inserted.
func (l *keyList[T]) search(key string) (at int, found bool) {
	if !strings.HasPrefix(key, l.prefix) {
		if key < l.prefix {
			return 0, false
		}
		return len(l.items), false
	}
	hint := l.hint(key)
	at = sort.Search(len(l.hints), func(i int) bool {
		return l.hints[i] > hint || l.hints[i] == hint && l.items[i].key() >= key
	})
	return at, l.holds(at, key)
}

// holds says whether the key is at a place, which may be past the end.
func (l *keyList[T]) holds(at int, key string) bool {
	return at < len(l.hints) && l.hints[at] == l.hint(key) && l.items[at].key() == key
}

func (l *keyList[T]) insert(at int, item T) {
	l.items = slices.Insert(l.items, at, item)
	if key := item.key(); len(l.hints) > 0 && strings.HasPrefix(key, l.prefix) {
		l.hints = slices.Insert(l.hints, at, l.hint(key))
	} else {
		l.rehint()
	}
}

func (l *keyList[T]) delete(at int) {
	l.items, l.hints = slices.Delete(l.items, at, at+1), slices.Delete(l.hints, at, at+1)
	if len(l.items) < cap(l.items)/4 {
		l.items, l.hints = slices.Clone(l.items), slices.Clone(l.hints)
	}
}
