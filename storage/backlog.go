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
}

// add cuts nothing while cursors would be owed every change.
func (b *backlog) add(e *Entry, window int) {
	b.entries = append(b.entries, e)
	if b.bytes += e.size() + entryOverhead; b.bytes > max(minBacklog, 2*b.settled) && len(b.entries) > window {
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
	b.entries = append(entries, b.entries...)
	b.keepNewest()
}

func (b *backlog) keepNewest() {
	newest := make(map[string]*Entry, len(b.entries))
	for _, e := range b.entries {
		newest[e.Key] = e
	}
	b.entries = slices.DeleteFunc(b.entries, func(e *Entry) bool { return newest[e.Key] != e })
	b.bytes = 0
	for _, e := range b.entries {
		b.bytes += e.size() + entryOverhead
	}
	b.settled = b.bytes
}
