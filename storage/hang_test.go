package storage

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowDisk makes each commit wait for a value on the channel, or for its closing.
func slowDisk(cfg *Config) chan<- error {
	finish := make(chan error)
	cfg.fault = at("last sync", func() error { return <-finish })
	return finish
}

func TestSyncGivesUpOnAHungCommit(t *testing.T) {
	cfg := testConfig(t)
	synctest.Test(t, func(t *testing.T) {
		disk := slowDisk(&cfg)
		s, start := open(t, cfg), time.Now()
		for range 1000 {
			s.Table("t").Put("k", "v")
			if err := s.Sync(); !errors.Is(err, errStalled) {
				t.Fatalf("Sync = %v", err)
			}
		}
		if took := time.Since(start); took != syncTimeout {
			t.Errorf("the calls waited for %v in all, want %v", took, syncTimeout)
		}

		s.Table("t").Put("k", "last")
		close(disk)
		synctest.Wait()
		must(t, s.Sync())
		if got := contents(reopened(t, cfg).Table("t")); got["k"] != "last" {
			t.Errorf("the file has %v", got)
		}
	})
}

func TestSyncOutlastsCommitsThatAreOnlySlow(t *testing.T) {
	cfg := testConfig(t)
	cfg.fault = at("last sync", func() error { time.Sleep(syncTimeout - time.Millisecond); return nil })
	synctest.Test(t, func(t *testing.T) {
		s := open(t, cfg)
		s.Table("t").Put("under way", "v")
		synctest.Wait()
		s.Table("t").Put("next", "v")
		must(t, s.Sync())
		if got := contents(s.Table("t")); len(got) != 2 {
			t.Errorf("the table has %v", got)
		}
	})
}

func TestSlowStartWithholdsEntriesJustUntilItsLastCommit(t *testing.T) {
	// The start makes two commits. Any number of them may end between Sync and Withhold.
	for early := range 3 {
		cfg := testConfig(t)
		synctest.Test(t, func(t *testing.T) {
			disk := slowDisk(&cfg)
			defer close(disk)
			table := open(t, cfg).Table("t")
			table.Put("a", "restart")
			synctest.Wait()
			table.Put("b", "restart")
			if err := table.store.Sync(); !errors.Is(err, errStalled) {
				t.Fatalf("Sync = %v", err)
			}
			for finished := range 3 {
				if finished == early {
					table.Withhold()
				}
				if want := finished >= early && finished < 2; table.Withheld() != want {
					t.Errorf("Withhold after %d commits: Withheld is %v after %d", early, !want, finished)
				}
				if finished < 2 {
					disk <- nil
					synctest.Wait()
				}
			}
		})
	}
}

func TestLaterSyncsDoNotProlongWithholding(t *testing.T) {
	cfg := testConfig(t)
	synctest.Test(t, func(t *testing.T) {
		disk := slowDisk(&cfg)
		defer close(disk)
		s := open(t, cfg)
		s.Table("lag").Put("k", "v")
		_ = s.Sync()
		s.Table("t").Withhold()
		s.Table("lag").Put("k", "w")
		_ = s.Sync()
		disk <- nil
		synctest.Wait()
		if s.Table("t").Withheld() {
			t.Error("the entries are still withheld")
		}
	})
}

func TestCloseGivesUpOnAHungCommit(t *testing.T) {
	for mebibytes, want := range map[int]time.Duration{0: closeTimeout, 2: closeTimeout + 2*time.Second} {
		cfg := testConfig(t)
		synctest.Test(t, func(t *testing.T) {
			hung := cfg
			disk := slowDisk(&hung)
			s, start := open(t, hung), time.Now()
			s.Table("lag").Put("k", "v"+string(make([]byte, mebibytes<<20)))
			if err := s.Close(); !errors.Is(err, errStalled) || time.Since(start) != want {
				t.Errorf("Close = %v after %v, want %v", err, time.Since(start), want)
			}
			close(disk)
			synctest.Wait()
			if open(t, cfg).Table("lag").Get("k") == nil {
				t.Error("the commit was lost, although the disk came back")
			}
		})
	}
}

func TestAwaitCommitIsAnsweredIfItComesAsAFlushBegins(t *testing.T) {
	cfg := testConfig(t)
	cfg.CommitInterval = time.Second
	synctest.Test(t, func(t *testing.T) {
		s := open(t, cfg)
		for _, value := range []string{"committed at once", "waits for the interval"} {
			s.Table("t").Put("k", value)
			synctest.Wait()
		}
		var answered atomic.Bool
		go func() { answered.Store(s.AwaitCommit(t.Context()) == nil) }()
		synctest.Wait()

		// This is the next step of a flush that began just before the call, and so does not answer it.
		s.takeBatches(nil)
		time.Sleep(2 * cfg.CommitInterval)
		if !answered.Load() {
			t.Error("AwaitCommit still waits, although the writer is idle")
		}
	})
}
