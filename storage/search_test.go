package storage

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSearchFindsWhatAScanDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table, size := newBareTable(), rapid.SampledFrom([]int{0, 20, 2 * scanSlice}).Draw(t, "size")
		for i := range size {
			table.put(fmt.Sprintf("%05d", i*7919%size), "v")
		}
		// The wanted keys are the multiples of step.
		step := rapid.SampledFrom([]int{1, 3, stepsBeforeSeek + 1, 100}).Draw(t, "step")
		seek := func(key string) (string, bool) {
			var n int
			_, _ = fmt.Sscanf(strings.TrimLeft(key, "0"), "%d", &n) // Without digits, n is 0.
			return fmt.Sprintf("%05d", (n+step-1)/step*step), true
		}
		unwanted := func(e *Entry) bool {
			next, _ := seek(e.Key)
			return next != e.Key
		}
		table.put("00000", "")
		c := table.Search(seek)
		table.put("00009", "later")

		want := slices.DeleteFunc(slices.SortedFunc(table.From(""), bySeq), func(e *Entry) bool { return e.Value == "later" || unwanted(e) })
		got, err := drain(c)
		if len(want) > maxPicked {
			got = slices.DeleteFunc(got, unwanted)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %d entries (%v), want %d", len(got), err, len(want))
		}
	})
}

func TestCostFollowsWhatIsWantedAndNotTheTable(t *testing.T) {
	table := newBareTable()
	for i := range 5 * scanSlice {
		table.put(fmt.Sprintf("%05d", i), "v")
	}
	asked := 0
	found, _ := drain(table.Search(func(key string) (string, bool) {
		asked++
		return max(key, "09000"), key <= "09000"
	}))
	if len(found) != 1 || asked > 3 {
		t.Errorf("a search found %d entries, and asked about %d keys", len(found), asked)
	}

	// Each read looks at no more than scanSlice entries, so one that scans needs several.
	buf := make([]*Entry, 10)
	n, _, _ := table.follow("19000").read(buf, math.MaxUint64)
	if n != 1 {
		t.Errorf("a cursor on one key found %d entries in its first read", n)
	}
}
