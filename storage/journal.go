package storage

import (
	"encoding/binary"
	"fmt"

	bolt "go.etcd.io/bbolt"
)

// A journal is the writer's account of a table's bucket, which holds the
// table's changes as frames in Seq order. Commits append to it. Checkpoints
// rewrite its older part with only the entries that are still current. Both
// write whole pages in sequence, which a bucket keyed like the table would not.
//
// The bucket's sequence number holds the sum of its frames' checksums, so that
// a missing frame is noticed as well as a damaged one.
type journal struct {
	bytes  int    // of all frames
	recent int    // bytes that the last commit appended
	next   uint64 // a checkpoint under way continues at this key
	end    uint64 // and stops at this one; zero if there is none
}

const (
	// checkpointSlack keeps small tables from being rewritten all the time.
	checkpointSlack = 1 << 20

	// checkpointSlice is about how much of a checkpoint one commit carries.
	checkpointSlice = 256 << 10
)

// A checkpoint is the slice of the rewriting that one commit carries.
type checkpoint struct {
	from, to uint64   // replaces the frames with keys in [from, to)
	keep     []*Entry // by these
	horizon  uint64
}

func frameKey(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

// planCheckpoint returns the next slice, or nil if the journal is short enough.
func (t *Table) planCheckpoint() *checkpoint {
	j := &t.journal
	t.mu.Lock()
	current := t.size + t.deleted
	t.mu.Unlock()
	if j.end == 0 && j.bytes <= t.cfg.History+2*current+checkpointSlack {
		return nil
	}
	var cp *checkpoint
	// View fails only on a closed database, which the commit then reports.
	_ = t.store.db.View(func(tx *bolt.Tx) error {
		c := tx.Bucket(t.bucket()).Cursor()
		if j.end == 0 {
			j.next = 0
			k, v := c.Last()
			for n := 0; k != nil && n <= t.cfg.History; k, v = c.Prev() {
				j.end, n = binary.BigEndian.Uint64(k), n+len(v)
			}
		}
		// Go faster than commits append, or the journal would run away.
		cp = &checkpoint{from: j.next, to: j.end}
		budget := checkpointSlice + 4*j.recent
		for k, v := c.Seek(frameKey(j.next)); k != nil; k, v = c.Next() {
			if seq := binary.BigEndian.Uint64(k); seq >= j.end || budget <= 0 {
				cp.to = min(seq, j.end)
				break
			}
			budget -= len(v)
		}
		return nil
	})
	return cp
}

// gather picks what the slice keeps. Checkpoints go from old to new, so by the
// time that one drops a deletion, the values that it hid are gone.
func (cp *checkpoint) gather(t *Table) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.log[t.afterLocked(max(cp.from, 1)-1):t.afterLocked(cp.to-1)] {
		if !e.replaced {
			cp.keep = append(cp.keep, e)
		}
	}
	cp.horizon = t.horizon
}

func (b *batch) write(tx *bolt.Tx) error {
	bucket := tx.Bucket(b.table.bucket())
	bucket.FillPercent = 1 // nothing is ever inserted between frames
	if b.checkpoint != nil {
		if err := b.writeCheckpoint(bucket); err != nil {
			return err
		}
	}
	before := b.journal.bytes
	err := b.append(bucket, b.entries)
	b.journal.recent = b.journal.bytes - before
	return err
}

func (b *batch) writeCheckpoint(bucket *bolt.Bucket) error {
	cp := b.checkpoint
	var keys [][]byte
	c := bucket.Cursor()
	for k, _ := c.Seek(frameKey(cp.from)); k != nil && binary.BigEndian.Uint64(k) < cp.to; k, _ = c.Next() {
		keys = append(keys, k)
	}
	for _, k := range keys {
		if err := b.account(bucket, bucket.Get(k), -1); err != nil {
			return err
		}
		if err := bucket.Delete(k); err != nil {
			return err
		}
	}
	if b.journal.next = cp.to; cp.to == b.journal.end {
		b.journal.end = 0
	}
	if err := putNumber(bucket.Tx(), b.table.horizonKey(), cp.horizon); err != nil {
		return err
	}
	return b.append(bucket, cp.keep)
}

func (b *batch) append(bucket *bolt.Bucket, entries []*Entry) error {
	for len(entries) > 0 {
		frame, n := encodeFrame(b.table.cfg.Name, entries)
		if err := bucket.Put(frameKey(entries[0].Seq), frame); err != nil {
			return err
		}
		if err := b.account(bucket, frame, +1); err != nil {
			return err
		}
		entries = entries[n:]
	}
	return nil
}

// account adds a frame to the bucket's totals, or with sign -1 takes it off.
func (b *batch) account(bucket *bolt.Bucket, frame []byte, sign int) error {
	b.journal.bytes += sign * len(frame)
	return bucket.SetSequence(bucket.Sequence() + uint64(sign)*uint64(frameChecksum(frame)))
}

// load replays the table's journal.
func (t *Table) load(tx *bolt.Tx) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.horizon, err = getNumber(tx, t.horizonKey()); err != nil {
		return err
	}
	bucket := tx.Bucket(t.bucket())
	var sum uint64
	err = bucket.ForEach(func(key, frame []byte) error {
		name, entries, n := decodeFrame(frame)
		if n != len(frame) || name != t.cfg.Name || string(key) != string(frameKey(entries[0].Seq)) {
			return fmt.Errorf("%w: table %s has a bad frame after seq %d", errDamaged, t.cfg.Name, t.head)
		}
		for _, e := range entries {
			t.insertLocked(e)
		}
		sum += uint64(frameChecksum(frame))
		t.journal.bytes += len(frame)
		return nil
	})
	if err == nil && sum != bucket.Sequence() {
		return fmt.Errorf("%w: table %s lacks frames", errDamaged, t.cfg.Name)
	}
	return err
}

func (t *Table) bucket() []byte     { return []byte("journal/" + t.cfg.Name) }
func (t *Table) horizonKey() string { return "horizon/" + t.cfg.Name }
