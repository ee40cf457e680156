package storage

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// testConfig has a table "t" that commits first and a table "lag" that does not.
func testConfig(t testing.TB) Config {
	return Config{
		Path:   filepath.Join(t.TempDir(), "data", "test.db"),
		Tables: []TableConfig{{Name: "t", History: 64 << 10, Salvage: keepAll}, {Name: "lag", Lag: time.Second, Salvage: keepAll}},
		Log:    slog.New(slog.DiscardHandler),
	}
}

func open(t testing.TB, cfg Config) *Store {
	t.Helper()
	s, err := Open(cfg)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shortOr picks the size of a heavy test.
func shortOr(short, full int) int {
	if testing.Short() {
		return short
	}
	return full
}

var errFull = errors.New("disk full")

// at makes a fault for one step.
func at(step string, fault func() error) func(string) error {
	return func(reached string) error {
		if reached != step {
			return nil
		}
		return fault()
	}
}

func failWhile(full *atomic.Bool, step string) func(string) error {
	return at(step, func() error {
		if full.Load() {
			return errFull
		}
		return nil
	})
}

func keepAll(_, value string, _ bool) string { return value }

func contents(t *Table) map[string]string {
	all := map[string]string{}
	for e := range t.From("") {
		all[e.Key] = e.Value
	}
	return all
}

// crash returns the config of a copy of the files as they are now.
func crash(t testing.TB, cfg Config) Config {
	dir := filepath.Join(t.TempDir(), "copy")
	must(t, os.CopyFS(dir, os.DirFS(filepath.Dir(cfg.Path))))
	cfg.Path = filepath.Join(dir, filepath.Base(cfg.Path))
	return cfg
}

func TestChangeIsOnDiskBeforeAReaderSeesIt(t *testing.T) {
	cfg := testConfig(t)
	committing, release := make(chan struct{}), make(chan struct{})
	held := cfg
	held.fault = at("write", func() error { close(committing); <-release; return nil })
	s := open(t, held)
	table := s.Table("t")

	table.Put("k", "v")
	<-committing
	if e := table.Get("k"); e != nil {
		t.Errorf("read %v before its commit", e)
	}
	close(release)
	must(t, s.Sync())
	if table.Get("k") == nil || open(t, crash(t, cfg)).Table("t").Get("k") == nil {
		t.Error("the change is missing after its commit")
	}
}

func TestSeqIsNeverGivenOutAgain(t *testing.T) {
	for name, lose := range map[string]func(path string) error{
		"crash":         func(string) error { return nil },
		"lost database": os.Remove,
		"lost ceiling":  func(path string) error { return os.Remove(path + ".seq") },
	} {
		t.Run(name, func(t *testing.T) {
			cfg := testConfig(t)
			s := open(t, cfg)
			s.Table("t").Put("k", "v")
			s.Table("t").Delete("k")
			must(t, s.Sync())

			cfg = crash(t, cfg)
			must(t, lose(cfg.Path))
			again := open(t, cfg)
			again.Table("t").Put("k", "w")
			must(t, again.Sync())
			if seq := again.Table("t").Head(); seq <= 2 || again.ID() != s.ID() {
				t.Errorf("seq %d of store %s follows seq 2 of store %s", seq, again.ID(), s.ID())
			}
		})
	}
}

func TestOrderlyRestartLeavesNoGap(t *testing.T) {
	cfg := testConfig(t)
	s := open(t, cfg)
	s.Table("lag").Put("a", "1")
	must(t, s.Close())
	table := open(t, cfg).Table("lag")
	table.Put("b", "2")
	if a, b := table.Get("a"), table.Get("b"); a == nil || a.Seq != 1 || b.Seq != 2 {
		t.Errorf("got %v and %v, want seq 1 and 2", a, b)
	}
}

func TestCommitsKeepTheirInterval(t *testing.T) {
	cfg := testConfig(t)
	cfg.CommitInterval = time.Minute
	synctest.Test(t, func(t *testing.T) {
		s := open(t, cfg)
		after := func(d time.Duration, want uint64, why string) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if got := s.Stats().Commits; got != want {
				t.Fatalf("%s: %d commits, want %d", why, got, want)
			}
		}
		s.Table("t").Put("a", "1")
		after(0, 1, "the first change")
		s.Table("t").Put("b", "1")
		s.Table("t").Put("c", "1")
		after(time.Minute-1, 1, "within the interval")
		after(1, 2, "at its end")
		after(time.Hour, 2, "idle")
		s.Table("lag").Put("a", "1")
		after(time.Second-1, 2, "within the lag")
		after(1, 3, "at its end")
	})
}

func TestFailingCommitsKeepEachKeysNewestChange(t *testing.T) {
	cfg := testConfig(t)
	var full atomic.Bool
	cfg.fault = failWhile(&full, "write")
	synctest.Test(t, func(t *testing.T) {
		s := open(t, cfg)
		table, want := s.Table("t"), map[string]string{}
		full.Store(true)
		for i := range 300_000 {
			key, value := fmt.Sprint(i%10), fmt.Sprint(i)
			table.Put(key, value)
			want[key] = value
		}
		if n := s.Stats().Backlog; n > minBacklog/entryOverhead {
			t.Errorf("%d changes of 10 keys wait", n)
		}
		if err := s.Sync(); !errors.Is(err, errFull) || s.Stats().Backlog != 10 || table.Head() != 0 {
			t.Errorf("Sync = %v with %+v and head %d", err, s.Stats(), table.Head())
		}

		full.Store(false)
		time.Sleep(retryInterval)
		synctest.Wait()
		if got := contents(table); !maps.Equal(got, want) || s.Stats().Err != nil {
			t.Errorf("after the retry: %v and error %v, want %v", got, s.Stats().Err, want)
		}
	})
}

func TestFileStaysBoundedUnderChurn(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes 60 MB")
	}
	t.Parallel()
	for _, name := range []string{"t", "lag"} {
		cfg := testConfig(t)
		s := open(t, cfg)
		random, want := rand.New(rand.NewPCG(1, 2)), map[string]string{}
		// Each round makes 0.2 MB of changes to 0.4 MB of entries.
		for round := range 150 {
			for i := range 1000 {
				key, value := fmt.Sprint(random.IntN(2000)), fmt.Sprint(round, i, strings.Repeat("x", 200))
				if i%10 == 0 {
					value = ""
				}
				s.Table(name).Put(key, value)
				want[key] = value
			}
			must(t, s.Sync())
			maps.DeleteFunc(want, func(_, value string) bool { return value == "" })
			// Some of these crashes come in the middle of a checkpoint.
			if round%17 == 0 && !maps.Equal(contents(reopened(t, cfg).Table(name)), want) {
				t.Fatalf("table %s is wrong after a crash in round %d", name, round)
			}
		}
		info, err := os.Stat(cfg.Path)
		must(t, err)
		if info.Size() > 6<<20 {
			t.Errorf("table %s: the file has grown to %d bytes", name, info.Size())
		}
	}
}

func TestDeletionsDoNotKeepACheckpointRunning(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes many large commits")
	}
	t.Parallel()
	s := open(t, testConfig(t))
	for _, table := range s.tables {
		for i := range 5000 {
			key := fmt.Sprint(i, strings.Repeat("k", 1000))
			table.Put(key, "v")
			table.Delete(key)
		}
		for i := range 100 {
			table.Put("a", fmt.Sprint(i))
			must(t, s.Sync())
		}
		if table.planCheckpoint() != nil {
			t.Errorf("table %s is still being rewritten", table.cfg.Name)
		}
	}
	if kept := s.Table("lag").deleted; kept > 1<<20 {
		t.Errorf("%d bytes of deletions are kept for no cursor", kept)
	}
}

func TestLargeChangesWithinTheWindowAllArrive(t *testing.T) {
	t.Parallel()
	cfg := testConfig(t)
	cfg.CommitInterval = time.Hour
	s := open(t, cfg)
	c := bareTable{s.Table("t")}.follow()
	for range 3000 {
		s.Table("t").Put("k", strings.Repeat("v", 4000))
	}
	must(t, s.Sync())
	if got, err := drain(c); len(got) != 3000 {
		t.Errorf("got %d of 3000 changes, %v", len(got), err)
	}
}
