package storage

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func values(entries []*Entry) string {
	var all []string
	for _, e := range entries {
		all = append(all, e.Value)
	}
	return strings.Join(all, " ")
}

func history(t *testing.T, table *Table, key string, limit int) string {
	t.Helper()
	entries, err := table.History(t.Context(), key, limit)
	must(t, err)
	return values(entries)
}

// churn commits rounds of changes that keep checkpoints running. In each, "round"
// is set in both tables. It calls check meanwhile, over and over.
func churn(t *testing.T, s *Store, check func()) {
	var done atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		defer done.Store(true)
		for round := range shortOr(40, 150) {
			for i := range 100 {
				s.Table("t").Put(fmt.Sprint(round%5, i), strings.Repeat("x", 500))
			}
			s.Table("t").Put("round", fmt.Sprint(round))
			s.Table("lag").Put("round", fmt.Sprint(round))
			if err := s.Sync(); err != nil {
				t.Error(err)
			}
		}
	})
	for !done.Load() {
		check()
	}
}

func TestHistoryGoesBackToTheLastDeletion(t *testing.T) {
	s := open(t, testConfig(t))
	table, key := s.Table("t"), "k\xF5"
	for i, value := range []string{"1", "2", "", "3", "4", "5", "6"} {
		table.Put(key, value)
		table.Put(key+"0", "\x02"+key)
		if i%4 == 3 {
			must(t, s.Sync())
		}
	}
	table.Put("deleted", "1")
	table.Delete("deleted")
	must(t, s.Sync())
	for limit, want := range map[int]string{0: "", 1: "6", 2: "6 5", 9: "6 5 4 3"} {
		if got := history(t, table, key, limit); got != want {
			t.Errorf("limit %d: got %q, want %q", limit, got, want)
		}
	}
	if got := history(t, table, "deleted", 9) + history(t, table, "unknown", 9); got != "" {
		t.Errorf("keys without a value have %q", got)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := table.History(ctx, key, 9); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled: %v", err)
	}
}

func TestHistoryHasNoGapWhileCheckpointsRun(t *testing.T) {
	t.Parallel()
	s := open(t, testConfig(t))
	table := s.Table("t")
	churn(t, s, func() {
		exists := table.Get("round") != nil
		rounds := strings.Fields(history(t, table, "round", 1000))
		if exists && len(rounds) == 0 {
			t.Fatal("no history")
		}
		for i, round := range rounds {
			if latest, _ := strconv.Atoi(rounds[0]); round != strconv.Itoa(latest-i) {
				t.Fatalf("got %v", rounds)
			}
		}
	})
}

// A pausing context runs a function wherever History asks whether to go on.
type pausing struct {
	context.Context
	pause func()
}

func (p pausing) Err() error { p.pause(); return nil }

func TestHistoryHoldsUpNoCommitAndCopiesNoOtherKey(t *testing.T) {
	s := open(t, testConfig(t))
	table := s.Table("t")
	table.Put("k", "1")
	for i := range 20_000 {
		table.Put(fmt.Sprint(i), "\x01k"+strings.Repeat("v", 40))
	}
	table.Put("k", "2")
	must(t, s.Sync())
	if n := testing.AllocsPerRun(1, func() { history(t, table, "k", 9) }); n > 200 {
		t.Errorf("%v allocations", n)
	}

	pauses := 0
	got, err := table.History(pausing{t.Context(), func() {
		pauses++
		table.Put(fmt.Sprint("large", pauses), strings.Repeat("v", 1<<20)) // outgrows the mapping
		must(t, s.Sync())
	}}, "k", 9)
	if values(got) != "2 1" || err != nil || pauses < 3 {
		t.Errorf("got %q and %v in %d slices", values(got), err, pauses)
	}
}
