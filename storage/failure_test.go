package storage

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// reopened fails unless a copy of the files opens without a salvage.
func reopened(t *testing.T, cfg Config) *Store {
	t.Helper()
	cfg = crash(t, cfg)
	cfg.fault = func(step string) error { return fmt.Errorf("reached step %q", step) }
	return open(t, cfg)
}

func TestSyncDoesNotHastenRetries(t *testing.T) {
	cfg := testConfig(t)
	var full atomic.Bool
	cfg.fault = failWhile(&full, "write")
	synctest.Test(t, func(t *testing.T) {
		s, start := open(t, cfg), time.Now()
		full.Store(true)
		s.Table("lag").Put("k", "v")
		for range 5 {
			if err := s.Sync(); !errors.Is(err, errFull) {
				t.Fatalf("Sync = %v", err)
			}
		}
		if n, took := s.Stats().Failures, time.Since(start); n != 5 || took != 4*retryInterval {
			t.Errorf("%d attempts in %v", n, took)
		}
		full.Store(false)
		must(t, s.Sync())
	})
}

func TestKeysThatComeAndGoDoNotPileUp(t *testing.T) {
	for _, step := range []string{"write", "last sync"} {
		for _, name := range []string{"t", "lag"} {
			cfg := testConfig(t)
			var full atomic.Bool
			cfg.fault = failWhile(&full, step)
			synctest.Test(t, func(t *testing.T) {
				s := open(t, cfg)
				table := s.Table(name)
				table.Put("stored", "v")
				must(t, s.Sync())
				full.Store(true)
				table.Put("perhaps stored", "v")
				_ = s.Sync()
				table.Put("stored", "w")
				table.Delete("stored")
				table.Delete("perhaps stored")
				for round := range 10 {
					for i := range 1000 {
						table.Put(fmt.Sprint(round, i), "v")
						table.Delete(fmt.Sprint(round-1, i))
					}
					_ = s.Sync()
					if n := s.Stats().Backlog; n > 1002 || table.index.len > 6000 {
						t.Fatalf("%s, %s: %d changes wait, %d keys are held", step, name, n, table.index.len)
					}
				}
				full.Store(false)
				must(t, s.Sync())
				if got := contents(reopened(t, cfg).Table(name)); len(got) != 1000 || !maps.Equal(got, contents(table)) {
					t.Errorf("%s, %s: the file has %d keys", step, name, len(got))
				}
			})
		}
	}
}

func TestCommitWhoseLastSyncFailedIsNeitherShownNorRepeated(t *testing.T) {
	cfg := testConfig(t)
	var full atomic.Bool
	cfg.fault = failWhile(&full, "last sync")
	synctest.Test(t, func(t *testing.T) {
		s := open(t, cfg)
		table := s.Table("t")
		c := follow(table, Position{})
		full.Store(true)
		for _, value := range []string{"1", "2"} {
			table.Put("k", value)
			if err := s.Sync(); err == nil || table.Head() != 0 {
				t.Fatalf("Sync = %v, and the head is %d", err, table.Head())
			}
		}
		full.Store(false)
		must(t, s.Sync())
		if got, _ := drain(c); values(got) != "1 2" {
			t.Errorf("the reader got %s", values(got))
		}
		if got := history(t, reopened(t, cfg).Table("t"), "k", 9); got != "2 1" {
			t.Errorf("the file has %s", got)
		}
	})
}

func TestWithheldEntriesArriveAfterTheNextCommit(t *testing.T) {
	sp := newSpecimen(t, 60)
	cfg := sp.place(t, withoutHeader(sp.database)) // so that the table has a horizon
	var full atomic.Bool
	cfg.fault = failWhile(&full, "write")
	synctest.Test(t, func(t *testing.T) {
		s := open(t, cfg)
		table := s.Table("t")
		var keys []string
		for e := range table.From("") {
			keys = append(keys, e.Key)
		}
		full.Store(true)
		table.Put(keys[0], "restart")
		table.Delete(keys[1])
		_ = s.Sync()
		table.Withhold()

		var woken [2]atomic.Bool
		all, one := table.Follow(Position{}, func() { woken[0].Store(true) }), table.Follow(Position{}, func() { woken[1].Store(true) })
		all.WatchAll(true)
		one.Watch(keys[2], true)
		_ = s.Sync()
		for _, c := range []*Cursor{all, one, table.Snapshot("", false)} {
			if got, err := drain(c); len(got) > 0 || err != nil || c.Position() != 0 || table.Head() != 0 || history(t, table, keys[0], 1) != "" {
				t.Fatalf("while withheld: %v, %v at %d of %d", got, err, c.Position(), table.Head())
			}
		}

		full.Store(false)
		must(t, s.Sync())
		table.Withhold() // this comes too late to hide anything
		want := contents(table)
		for c, want := range map[*Cursor]map[string]string{all: want, follow(table, Position{}): want, one: {keys[2]: want[keys[2]]}} {
			entries, err := drain(c)
			got := map[string]string{}
			for _, e := range entries {
				got[e.Key] = e.Value
			}
			if err != nil || len(entries) != len(want) || !maps.Equal(got, want) {
				t.Errorf("got %d entries and %v, want %d", len(entries), err, len(want))
			}
		}
		if !woken[0].Load() || !woken[1].Load() {
			t.Error("a follower was not woken")
		}
	})
}

func TestCommitThatHangsIsReported(t *testing.T) {
	cfg := testConfig(t)
	synctest.Test(t, func(t *testing.T) {
		answer := make(chan error)
		cfg.fault = at("last sync", func() error { return <-answer })
		s := open(t, cfg)
		s.Table("t").Put("k", "v")
		for _, want := range []error{nil, errStalled} {
			time.Sleep(stallTime * 2 / 3)
			if err := s.Stats().Err; !errors.Is(err, want) {
				t.Errorf("Err = %v, want %v", err, want)
			}
		}
		close(answer)
		time.Sleep(2 * stallTime)
		must(t, s.Stats().Err)
	})
}

func TestLinkedDatabaseStaysWhereItIs(t *testing.T) {
	t.Parallel()
	linked, cfg := testConfig(t), testConfig(t)
	linked.Path = filepath.Join(t.TempDir(), "link.db")
	must(t, os.Symlink(cfg.Path, linked.Path))
	if s, err := Open(linked); err == nil {
		t.Error("a link to a disk that is not mounted was taken for a new store")
		must(t, errors.Join(s.Close(), os.Remove(linked.Path), os.Symlink(cfg.Path, linked.Path)))
	}

	must(t, open(t, cfg).Close())
	writeFile(t, cfg.Path, withoutHeader(readFile(t, cfg.Path)))
	s := open(t, linked)
	saved := backup(t, s)
	must(t, errors.Join(s.Close(), Restore(linked, bytes.NewReader(saved))))
	if _, err := os.Readlink(linked.Path); err != nil || len(folder(t, linked)) != 1 {
		t.Errorf("the database has moved to the link's folder: %v", err)
	}
}

func TestBacklogStaysSmallBetweenRetries(t *testing.T) {
	cfg := testConfig(t)
	var full atomic.Bool
	cfg.fault = failWhile(&full, "write")
	synctest.Test(t, func(t *testing.T) {
		s, value := open(t, cfg), string(make([]byte, 4096))
		full.Store(true)
		s.Table("t").Put("k", value)
		synctest.Wait()
		for range window - 1 {
			s.Table("t").Put("k", value)
		}
		if n := s.Stats().Backlog; n*len(value) > minBacklog {
			t.Errorf("%d changes to one key wait for the retry", n)
		}
	})
}
