package storage

import (
	"strconv"
	"strings"
	"testing"
)

// expectChanges checks that the values after a Seq count up from first to last, and returns the last Seq.
func expectChanges(t *testing.T, table *Table, after uint64, first, last int) uint64 {
	t.Helper()
	for {
		entries, err := table.Changes(after)
		must(t, err)
		if len(entries) == 0 {
			break
		}
		for _, e := range entries {
			if e.Value != strconv.Itoa(first) {
				t.Fatalf("after seq %d comes %q, want %d", after, e.Value, first)
			}
			after, first = e.Seq, first+1
		}
	}
	if first != last+1 {
		t.Fatalf("the changes end with %d, want %d", first-1, last)
	}
	return after
}

func TestChangesSkipsNoneWhenFarBehindOrAfterACrash(t *testing.T) {
	cfg := testConfig(t)
	s := open(t, cfg)
	put := func(first, last int) {
		for i := first; i <= last; i++ {
			s.Table("t").Put(strconv.Itoa(i%7), strconv.Itoa(i))
		}
		must(t, s.Sync())
	}
	expectChanges(t, s.Table("t"), 0, 1, 0)
	put(1, 50)
	seq := expectChanges(t, s.Table("t"), 0, 1, 50)
	put(51, 3*window)
	expectChanges(t, s.Table("t"), seq, 51, 3*window)

	s = open(t, crash(t, cfg))
	put(3*window+1, 3*window+9)
	expectChanges(t, s.Table("t"), seq-20, 31, 3*window+9) // That is inside a frame.
}

func TestCheckpointsKeepTheChangesThatAReaderNeeds(t *testing.T) {
	const keys, valueSize = 1000, 1000 // A round of changes is far more than the table's History.
	s := open(t, testConfig(t))
	table := s.Table("t")
	rounds := func(n int) {
		for i := range n * keys {
			table.Put(strconv.Itoa(i%keys), strings.Repeat("x", valueSize))
			if i%100 == 99 {
				must(t, s.Sync())
			}
		}
	}
	changesAfter := func(seq uint64) (n int) {
		for {
			entries, err := table.Changes(seq)
			must(t, err)
			if len(entries) == 0 {
				return n
			}
			n, seq = n+len(entries), entries[len(entries)-1].Seq
		}
	}
	rounds(2)
	seq := table.Head()
	table.KeepChangesAfter(seq)
	rounds(2)
	table.loaded = table.Head() // The changes are now read from the file, as after a crash.
	if got := changesAfter(seq); got != 2*keys {
		t.Errorf("%d changes are left, want all %d", got, 2*keys)
	}
	rounds(4)
	if got := changesAfter(seq); got > 4*keys {
		t.Errorf("%d changes are held for a reader that has stopped", got)
	}
}
