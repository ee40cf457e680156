package storage

// Withhold hides the table's entries from Head, Snapshot, Follow and History
// until the next commit succeeds. Get, From and Size still show them. It is for
// entries that are out of date until changes that could not be committed are.
//
// Call it after Open or a failed Sync, before any cursor exists. If commits have
// succeeded again since that Sync, it does nothing.
//
// Meanwhile Head is zero and snapshots are empty. Afterwards every follower is
// woken, and one that began at that Head gets the current entry of each key
// that it watches.
func (t *Table) Withhold() {
	s := t.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stats.Failures > 0 && s.stats.Err == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.withheld = true
}

// Withheld reports whether [Table.Withhold] is still in effect.
func (t *Table) Withheld() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.withheld
}

func (t *Table) reveal() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.withheld {
		return
	}
	t.withheld, t.revealed = false, t.head
	for c := range t.watchAll {
		c.wake()
	}
	for _, cursors := range t.watchKey {
		for c := range cursors {
			c.wake()
		}
	}
}

func (t *Table) visibleHeadLocked() uint64 {
	if t.withheld {
		return 0
	}
	return t.head
}
