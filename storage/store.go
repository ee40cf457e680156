// Package storage keeps tables of keys and values in memory and in one bbolt
// file, numbers every change, and lets readers follow the changes.
//
// # Guarantees
//
//   - A change is on disk before a reader sees it, unless its table has a Lag.
//   - One counter numbers the changes of all tables, and a number that was
//     committed is never given out again, however the process ended.
//   - A [Cursor] that is read to its end has returned the current entry of
//     every key that it watches, and never an older entry after a newer one.
//   - Put never waits for the disk or for a reader. While commits fail, they are
//     retried once a second, and the backlog is cut down to each key's newest
//     change, or to nothing for a key that came and went.
//   - The file stays within a constant factor of the current entries plus each
//     table's History, however many changes are made.
//   - A sound file opens on a full disk.
//   - A damaged file is kept aside and salvaged. No entry comes out of it that
//     was not put in, nor one whose deletion can still be read.
//   - A power cut during a salvage or [Restore] leaves what the next Open needs.
//   - A file that is locked, of a newer format or another program's bbolt file is
//     refused and left untouched. Any other file counts as a damaged database.
//   - Numbers go on rising after a salvage or restore, and a cursor from before
//     gets [ErrLost]. If that cannot be proven, [Store.ID] changes.
//   - A backup holds the state of one commit. Neither [Store.Backup] nor
//     [Table.History] holds up a commit.
//
// Damage is looked for at Open. A file that is changed from outside while it
// is open can crash the process.
//
// # Files
//
//	<Path>                 the database
//	<Path>.seq             the store's id, and the numbers it may have used
//	<Path>.new             the next database, while it is written
//	<Path>.corrupt-<n>     the latest three damaged databases
//	<Path>.before-restore-<n>  the databases that restores replaced
package storage

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"example.com/rollcall/internal/wakeup"
)

// Config describes a store.
type Config struct {
	// Path is the bbolt file. It and its folder are made if they are missing.
	// A symbolic link stands for its target, which must exist.
	Path string

	// CommitInterval is the least time from the start of one commit to the
	// start of the next. Changes made meanwhile share a commit.
	CommitInterval time.Duration

	// Tables lists the tables to open. Others in the file are left as they are,
	// but do not outlast a salvage or restore.
	Tables []TableConfig

	// Log hears when commits start and stop failing, and what was salvaged.
	Log *slog.Logger

	// OnCommit, if set, is told how long each successful commit took.
	OnCommit func(time.Duration)

	// fault, if set, can fail the named step of a commit or a rebuild.
	fault func(step string) error
}

func (c Config) withDefaults() Config {
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	// Or a rebuild would rename the link, and move the database to the link's disk.
	if isLink(c.Path) {
		if target, err := filepath.EvalSymlinks(c.Path); err == nil {
			c.Path = target
		}
	}
	return c
}

func (c Config) faultAt(step string) error {
	if c.fault == nil {
		return nil
	}
	return c.fault(step)
}

// ErrLocked is returned by [Open] and [Restore] when another process has the file open.
var ErrLocked = errors.New("locked by another process; is a gateway already running on it?")

var errClosed = errors.New("store is closed")

// A Store is an open database. Its methods are safe for concurrent use.
type Store struct {
	cfg     Config
	db      *bolt.DB
	tables  []*Table
	wake    wakeup.Signal // tells the writer that due, waiters or closing changed
	stopped chan struct{}

	// These are the writer's, once it runs.
	ceiling   *ceiling
	manifest  manifest // of the last commit
	unsettled *commit  // in the file, but not known to be on disk

	rewriting sync.Mutex   // held by a commit with a checkpoint, or by a backup to keep those off
	viewing   sync.RWMutex // shared by read transactions

	// mu also guards each table's backlog, and is taken before a table's mu.
	mu       sync.Mutex
	seq      uint64       // the last number given out
	due      time.Time    // when the backlog should be committed; zero if there is none
	waiters  []chan error // calls of Sync that the next commit answers
	flushing time.Time    // when the commit under way began; zero if there is none
	closing  bool
	stats    Stats
}

// Stats is a store's state at one moment.
type Stats struct {
	Seq      uint64 // the last number committed
	Commits  uint64 // since Open
	Failures uint64 // commits that failed, since Open
	Backlog  int    // changes that wait for a commit
	FileSize int64  // bytes in use
	Err      error  // why commits fail, or that one has hung for 30 s; otherwise nil
}

// Open opens or creates the store and loads its tables. A damaged file is
// salvaged, and one that is older than the store's last is treated as by
// [Restore]; both need room for a new file. Otherwise nothing has to be written.
func Open(cfg Config) (*Store, error) {
	s := &Store{cfg: cfg.withDefaults(), wake: wakeup.New(), stopped: make(chan struct{})}
	if err := s.open(); err != nil {
		return nil, fmt.Errorf("open database %s: %w", cfg.Path, err)
	}
	go s.write()
	return s, nil
}

// Table returns one of the tables named in the store's Config.
func (s *Store) Table(name string) *Table {
	for _, t := range s.tables {
		if t.cfg.Name == name {
			return t
		}
	}
	panic("storage: table " + name + " is not in the Config")
}

// ID names this store's history of numbers. Numbers from stores with different
// ids cannot be compared.
func (s *Store) ID() string { return s.ceiling.id }

// Sync commits the backlog now, whatever CommitInterval and Lag say, and
// returns that commit's error. While commits fail, it waits for the next retry.
func (s *Store) Sync() error {
	done := make(chan error, 1)
	s.mu.Lock()
	if s.closing {
		s.mu.Unlock()
		return errClosed
	}
	s.waiters = append(s.waiters, done)
	s.mu.Unlock()
	s.wake.Notify()
	return <-done
}

// Stats returns the store's counters.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	if waited := time.Since(s.flushing); !s.flushing.IsZero() && waited > stallTime {
		stats.Err = fmt.Errorf("%w for %v", errStalled, waited.Truncate(time.Second))
	}
	for _, t := range s.tables {
		stats.Backlog += len(t.backlog.entries)
	}
	return stats
}

// Close commits the backlog and closes the file. Later changes are discarded.
func (s *Store) Close() error {
	s.mu.Lock()
	again := s.closing
	s.closing = true
	s.mu.Unlock()
	if again {
		return errClosed
	}
	s.wake.Notify()
	<-s.stopped

	stats := s.Stats()
	err := stats.Err
	if err == nil && stats.Seq < s.ceiling.limit {
		// Give the rest of the block back, so that an orderly restart leaves no gap.
		err = s.ceiling.set(stats.Seq)
	}
	if err = errors.Join(err, s.ceiling.close(), s.db.Close()); err != nil {
		return fmt.Errorf("close database %s: %w", s.cfg.Path, err)
	}
	return nil
}
