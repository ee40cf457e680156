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
//   - Sync and Close stop waiting for a commit that hangs.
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
	"context"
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

	// Log is told when commits start and stop failing, and what was salvaged.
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
	// A link is resolved, or a rebuild would rename it and so move the database to the link's
	// disk.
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
	wake    wakeup.Signal // tells the writer that due, nextSync or closing changed
	stopped chan struct{} // closed by the writer, after the files

	// Only the writer uses these, once it runs.
	ceiling  *ceiling
	manifest manifest // of the last commit
	unsynced *commit  // a commit that is in the file, but is not known to be on disk
	closeErr error    // may be read once stopped is closed

	// rewriting is held by a commit that carries a checkpoint. A backup holds it to
	// keep checkpoints from starting.
	rewriting sync.Mutex
	viewing   sync.RWMutex // shared by read transactions

	// mu also guards each table's backlog, and is taken before a table's mu.
	mu           sync.Mutex
	seq          uint64       // the last number given out
	due          time.Time    // when the backlog should be committed; zero if there is none
	nextSync     *syncRequest // nil unless Sync was called since the last flush began
	busySince    time.Time    // when the write under way began; zero if there is none
	writingBytes int          // the memory of the changes in that write
	flushes      flushCounts
	closing      bool
	stats        Stats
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

// Stats returns the store's counters.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	if busy := s.busyForLocked(); busy > stallTime {
		stats.Err = stalledFor(busy)
	}
	for _, t := range s.tables {
		stats.Backlog += len(t.backlog.entries)
	}
	return stats
}

// Close commits the backlog and closes the file. Later changes are discarded.
//
// It gives up on a commit that has taken ten seconds, plus one for each MiB that
// is left to write. The file then stays open until the disk answers.
func (s *Store) Close() error {
	s.mu.Lock()
	again := s.closing
	s.closing = true
	unwritten := s.writingBytes
	for _, t := range s.tables {
		unwritten += t.backlog.bytes
	}
	s.mu.Unlock()
	if again {
		return errClosed
	}
	s.wake.Notify()

	err := s.awaitWriter(context.Background(), s.stopped, closeTimeout+time.Duration(unwritten/closeRate)*time.Second)
	if err == nil {
		err = s.closeErr
	}
	if err != nil {
		return fmt.Errorf("close database %s: %w", s.cfg.Path, err)
	}
	return nil
}
