package storage

import (
	"encoding/binary"

	bolt "go.etcd.io/bbolt"
)

// A journal is what the writer knows of a table's bucket, which holds the table's changes as
// frames in Seq order. Commits append to it. Checkpoints rewrite its older part with only the
// entries that are still current. Both write whole pages in sequence, which a bucket keyed
// like the table would not.
type journal struct {
	summary
	bytes  int // the size of all frames, not counting escapes
	recent int // bytes that the last commit appended

	// These describe the checkpoint under way.
	next uint64 // the frame key at which it continues
	end  uint64 // the frame key at which it stops; zero if there is no checkpoint
	pass uint64 // its number, which is higher than any before
}

const (
	// checkpointSlack keeps small tables from being rewritten all the time.
	checkpointSlack = 1 << 20

	// checkpointSlice is about how much of a checkpoint one commit carries.
	checkpointSlice = 256 << 10
)

// A checkpoint is the slice of a journal's rewriting that one commit carries. It replaces the
// frames whose keys are in [from, to) by the entries in keep.
type checkpoint struct {
	from, to uint64
	keep     []*Entry
	horizon  uint64
}

func journalBucket(table string) []byte { return []byte(journalPrefix + table) }

// writableJournal makes the bucket at the table's first change, not at Open.
func writableJournal(tx *bolt.Tx, table string) (*bolt.Bucket, error) {
	bucket, err := tx.CreateBucketIfNotExists(journalBucket(table))
	if err == nil {
		bucket.FillPercent = 1 // nothing is ever inserted between frames
	}
	return bucket, err
}

func (t *Table) needsCheckpoint() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.journal.end != 0 || t.journal.bytes > t.cfg.History+2*(t.size+t.deleted)+checkpointSlack
}

// planCheckpoint returns the next slice, or nil if the journal is short enough.
func (t *Table) planCheckpoint() *checkpoint {
	if !t.needsCheckpoint() {
		return nil
	}
	j := &t.journal
	var cp *checkpoint
	// View fails only on a closed database, which the commit then reports.
	_ = t.store.view(func(tx *bolt.Tx) error {
		c := tx.Bucket(journalBucket(t.cfg.Name)).Cursor()
		if j.end == 0 {
			j.next, j.end = 0, t.firstWholeFrame(c)
		}
		// The checkpoint must go faster than commits append, or the journal would grow without
		// limit.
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

// firstWholeFrame returns the key of the oldest frame that a new checkpoint must leave as it is.
func (t *Table) firstWholeFrame(c *bolt.Cursor) (first uint64) {
	t.mu.Lock()
	keepAfter, mostKept := t.keepAfter, t.cfg.History+2*t.size
	t.mu.Unlock()
	bytes := 0
	for k, v := c.Last(); k != nil; k, v = c.Prev() {
		if bytes > t.cfg.History && (first <= keepAfter || bytes > mostKept) {
			break
		}
		first, bytes = binary.BigEndian.Uint64(k), bytes+len(v)
	}
	return first
}

// gather picks what the slice keeps. Checkpoints go from old to new, so by the
// time that one drops a deletion, the values that it hid are gone.
func (cp *checkpoint) gather(t *Table, seq uint64) {
	if cp.from == 0 {
		t.journal.pass = seq
	}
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
	j, table := &b.journal, b.table.cfg.Name
	if b.checkpoint != nil {
		if err := j.rewrite(tx, table, b.checkpoint); err != nil {
			return err
		}
	}
	before := j.bytes
	err := j.append(tx, table, 0, b.entries)
	j.recent = j.bytes - before
	return err
}

func (j *journal) rewrite(tx *bolt.Tx, table string, cp *checkpoint) error {
	bucket, err := writableJournal(tx, table)
	if err != nil {
		return err
	}
	var keys [][]byte
	c := bucket.Cursor()
	for k, sealed := c.Seek(frameKey(cp.from)); k != nil && binary.BigEndian.Uint64(k) < cp.to; k, sealed = c.Next() {
		keys = append(keys, k)
		j.bytes -= plainLen(sealed)
		j.sum -= uint64(sealChecksum(sealed))
	}
	for _, k := range keys {
		if err := bucket.Delete(k); err != nil {
			return err
		}
	}
	j.next = cp.to
	if cp.to == j.end {
		j.end = 0
	}
	j.horizon = cp.horizon
	j.addPurge(purge{pass: j.pass, upTo: min(cp.horizon, cp.to-1)})
	return j.append(tx, table, j.pass, cp.keep)
}

func (j *journal) append(tx *bolt.Tx, table string, pass uint64, entries []*Entry) error {
	bucket, err := writableJournal(tx, table)
	for err == nil && len(entries) > 0 {
		sealed, n := encodeFrame(table, pass, entries)
		err = bucket.Put(frameKey(entries[0].Seq), sealed)
		j.bytes += plainLen(sealed)
		j.sum += uint64(sealChecksum(sealed))
		entries = entries[n:]
	}
	return err
}
