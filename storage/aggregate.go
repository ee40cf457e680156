package storage

// Aggregate keeps a total over the table's values up to date, so that reading
// the total needs no scan. Add is called with sign +1 for each current value and
// for each that readers can see from then on, and with -1 for each that is
// replaced or deleted. It runs under the table's lock, before any cursor is
// woken, so it must be quick and must not use the table.
func (t *Table) Aggregate(add func(value string, sign int)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.aggregates = append(t.aggregates, add)
	// The log has the entries in the order of their allocation, so reading it misses the cache less than reading the index.
	for _, e := range t.log {
		if !e.replaced && e.Value != "" {
			add(e.Value, +1)
		}
	}
}
