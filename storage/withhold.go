package storage

// Withhold hides the table's entries from Head, Snapshot, Follow and History until the next
// commit succeeds. Get, From and Size still show them. It is for entries that are out of date
// until changes that could not be committed are on disk.
//
// Call it after Open or a failed Sync, before any cursor exists. After a failed Sync it lasts
// until the changes made before that Sync are committed, and does nothing if they already are.
//
// Meanwhile Head is zero and snapshots are empty. Afterwards every follower is
// woken, and one that began at that Head gets the current entry of each key
// that it watches.
func (t *Table) Withhold() {
	s := t.store
	s.mu.Lock()
	defer s.mu.Unlock()
	hadTrouble := s.stats.Failures > 0 || s.flushes.overdue > 0
	if hadTrouble && s.stats.Err == nil && s.flushes.succeeded >= s.flushes.overdue {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.withheld, t.revealAt = true, s.flushes.overdue
}

// Withheld reports whether [Table.Withhold] is still in effect.
func (t *Table) Withheld() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.withheld
}

// reveal ends Withhold after a flush has succeeded. A slow flush that was already under
// way when Sync was called does not count, since it lacks the latest changes.
func (t *Table) reveal(flush uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.withheld || flush < t.revealAt {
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
