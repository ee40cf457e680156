package storage

import (
	"encoding/binary"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// changesSlice is about how many entries one call of Changes returns.
const changesSlice = 1024

// Changes returns the next committed changes after a Seq, oldest first, or none if there are no
// more. Unlike a [Cursor] it does not skip: for a reader that is far behind, or that goes on from
// before [Open], it reads the journal. That has every change within the table's History or
// held by [Table.KeepChangesAfter], and of older ones at least each key's current entry.
//
// It is for tables without a Lag, ignores [Table.Withhold], and holds up no commit.
func (t *Table) Changes(after uint64) ([]*Entry, error) {
	entries, head, complete := t.recentChanges(after)
	if complete {
		return entries, nil
	}
	defer t.store.releasePages()
	err := t.store.view(func(tx *bolt.Tx) (err error) {
		entries, err = readChanges(tx.Bucket(journalBucket(t.cfg.Name)), after, head)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the changes after seq %d: %w", after, err)
	}
	return entries, nil
}

// KeepChangesAfter tells checkpoints to leave whole the changes after a Seq, which a reader of
// [Table.Changes] still needs. It holds at most twice the size of the current entries, on top of
// the table's History. Past that, the oldest changes are compacted as usual.
func (t *Table) KeepChangesAfter(seq uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keepAfter = seq
}

// recentChanges answers from memory, if no change after the Seq can be missing there.
func (t *Table) recentChanges(after uint64) (entries []*Entry, head uint64, complete bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	later := t.log[t.afterLocked(after):]
	if after < t.loaded || len(later) >= t.window() {
		return nil, t.head, false
	}
	return slices.Clone(later[:min(len(later), changesSlice)]), t.head, true
}

func readChanges(journal *bolt.Bucket, after, upTo uint64) (entries []*Entry, err error) {
	if journal == nil {
		return nil, nil
	}
	// The first change may be inside the frame that begins before it.
	c := journal.Cursor()
	var k, v []byte
	if later, _ := c.Seek(frameKey(after + 1)); later == nil {
		k, v = c.Last()
	} else {
		k, v = c.Prev()
	}
	if k == nil {
		k, v = c.First()
	}
	var u unsealer
	for ; k != nil && binary.BigEndian.Uint64(k) <= upTo && len(entries) < changesSlice; k, v = c.Next() {
		f, ok := u.openFrame(v)
		if !ok {
			return nil, fmt.Errorf("the frame at seq %d is damaged", binary.BigEndian.Uint64(k))
		}
		for f.next() && f.seq <= upTo {
			if f.seq > after {
				entries = append(entries, f.entry())
			}
		}
	}
	return entries, nil
}
