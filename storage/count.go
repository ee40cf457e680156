package storage

// CountAfter returns how many keys have changed since a seq: what a reader there has yet to read.
func (t *Table) CountAfter(seq uint64) (keys int) {
	for {
		// The lock is released after each slice, so that a long log does not hold up a commit.
		t.mu.Lock()
		rest := t.log[t.afterLocked(seq):]
		slice := rest[:min(len(rest), 4096)]
		for _, e := range slice {
			if !e.replaced {
				keys++
			}
			seq = e.Seq
		}
		t.mu.Unlock()
		if len(slice) == len(rest) {
			return keys
		}
	}
}
