package storage

import (
	"fmt"
	"testing"
)

func TestCountAfterCountsEachChangedKeyOnce(t *testing.T) {
	table := newBareTable()
	table.put("old", "1")
	seq := table.Head()
	for i := range 9000 {
		table.put(fmt.Sprint(i%5000), "1")
	}
	for after, want := range map[uint64]int{0: 5001, seq: 5000, table.Head(): 0} {
		if got := table.CountAfter(after); got != want {
			t.Errorf("after %d: got %d keys, want %d", after, got, want)
		}
	}
}
