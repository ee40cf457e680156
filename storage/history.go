package storage

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"

	"example.com/rollcall/internal/pack"
)

// historySlice is about how many bytes History reads in one transaction.
const historySlice = 256 << 10

// History returns up to limit of the key's latest changes, newest first: its
// current entry, then those that the journal still has, back to its last
// deletion. A key without a value has none. Changes that never reached the
// journal, because the backlog was cut down or has yet to be committed, are
// missing.
//
// It may read the table's whole journal, but holds up no commit.
func (t *Table) History(ctx context.Context, key string, limit int) ([]*Entry, error) {
	// The current entry comes from memory, since a checkpoint drops it from the journal as
	// soon as it is replaced.
	current := t.Get(key)
	if current == nil || current.Seq > t.Head() || limit <= 0 {
		return nil, nil
	}
	h := historySearch{
		key: key, encoded: appendEscaped(nil, pack.AppendString(nil, key)),
		limit: limit, found: []*Entry{current}, before: current.Seq,
	}
	defer t.store.releasePages()
	for !h.done() {
		err := ctx.Err()
		if err == nil {
			err = t.store.view(func(tx *bolt.Tx) error { return h.readSlice(tx.Bucket(journalBucket(t.cfg.Name))) })
		}
		if err != nil {
			return nil, fmt.Errorf("read the history of %q: %w", key, err)
		}
	}
	return h.found[:min(len(h.found), limit)], nil
}

// A historySearch reads a journal backwards. Its place is a Seq and not a
// frame, since a checkpoint may cut the frames anew between two slices. That
// drops a key's changes oldest first, so it can shorten the result but leaves
// no gap in it.
type historySearch struct {
	unsealer
	key     string
	encoded []byte // the key as it appears in a sealed frame
	limit   int
	found   []*Entry
	before  uint64 // entries from here on have been read; zero at the end
}

func (h *historySearch) done() bool { return h.before == 0 || len(h.found) >= h.limit }

func (h *historySearch) readSlice(journal *bolt.Bucket) error {
	if journal == nil {
		h.before = 0
		return nil
	}
	c := journal.Cursor()
	var k, v []byte
	if later, _ := c.Seek(frameKey(h.before)); later == nil {
		k, v = c.Last()
	} else {
		k, v = c.Prev()
	}
	for budget := historySlice; budget > 0 && !h.done(); k, v = c.Prev() {
		if k == nil {
			h.before = 0
			break
		}
		if bytes.Contains(v, h.encoded) && !h.readFrame(v) {
			return fmt.Errorf("the frame before seq %d is damaged", h.before)
		}
		h.before, budget = min(h.before, binary.BigEndian.Uint64(k)), budget-len(v)
	}
	return nil
}

func (h *historySearch) readFrame(sealed []byte) bool {
	f, ok := h.openFrame(sealed)
	if !ok {
		return false
	}
	start, before := len(h.found), h.before
	for f.next() && f.seq < before {
		switch {
		case string(f.key) != h.key:
		case len(f.value) == 0:
			h.found, h.before = h.found[:start], 0
		default:
			h.found = append(h.found, &Entry{Seq: f.seq, Key: h.key, Value: string(f.value)})
		}
	}
	slices.Reverse(h.found[start:])
	return true
}
