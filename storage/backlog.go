package storage

import "slices"

// minBacklog is the memory that a backlog may take before it is cut down.
const minBacklog = 8 << 20

// A backlog is a table's changes that wait for a commit. It outgrows
// minBacklog and the window only if that many different keys have changed.
type backlog struct {
	entries       []*Entry // in the order of Seq
	bytes         int      // the memory that they take
	bytesAfterCut int      // what bytes was after the last cut

	// sorted says that the keys rise, and so all differ. They do when a start
	// replaces every entry, where a cut would cost much and gain nothing.
	sorted bool
}

// add appends a change, and cuts a large backlog down to each key's newest. It cuts nothing
// while the backlog fits in window, since cursors are promised each of those changes.
func (b *backlog) add(e *Entry, window int) {
	b.sorted = len(b.entries) == 0 || b.sorted && b.entries[len(b.entries)-1].Key < e.Key
	b.entries = append(b.entries, e)
	b.bytes += e.memory()
	if b.bytes > max(minBacklog, 2*b.bytesAfterCut) && len(b.entries) > window {
		b.keepNewest()
	}
}

// take empties the backlog.
func (b *backlog) take() []*Entry {
	entries := b.entries
	*b = backlog{}
	return entries
}

// putBack takes back the entries of a commit that failed.
func (b *backlog) putBack(entries []*Entry) {
	for _, e := range entries {
		b.bytes += e.memory()
	}
	b.entries, b.sorted = append(entries, b.entries...), false
}

func (b *backlog) keepNewest() {
	if b.sorted {
		b.bytesAfterCut = b.bytes
		return
	}
	// This works in place, since n never writes ahead of the loop.
	n := newestByKey{entries: b.entries[:0]}
	n.reserve(len(b.entries))
	for _, e := range b.entries {
		if old := n.add(e); old != nil {
			e.first = old.first
			b.bytes -= old.memory()
		}
	}
	b.entries, b.bytesAfterCut = n.take(), b.bytes
}

// trimBacklogLocked is called after a failed commit, with the store's mu held. It drops
// replaced changes. It also drops the deletions of keys that the file does not have, or keys
// that come and go would pile up. The entries in unsynced count as being in the file.
func (t *Table) trimBacklogLocked(unsynced []*Entry) {
	b := &t.backlog
	b.keepNewest()
	var pending map[string]bool
	inFile := func(e *Entry) bool {
		if t.cfg.Lag > 0 {
			return !e.first
		}
		if pending == nil {
			pending = make(map[string]bool, len(unsynced))
			for _, e := range unsynced {
				pending[e.Key] = true
			}
		}
		return pending[e.Key] || t.Get(e.Key) != nil
	}
	b.entries = slices.DeleteFunc(b.entries, func(e *Entry) bool {
		needless := e.Value == "" && !inFile(e)
		if needless {
			b.bytes -= e.memory()
		}
		return needless
	})
	b.bytesAfterCut = b.bytes
}
