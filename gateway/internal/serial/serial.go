// Package serial numbers the entries of a storage table from 1 up.
//
// # Guarantees
//
//   - A number that was committed is not given out again, even after its entry was
//     deleted or an older backup was restored.
package serial

import (
	"fmt"
	"strconv"

	"example.com/rollcall/storage"
)

const (
	// counterKey holds the last number given out. It sorts before every [Key].
	counterKey = "#"

	// outdated stands in place of a counter that came from a backup or a damaged file.
	outdated = "outdated"

	// First is the least key of a numbered entry.
	First = "0"
)

// Key returns the key of the entry with a number. Keys sort as their numbers do.
func Key(n uint64) string { return fmt.Sprintf("%020d", n) }

// Salvage is the [storage.TableConfig.Salvage] of a table with a [Counter]. It keeps every entry.
func Salvage(key, value string, _ bool) string {
	if key == counterKey {
		return outdated
	}
	return value
}

// A Counter gives out the numbers of one table. It serves one goroutine at a time.
type Counter struct {
	table *storage.Table
	last  uint64
}

// Open continues where the last run left off.
func Open(store *storage.Store, table *storage.Table) *Counter {
	c := &Counter{table: table}
	e := table.Get(counterKey)
	if e == nil {
		if keys, _ := table.Size(); keys == 0 {
			return c
		}
	} else if last, err := strconv.ParseUint(e.Value, 10, 64); err == nil {
		c.last = last
		return c
	}
	// Each number took a change of the store, whose own count goes on rising through a restore.
	c.last = store.Stats().Seq
	for e := range table.From(First) {
		n, _ := strconv.ParseUint(e.Key, 10, 64)
		c.last = max(c.last, n)
	}
	return c
}

// Next returns a new number. Put its entry afterwards, so that the counter is on disk no later.
func (c *Counter) Next() uint64 {
	c.last++
	c.table.Put(counterKey, strconv.FormatUint(c.last, 10))
	return c.last
}
