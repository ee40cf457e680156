package tomlfile

import "fmt"

// A Key is a place in a file, for messages. The zero Key is the top level.
type Key struct {
	path  string // the names, joined by dots
	entry int    // the place in the innermost list, from 1; 0 outside any list
}

// Child returns the key called name in the table k.
func (k Key) Child(name string) Key {
	if k.path != "" {
		k.path += "."
	}
	k.path += name
	return k
}

// Entry returns the place of the list k's element with index i.
func (k Key) Entry(i int) Key {
	k.entry = i + 1
	return k
}

// String returns, for example, `"pool.max_workers"` or `"devices.url" (entry 2)`.
func (k Key) String() string {
	if k.entry == 0 {
		return fmt.Sprintf("%q", k.path)
	}
	return fmt.Sprintf("%q (entry %d)", k.path, k.entry)
}
