package storage

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// A newestByKey keeps only the newest entry of each key. It has its own hash table because
// with a million keys a map takes several times the time and the memory.
type newestByKey struct {
	entries []*Entry // in the order added; nil where a newer one came
	slots   []slot   // The length of slots is a power of two, and at most three quarters are used.
	keys    int
	seed    maphash.Seed
}

type slot struct {
	hash  uint32
	place uint32 // the index in entries plus one; zero if the slot is empty
}

// add returns the entry that e replaces, if any. It ignores e if it has a newer one.
func (n *newestByKey) add(e *Entry) (old *Entry) {
	n.reserve(n.keys + 1)
	hash := uint32(maphash.String(n.seed, e.Key))
	s := n.probe(hash, func(s slot) bool { return s.hash == hash && n.entries[s.place-1].Key == e.Key })
	if s.place == 0 {
		n.keys++
	} else {
		old = n.entries[s.place-1]
		if old.Seq >= e.Seq {
			return nil
		}
		n.entries[s.place-1] = nil
	}
	n.entries = append(n.entries, e)
	*s = slot{hash, uint32(len(n.entries))}
	return old
}

// probe returns the slot that matches, or else the empty one where it would be.
func (n *newestByKey) probe(hash uint32, matches func(slot) bool) *slot {
	for i := hash; ; i++ {
		if s := &n.slots[i&uint32(len(n.slots)-1)]; s.place == 0 || matches(*s) {
			return s
		}
	}
}

func (n *newestByKey) reserve(keys int) {
	if keys <= len(n.slots)/4*3 {
		return
	}
	old := n.slots
	if old == nil {
		n.seed = maphash.MakeSeed()
	}
	n.slots = make([]slot, 4<<bits.Len(uint(keys/3)))
	for _, s := range old {
		if s.place != 0 {
			*n.probe(s.hash, func(slot) bool { return false }) = s
		}
	}
}

// take returns what is left, in the order added, and empties n.
func (n *newestByKey) take() []*Entry {
	entries := slices.DeleteFunc(n.entries, func(e *Entry) bool { return e == nil })
	*n = newestByKey{}
	return entries
}
