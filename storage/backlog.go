package storage

import "slices"

// minBacklog is the memory that a backlog may take before it is cut down.
const minBacklog = 8 << 20

// A backlog is a table's changes that wait for a commit. It outgrows
// minBacklog and the window only if that many different keys have changed.
type backlog struct {
	entries []*Entry // by Seq
	bytes   int      // their memory
	settled int      // bytes after the last cut

	// sorted says that the keys rise, and so all differ. They do when a start
	// replaces every entry, where a cut would cost much and gain nothing.
	sorted bool
}

// add cuts nothing while cursors would be owed every change.
func (b *backlog) add(e *Entry, window int) {
	b.sorted = len(b.entries) == 0 || b.sorted && b.entries[len(b.entries)-1].Key < e.Key
	b.entries = append(b.entries, e)
	if b.bytes += e.memory(); b.bytes > max(minBacklog, 2*b.settled) && len(b.entries) > window {
		b.keepNewest()
	}
}

// take empties the backlog.
func (b *backlog) take() []*Entry {
	entries := b.entries
	*b = backlog{}
	return entries
}

// putBack returns entries whose commit failed.
func (b *backlog) putBack(entries []*Entry) {
	for _, e := range entries {
		b.bytes += e.memory()
	}
	b.entries, b.sorted = append(entries, b.entries...), false
}

func (b *backlog) keepNewest() {
	if b.sorted {
		b.settled = b.bytes
		return
	}
	n := newest{entries: b.entries[:0]} // in place: it never writes ahead of the loop
	n.reserve(len(b.entries))
	for _, e := range b.entries {
		if old := n.add(e); old != nil {
			e.first = old.first
			b.bytes -= old.memory()
		}
	}
	b.entries, b.settled = n.take(), b.bytes
}

// trimBacklogLocked follows a failed commit, with the store's mu held. Beside
// replaced changes it drops the deletions of keys that the file does not have,
// or keys that come and go would pile up. The file also has unsynced.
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
		void := e.Value == "" && !inFile(e)
		if void {
			b.bytes -= e.memory()
		}
		return void
	})
	b.settled = b.bytes
}
