package refusals

import (
	"container/heap"
	"time"
)

// shares chooses the entry to drop from a full table. It sorts the entries into a tree of
// groups, and goes from the root to a leaf through the largest group of each level. Among
// equals it takes the lowest rank. Each change costs one step on a heap for each level.
type shares struct {
	root   *share
	groups map[groupKey]*share // groups has every share but the root and the leaves.
}

type groupKey struct {
	parent *share
	name   string
}

// A share is a group of entries, or a leaf that stands for one.
type share struct {
	groupKey
	entry    *entry // entry is nil unless this is a leaf.
	size     int    // size counts the leaves at or under this share.
	rank     rank   // A group's rank is that of the leaf that it would lose.
	children shareHeap
	index    int // index is the place among the parent's children.
}

// A rank says how long an entry is worth keeping. The zero rank is that of an entry
// which is being added, and is above all others.
type rank struct {
	time time.Time
	seq  uint64
}

func (r rank) below(other rank) bool {
	switch {
	case r.seq == 0 || other.seq == 0:
		return r.seq != 0
	case !r.time.Equal(other.time):
		return r.time.Before(other.time)
	}
	return r.seq < other.seq
}

func newShares() shares { return shares{root: new(share), groups: map[groupKey]*share{}} }

// add puts an entry under the groups that path names. It is not evicted until it has a rank.
func (s shares) add(e *entry, path ...string) *share {
	parent := s.root
	for _, name := range path {
		k := groupKey{parent, name}
		group := s.groups[k]
		if group == nil {
			group = &share{groupKey: k}
			s.groups[k] = group
			heap.Push(&parent.children, group)
		}
		parent = group
	}
	leaf := &share{groupKey: groupKey{parent: parent}, entry: e}
	heap.Push(&parent.children, leaf)
	leaf.resize(1)
	return leaf
}

// evict removes an entry and returns it. There must be one.
func (s shares) evict() *entry {
	leaf := s.root
	for leaf.entry == nil {
		leaf = leaf.children[0]
	}
	gone := leaf
	for gone.parent != s.root && gone.parent.size == 1 {
		gone = gone.parent
		delete(s.groups, gone.groupKey)
	}
	heap.Remove(&gone.parent.children, gone.index)
	gone.parent.resize(-1)
	return leaf.entry
}

func (s *share) setRank(r rank) {
	s.rank = r
	s.resize(0)
}

// resize changes the size of s and of the groups above it, and puts each in its new place.
func (s *share) resize(change int) {
	for ; s.parent != nil; s = s.parent {
		s.size += change
		if s.entry == nil {
			s.rank = s.children[0].rank
		}
		heap.Fix(&s.parent.children, s.index)
	}
}

// A shareHeap has the share that is to lose an entry first.
type shareHeap []*share

func (h shareHeap) Len() int { return len(h) }

func (h shareHeap) Less(i, j int) bool {
	if h[i].size != h[j].size {
		return h[i].size > h[j].size
	}
	return h[i].rank.below(h[j].rank)
}

func (h shareHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *shareHeap) Push(x any) {
	s := x.(*share)
	s.index, *h = len(*h), append(*h, s)
}

func (h *shareHeap) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return s
}
