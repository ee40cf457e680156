package storage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"

	"example.com/rollcall/internal/durable"
)

const (
	pageSize = 4096 // frames are cut to fit

	// lockWait gives a process that has just been killed the time to go.
	lockWait = 500 * time.Millisecond
)

// lockFile opens a file under the lock that bbolt uses, so that it can be
// examined before bbolt sees it. Closing the file releases the lock.
func lockFile(path string, flag int) (*os.File, error) {
	for deadline := time.Now().Add(lockWait); ; time.Sleep(lockWait / 10) {
		f, err := os.OpenFile(path, os.O_RDWR|flag, 0o600)
		if err != nil {
			return nil, err
		}
		// The last holder may have put another file in its place.
		err = tryLock(f)
		if err == nil && !hasName(f, path) {
			err = ErrLocked
		}
		if err == nil {
			return f, nil
		}
		f.Close()
		if !errors.Is(err, ErrLocked) || time.Now().After(deadline) {
			return nil, err
		}
	}
}

func hasName(f *os.File, path string) bool {
	opened, err1 := f.Stat()
	named, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// openBolt takes over a file that is sound or empty.
func openBolt(f *os.File, used int64) (*bolt.DB, error) {
	db, err := bolt.Open(f.Name(), 0o600, &bolt.Options{
		OpenFile:       func(string, int, os.FileMode) (*os.File, error) { return f, nil },
		Timeout:        lockWait, // by default bbolt waits for ever
		NoFreelistSync: true,     // otherwise every commit rewrites the list
		FreelistType:   bolt.FreelistMapType,
		NoStatistics:   true,
		PageSize:       pageSize,

		// The mapping has room to replace every entry, since remapping makes bbolt copy all
		// of a commit.
		InitialMmapSize: int(min(2*used, 256<<20)),
	})
	if err == nil {
		db.AllocSize = 1 << 20
	}
	return db, err
}

// rename returns once the new name is on disk.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return durable.SyncDir(filepath.Dir(to))
}

// scratchFile makes a file without a name, which no crash can leave behind.
func scratchFile(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, ".rollcall-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// view runs a read transaction. It must be short: a commit that has to map the
// file anew waits for it.
func (s *Store) view(read func(*bolt.Tx) error) error {
	s.viewing.RLock()
	defer s.viewing.RUnlock()
	return s.db.View(read)
}

// releasePages stops the mapped file from counting as the process's memory,
// after much of it has been read.
func (s *Store) releasePages() {
	// The transaction keeps the mapping where it is.
	_ = s.view(func(tx *bolt.Tx) error {
		releaseMapping(s.db.Info().Data, tx.Size())
		return nil
	})
}
