package storage

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"
	"sync"
	"time"
)

const (
	// window is how many changes a cursor may trail by and still get each one,
	// and how many deletions are remembered for those that trail further.
	window = 10_000

	// entryOverhead is roughly what an entry costs in memory beside its text.
	entryOverhead = 64
)

// TableConfig describes a table.
type TableConfig struct {
	Name string

	// Lag, if set, shows changes to readers at once and commits them within
	// this time, with other tables' changes if there are any. Such a table
	// keeps no replaced or deleted entries, so it is for Snapshot, not Follow.
	Lag time.Duration

	// History is how many bytes at the journal's end checkpoints leave whole.
	History int

	// Salvage is asked about each entry that comes from a damaged file or, with
	// whole set, from a backup. It returns the value to keep, or "" to drop the
	// entry. If it is nil, the whole table is dropped. After damage an entry
	// need not be the key's last: what was lost may have replaced or deleted it.
	Salvage func(key, value string, whole bool) string
}

// An Entry is one change to a key. Entries are shared: do not modify them.
type Entry struct {
	Seq   uint64
	Key   string
	Value string // empty for a deletion

	// replaced is set once the key has a later entry. It is guarded by the table's mu.
	replaced bool

	// first says that the key had no value before this change, nor before the earlier changes
	// that the backlog has dropped for it. It is only set in a table with a Lag, and is
	// guarded by the store's mu.
	first bool
}

func (e *Entry) size() int { return len(e.Key) + len(e.Value) }

func (e *Entry) memory() int { return e.size() + entryOverhead }

func bySeq(a, b *Entry) int { return cmp.Compare(a.Seq, b.Seq) }

// A Table maps keys to their latest entry, and remembers the order of changes.
type Table struct {
	cfg     TableConfig
	store   *Store
	backlog backlog // guarded by store.mu
	journal journal // used only by the writer

	mu         sync.Mutex
	index      index    // holds the entries of log that are not replaced
	log        []*Entry // holds all recent changes by Seq, and older ones until a sweep
	head       uint64   // the latest Seq applied
	loaded     uint64   // the head at Open, up to which log lacks the replaced entries
	horizon    uint64   // deletions up to here may have been swept
	count      int      // keys that have a value
	size       int      // bytes of those keys and values
	deleted    int      // bytes of the deletions in index
	untilSweep int      // bytes that log may grow by before the next sweep

	// keepAfter is what [Table.KeepChangesAfter] was last given.
	keepAfter uint64

	withheld bool   // hides all entries from cursors
	revealAt uint64 // the first flush whose success ends that
	revealed uint64 // the head when it ended

	watchAll map[*Cursor]struct{}
	watchKey map[string]map[*Cursor]struct{}

	aggregates []func(value string, sign int) // see [Table.Aggregate]
}

func newTable(s *Store, cfg TableConfig) *Table {
	return &Table{
		cfg:       cfg,
		store:     s,
		keepAfter: math.MaxUint64,
		watchAll:  map[*Cursor]struct{}{},
		watchKey:  map[string]map[*Cursor]struct{}{},
	}
}

// load fills a new table with each key's newest entry, by Seq.
func (t *Table) load(entries []*Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.horizon, t.head = t.journal.horizon, t.journal.horizon
	for _, e := range entries {
		t.tallyLocked(e, +1)
		t.head = max(t.head, e.Seq)
	}
	t.index, t.log, t.loaded = newIndex(entries), slices.Clone(entries), t.head
	t.sweepLocked()
}

// Put numbers a change and queues it for the next commit. An empty value
// deletes the key.
func (t *Table) Put(key, value string) { t.PutWithin(key, value, t.cfg.Lag) }

// PutWithin is Put for a change whose commit may wait for longer than the
// table's Lag, and so is more likely to share another's.
func (t *Table) PutWithin(key, value string, lag time.Duration) {
	t.put(&Entry{Key: key, Value: value}, lag)
}

// PutEntry is Put for a new entry whose Key and Value the caller has set. The caller may keep
// the entry to read those two, which takes less memory than keeping both strings.
func (t *Table) PutEntry(e *Entry) { t.put(e, t.cfg.Lag) }

func (t *Table) put(e *Entry, lag time.Duration) {
	s := t.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return
	}
	s.seq++
	e.Seq = s.seq
	s.dueWithinLocked(lag)
	if t.cfg.Lag > 0 {
		t.apply(e)
	}
	uncut := t.window()
	if s.stats.Err != nil {
		// Otherwise each retry would encode a window of changes that its failure then drops.
		uncut = 0
	}
	t.backlog.add(e, uncut)
}

// Delete removes a key.
func (t *Table) Delete(key string) { t.Put(key, "") }

// Get returns the key's current entry, or nil.
func (t *Table) Get(key string) *Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.index.get(key); e != nil && e.Value != "" {
		return e
	}
	return nil
}

// Size returns how many keys have a value, and the bytes of both.
func (t *Table) Size() (keys, bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count, t.size
}

// Head returns the number of the latest change that readers can see.
func (t *Table) Head() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.visibleHeadLocked()
}

// Horizon returns the Seq after which every deletion is still kept: the least
// position from which a cursor is not lost.
func (t *Table) Horizon() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return min(t.horizon, t.visibleHeadLocked())
}

// From yields the current entries in key order, starting at first. The table
// may change meanwhile, also from within the loop.
func (t *Table) From(first string) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		page := make([]*Entry, 0, 256)
		for next := first; ; next = page[len(page)-1].Key + "\x00" {
			page = page[:0]
			t.mu.Lock()
			t.ascendLocked(next, func(e *Entry) bool {
				page = append(page, e)
				return len(page) < cap(page)
			})
			t.mu.Unlock()
			for _, e := range page {
				if !yield(e) {
					return
				}
			}
			if len(page) < cap(page) {
				return
			}
		}
	}
}

func (t *Table) ascendLocked(first string, visit func(*Entry) bool) {
	t.index.ascend(first, func(e *Entry) bool { return e.Value == "" || visit(e) })
}

// apply shows entries to readers.
func (t *Table) apply(entries ...*Entry) {
	// The lock is released after each slice, so that readers get their turn during a large
	// batch.
	for slice := range slices.Chunk(entries, 1024) {
		t.mu.Lock()
		for _, e := range slice {
			t.insertLocked(e)
			for c := range t.watchKey[e.Key] {
				c.offerLocked(e)
			}
		}
		for c := range t.watchAll {
			c.wake()
		}
		t.mu.Unlock()
	}
}

func (t *Table) insertLocked(e *Entry) {
	old := t.index.put(e)
	if old != nil {
		old.replaced = true
		t.tallyLocked(old, -1)
	}
	if t.cfg.Lag > 0 {
		e.first = old == nil || old.Value == ""
	}
	t.tallyLocked(e, +1)
	t.log = append(t.log, e)
	t.head = e.Seq
	t.untilSweep -= e.memory()
	if t.untilSweep < 0 {
		t.sweepLocked()
	}
}

// tallyLocked adds an entry to the totals, or with sign -1 takes it off.
func (t *Table) tallyLocked(e *Entry, sign int) {
	if e.Value == "" {
		t.deleted += sign * e.size()
		return
	}
	t.count += sign
	t.size += sign * e.size()
	for _, add := range t.aggregates {
		add(e.Value, sign)
	}
}

// sweepLocked drops from the log what no cursor is promised: the replaced entries and the
// oldest deletions, if they are outside the window.
func (t *Table) sweepLocked() {
	old := len(t.log) - t.window()
	surplus := t.index.len - t.count - t.window()
	kept, bytes := t.log[:0], 0
	for i, e := range t.log {
		switch {
		case i < old && e.replaced:
		case i < old && e.Value == "" && surplus > 0:
			surplus--
			t.index.delete(e.Key)
			t.deleted -= e.size()
			t.horizon = max(t.horizon, e.Seq)
		default:
			kept = append(kept, e)
			bytes += e.memory()
		}
	}
	clear(t.log[len(kept):])
	t.log = kept
	t.untilSweep = bytes/4 + 256<<10
}

// window returns how many of the latest changes, and how many deletions, the
// table keeps for cursors that follow it.
func (t *Table) window() int {
	if t.cfg.Lag > 0 {
		return 0
	}
	return window
}

// afterLocked returns the index in log of the first entry after seq.
func (t *Table) afterLocked(seq uint64) int {
	return sort.Search(len(t.log), func(i int) bool { return t.log[i].Seq > seq })
}
