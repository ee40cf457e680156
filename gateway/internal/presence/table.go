package presence

import (
	"hash/maphash"
	"slices"
)

// shardBits gives a table so many shards that growing one takes no time to speak of.
const shardBits = 8

// A table finds a device by its id. It takes a third of the memory of a Go map, which would
// hold a second header for each id. It is a hash table with linear probing.
type table struct {
	seed   maphash.Seed
	shards [1 << shardBits]shard
	len    int
}

// A shard is at most seven eighths full, and its length is zero or a power of two.
type shard struct {
	devices []*device
	// hashes has the hash of each device's id, or zero for a free place. A search and a
	// growth therefore look at no device but the one that is wanted.
	hashes []uint32
	len    int
}

func newTable() *table { return &table{seed: maphash.MakeSeed()} }

// locate returns an id's shard, and its hash there, which is never zero.
func (t *table) locate(id string) (*shard, uint32) {
	h := maphash.String(t.seed, id)
	return &t.shards[h>>(64-shardBits)], uint32(h) | 1<<31
}

// get returns nil for an unknown id.
func (t *table) get(id string) *device {
	s, hash := t.locate(id)
	if s.len == 0 {
		return nil
	}
	for i := s.home(hash); s.hashes[i] != 0; i = s.next(i) {
		if s.hashes[i] == hash && s.devices[i].id == id {
			return s.devices[i]
		}
	}
	return nil
}

// add takes a device whose id is not in the table.
func (t *table) add(d *device) {
	s, hash := t.locate(d.id)
	if 8*(s.len+1) > 7*len(s.hashes) {
		s.grow()
	}
	s.place(d, hash)
	t.len++
}

// remove takes a device that is in the table.
func (t *table) remove(d *device) {
	s, hash := t.locate(d.id)
	free := s.home(hash)
	for s.devices[free] != d {
		free = s.next(free)
	}
	// Each later device of the run moves into the gap, unless that would put it before its home.
	mask := len(s.hashes) - 1
	for i := s.next(free); s.hashes[i] != 0; i = s.next(i) {
		if (i-s.home(s.hashes[i]))&mask >= (i-free)&mask {
			s.devices[free], s.hashes[free] = s.devices[i], s.hashes[i]
			free = i
		}
	}
	s.devices[free], s.hashes[free] = nil, 0
	s.len--
	t.len--
}

// all yields once each device that is in the table throughout. The table may change meanwhile.
func (t *table) all(yield func(*device) bool) {
	for i := range t.shards {
		for _, d := range slices.Clone(t.shards[i].devices) {
			if d != nil && !d.forgotten() && !yield(d) {
				return
			}
		}
	}
}

func (s *shard) home(hash uint32) int { return int(hash & uint32(len(s.hashes)-1)) }
func (s *shard) next(i int) int       { return (i + 1) & (len(s.hashes) - 1) }

func (s *shard) place(d *device, hash uint32) {
	i := s.home(hash)
	for s.hashes[i] != 0 {
		i = s.next(i)
	}
	s.devices[i], s.hashes[i] = d, hash
	s.len++
}

func (s *shard) grow() {
	old, size := *s, max(2*len(s.hashes), 8)
	*s = shard{devices: make([]*device, size), hashes: make([]uint32, size)}
	for i, d := range old.devices {
		if d != nil {
			s.place(d, old.hashes[i])
		}
	}
}
