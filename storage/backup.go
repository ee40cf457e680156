package storage

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// backupSlice is about how many bytes a backup reads in one transaction.
const backupSlice = 1 << 20

// Backup writes to w a database file that holds one commit's state, journal
// included. It first makes that file beside the database or, failing that, in
// the system's temporary folder, so a slow w holds up nothing. Commits go on
// throughout.
func (s *Store) Backup(w io.Writer) error {
	started := false
	send := func(file io.Reader) error {
		started = true
		_, err := io.Copy(w, file)
		return err
	}
	err := s.backupIn(filepath.Dir(s.cfg.Path), send)
	if err != nil && !started {
		first := err
		err = s.backupIn(os.TempDir(), send)
		if err != nil {
			err = fmt.Errorf("%w; and then %w", first, err)
		}
	}
	if err != nil {
		return fmt.Errorf("back up database %s: %w", s.cfg.Path, err)
	}
	return nil
}

func (s *Store) backupIn(dir string, send func(io.Reader) error) error {
	f, err := scratchFile(dir)
	if err != nil {
		return err
	}
	db, err := openBolt(f, 0)
	if err != nil {
		return err
	}
	defer db.Close()
	db.NoSync, db.NoGrowSync = true, true
	if err := s.copyTo(db); err != nil {
		return err
	}
	// It is better to hear of damage now than when the backup is needed.
	img, err := examine(f, nil)
	if err != nil {
		return err
	}
	if img.damage != nil {
		return fmt.Errorf("it is damaged: %w", img.damage)
	}
	return send(io.NewSectionReader(f, 0, img.used))
}

// copyTo copies the state of the latest commit into db. It needs no long transaction: it keeps
// checkpoints from running, and without them commits only append.
func (s *Store) copyTo(db *bolt.DB) error {
	s.rewriting.Lock()
	defer s.rewriting.Unlock()
	defer s.releasePages()

	var m manifest
	err := s.view(func(tx *bolt.Tx) (err error) {
		m, err = new(unsealer).openManifest(tx.Bucket([]byte(manifestBucket)).Get([]byte(manifestKey)))
		return err
	})
	if err != nil {
		return err
	}
	for table := range m.summaries {
		if err := s.copyJournal(db, table, frameKey(m.seq)); err != nil {
			return err
		}
	}
	return db.Update(m.write)
}

func (s *Store) copyJournal(db *bolt.DB, table string, last []byte) error {
	for next := frameKey(0); next != nil; {
		err := db.Update(func(to *bolt.Tx) error {
			bucket, err := writableJournal(to, table)
			if err != nil {
				return err
			}
			return s.view(func(from *bolt.Tx) (err error) {
				next, err = copyFrames(bucket, from.Bucket(journalBucket(table)), next, last)
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// copyFrames returns the key to go on from, or nil after last.
func copyFrames(to, from *bolt.Bucket, first, last []byte) (next []byte, err error) {
	if from == nil {
		return nil, nil
	}
	c, budget := from.Cursor(), backupSlice
	for k, v := c.Seek(first); k != nil && bytes.Compare(k, last) <= 0; k, v = c.Next() {
		if budget <= 0 {
			return slices.Clone(k), nil
		}
		if err := to.Put(slices.Clone(k), slices.Clone(v)); err != nil {
			return nil, err
		}
		budget -= len(v)
	}
	return nil, nil
}

// Restore replaces a closed store's entries by those of a backup, which pass
// through each table's Salvage and get new numbers. The replaced file is kept
// as <Path>.before-restore-<n>.
//
// It returns [ErrLocked] if the store is open, and changes no file if the
// backup is damaged or of a newer format.
func Restore(cfg Config, backup io.Reader) error {
	if err := restore(cfg.withDefaults(), backup); err != nil {
		return fmt.Errorf("restore database %s: %w", cfg.Path, err)
	}
	return nil
}

func restore(cfg Config, backup io.Reader) error {
	img, err := readBackup(cfg, backup)
	if err != nil {
		return fmt.Errorf("read the backup: %w", err)
	}
	// The old file's entries are not needed, only its numbers.
	numbersOnly := cfg
	numbersOnly.Tables = nil
	files, err := openFileSet(numbersOnly)
	if err != nil {
		return err
	}
	defer files.close()
	files.cfg = cfg

	report, err := files.restoreFrom(img)
	if err == nil {
		cfg.Log.LogAttrs(context.Background(), slog.LevelInfo, "restored the database from a backup", report...)
	}
	return err
}

func readBackup(cfg Config, backup io.Reader) (*image, error) {
	// The database's folder is made only for a sound backup. Until then, the nearest
	// folder above it is on the disk that has to have room.
	dir := filepath.Dir(cfg.Path)
	f, err := scratchFile(dir)
	for isMissing(err) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		f, err = scratchFile(dir)
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if _, err := io.Copy(f, backup); err != nil {
		return nil, err
	}
	img, err := examine(f, cfg.Tables)
	switch {
	case err != nil:
		return nil, err
	case img.damage == nil:
		return img, nil
	case !img.ours:
		return nil, errForeign
	}
	return nil, fmt.Errorf("it is damaged: %w", img.damage)
}
