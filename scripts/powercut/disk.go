package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

const sectorSize = 512

// A disk has a write cache that a power cut empties. One goroutine at a time uses it.
type disk struct {
	// data is what a read returns, and so includes the cached writes.
	data []byte
	// cached holds the sectors that were written but are not yet safe, oldest first.
	cached []sectorWrite
	// lie is how long a write stays unsafe in spite of flushes. It is 0 for an honest disk.
	lie time.Duration
}

type sectorWrite struct {
	offset        int
	before, after []byte
	at            time.Time
}

func (d *disk) write(offset int, p []byte) {
	now := time.Now()
	for sector := range slices.Chunk(p, sectorSize) {
		d.cached = append(d.cached, sectorWrite{offset, slices.Clone(d.data[offset:][:len(sector)]), sector, now})
		offset += copy(d.data[offset:], sector)
	}
}

func (d *disk) flush() {
	for len(d.cached) > 0 && time.Since(d.cached[0].at) >= d.lie {
		d.cached = d.cached[1:]
	}
}

// cut loses cached sectors, and returns how many. An honest disk keeps a random share of them,
// which tears and reorders writes. One that lies keeps none, and so goes back to an earlier moment.
func (d *disk) cut() (lost int) {
	for _, w := range slices.Backward(d.cached) {
		copy(d.data[w.offset:], w.before)
	}
	share := rand.Float64()
	for _, w := range d.cached {
		if d.lie == 0 && rand.Float64() < share {
			copy(d.data[w.offset:], w.after)
		} else {
			lost++
		}
	}
	d.cached = nil
	return lost
}
