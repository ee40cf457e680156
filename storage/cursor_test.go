package storage

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A bareTable is a table without a disk, whose changes show at once.
type bareTable struct{ *Table }

func newBareTable() bareTable { return bareTable{newTable(nil, TableConfig{})} }

func (t bareTable) put(key, value string) { t.apply(&Entry{Seq: t.head + 1, Key: key, Value: value}) }

func (t bareTable) follow(keys ...string) *Cursor {
	c := t.Follow(Position{DeletedAfter: t.Head()}, func() {})
	c.WatchAll(len(keys) == 0)
	for _, key := range keys {
		c.Watch(key, true)
	}
	return c
}

func drain(c *Cursor) (all []*Entry, err error) {
	buf := make([]*Entry, 100)
	for {
		n, err := c.Next(buf, math.MaxUint64)
		if n == 0 {
			return all, err
		}
		all = append(all, buf[:n]...)
	}
}

func TestCursorEndsWithEveryCurrentEntryInOrder(t *testing.T) {
	type reader struct {
		*Cursor
		keys []string
		seen map[string]string
		last uint64
	}
	rapid.Check(t, func(t *rapid.T) {
		table, key := newBareTable(), rapid.SampledFrom([]string{"a", "b", "c", "d"})
		var readers []*reader
		note := func(r *reader, entries []*Entry) {
			for _, e := range entries {
				if e.Seq <= r.last {
					t.Fatalf("seq %d after %d", e.Seq, r.last)
				}
				r.last, r.seen[e.Key] = e.Seq, e.Value
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				k := key.Draw(t, "key")
				for i := range rapid.SampledFrom([]int{1, 1, 1, 2, 2, maxPicked + 1, window / 3}).Draw(t, "times") {
					table.put(k, fmt.Sprint(i))
				}
			},
			"delete": func(t *rapid.T) { table.put(key.Draw(t, "key"), "") },
			"open": func(t *rapid.T) {
				keys := rapid.SliceOfN(key, 0, 2).Draw(t, "keys")
				readers = append(readers, &reader{Cursor: table.follow(keys...), keys: keys, seen: map[string]string{}})
			},
			"read": func(t *rapid.T) {
				for _, r := range readers {
					buf := make([]*Entry, rapid.IntRange(1, 300).Draw(t, "n"))
					n, _ := r.Next(buf, table.head-rapid.Uint64Range(0, min(table.head, 2)).Draw(t, "short"))
					note(r, buf[:n])
				}
			},
		})
		for _, r := range readers {
			rest, err := drain(r.Cursor)
			note(r, rest)
			want := contents(table.Table)
			maps.DeleteFunc(want, func(k, _ string) bool { return len(r.keys) > 0 && !slices.Contains(r.keys, k) })
			maps.DeleteFunc(r.seen, func(_, v string) bool { return v == "" })
			if err != nil || !maps.Equal(r.seen, want) || r.Position() != table.head {
				t.Fatalf("reader of %v has %v at %d (%v), want %v at %d", r.keys, r.seen, r.Position(), err, want, table.head)
			}
		}
	})
}

func TestCursorSkipsOnlyBeyondTheWindow(t *testing.T) {
	for _, keys := range [][]string{nil, {"k"}} {
		table := newBareTable()
		c := table.follow(keys...)
		for _, changes := range []int{window, 20 * window} {
			for range changes {
				table.put("k", "v")
			}
			if got, err := drain(c); len(got) != window || err != nil {
				t.Errorf("watching %v, %d behind: got %d changes (%v), want %d", keys, changes, len(got), err, window)
			}
		}
		if len(table.log) > 2*window {
			t.Errorf("the log holds %d changes of one key", len(table.log))
		}
	}
}

func TestCursorOwedAForgottenDeletionIsLost(t *testing.T) {
	table := newBareTable()
	slow, narrow := table.follow(), table.follow("0")
	for i := range 3 * window {
		table.put(fmt.Sprint(i), "v")
		table.put(fmt.Sprint(i), "")
	}
	if _, err := drain(slow); !errors.Is(err, ErrLost) {
		t.Errorf("the slow reader got %v, want ErrLost", err)
	}
	if got, err := drain(narrow); len(got) == 0 || got[len(got)-1].Value != "" || err != nil {
		t.Errorf("the reader of one key got %v, %v; want its deletion", got, err)
	}
	if got, err := drain(table.follow()); len(got) != 0 || err != nil {
		t.Errorf("a new reader got %d entries, %v; want none", len(got), err)
	}
}

func TestOnlyAKeysWatchersAreWoken(t *testing.T) {
	table, woken := newBareTable(), []string{}
	for _, key := range []string{"a", "b", "c"} {
		c := table.Follow(Position{}, func() { woken = append(woken, key) })
		c.Watch(key, true)
		if key == "c" {
			c.Close()
		}
	}
	table.put("b", "v")
	table.put("c", "v")
	if !slices.Equal(woken, []string{"b"}) {
		t.Errorf("woke %v, want b", woken)
	}
}

func TestSnapshotIsInOrderOfChange(t *testing.T) {
	for _, n := range []int{10, 4 * maxPicked} {
		table := newBareTable()
		var want []string
		for i := n; i > 0; i-- {
			table.put(fmt.Sprint("b/", i), "v")
			table.put(fmt.Sprint("a/", i), "v")
			want = append(want, fmt.Sprint("a/", i))
		}
		wide, exact := table.Snapshot("a/", false), table.Snapshot("a/1", true)
		table.put(want[0], "replaced before it is read")

		for c, want := range map[*Cursor][]string{wide: want[1:], exact: {"a/1"}} {
			entries, _ := drain(c)
			var got []string
			for _, e := range entries {
				got = append(got, e.Key)
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %.80s, want %.80s", strings.Join(got, " "), strings.Join(want, " "))
			}
		}
	}
}
