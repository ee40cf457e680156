package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
)

// A fileSet is a store's files, locked and read but not yet given to bbolt.
type fileSet struct {
	cfg Config
	// file is nil if the database is missing. The draft is then locked in its place.
	file    *os.File
	draft   *os.File // the database's next version, while that is written
	image   *image   // what was read from file
	ceiling *ceiling
}

// openFileSet locks and reads the files. It changes none that exists, except to finish an
// interrupted rebuild.
func openFileSet(cfg Config) (_ *fileSet, err error) {
	files := &fileSet{cfg: cfg, image: newImage(cfg.Tables)}
	defer func() {
		if err != nil {
			files.close()
		}
	}()
	if err := files.lock(); err != nil {
		return nil, err
	}
	if files.file != nil {
		files.image, err = examine(files.file, cfg.Tables)
		if err != nil {
			return nil, err
		}
	}
	files.ceiling, err = openCeiling(cfg.Path)
	return files, err
}

func (files *fileSet) lock() (err error) {
	path := files.cfg.Path
	files.file, err = lockFile(path, 0)
	if !isMissing(err) {
		return err
	}
	if isLink(path) {
		return errors.New("it links to a file that is missing; is its disk mounted?")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	files.draft, err = lockFile(path+draftSuffix, os.O_CREATE)
	if err != nil {
		return err
	}
	// Whoever held the draft may have made the database meanwhile.
	files.file, err = lockFile(path, 0)
	if !isMissing(err) {
		return err
	}
	// A whole draft is what a power cut between a rebuild's two renames leaves.
	img, err := examine(files.draft, nil)
	if errors.Is(err, errNewer) {
		return err
	}
	if err != nil || img.damage != nil {
		return nil
	}
	files.file, files.draft = files.draft, nil
	if err := files.file.Sync(); err != nil {
		return err
	}
	files.cfg.Log.Warn("finishing a salvage or restore that was interrupted", "path", path)
	return rename(path+draftSuffix, path)
}

// ready reports whether the database can be used as it is.
func (files *fileSet) ready() bool {
	return files.file != nil && files.image.damage == nil && files.ceiling.admits(files.image.manifest)
}

// close ignores errors, since all that was written has been synced.
func (files *fileSet) close() {
	for _, f := range []*os.File{files.file, files.draft} {
		if f != nil {
			f.Close()
		}
	}
	if files.ceiling != nil {
		_ = files.ceiling.close()
	}
}

// repair replaces a database that is missing, damaged or out of date by one that is ready.
func (files *fileSet) repair() error {
	switch damage := files.image.damage; {
	case files.file == nil:
		lost := files.ceiling.floor > 0
		_, err := files.rebuild(files.image, "")
		if err == nil && lost {
			files.cfg.Log.Warn("database was missing; starting with an empty one", "path", files.cfg.Path)
		}
		return err
	case damage != nil:
		return files.replaceDamaged()
	}
	report, err := files.restoreFrom(files.image)
	if err != nil {
		return fmt.Errorf("renumber an older copy: %w", err)
	}
	files.cfg.Log.LogAttrs(context.Background(), slog.LevelWarn, "database was an older copy or another store's; restored from it", report...)
	return nil
}

func (s *Store) open() error {
	files, err := openFileSet(s.cfg)
	if err == nil && !files.ready() {
		err = files.repair()
		files.close()
		if err == nil {
			files, err = openFileSet(s.cfg)
		}
	}
	if err != nil {
		return err
	}
	if !files.ready() {
		files.close()
		return errors.New("the disk does not return what was just written to it")
	}
	_ = os.Remove(s.cfg.Path + draftSuffix) // a rebuild that was given up may have left it
	if files.draft != nil {
		files.draft.Close()
	}
	s.db, err = openBolt(files.file, files.image.used)
	if err != nil {
		files.close()
		return err
	}
	s.load(files.image, files.ceiling)
	s.releasePages() // bbolt has read every page
	return nil
}

// load needs no write to succeed, so that a store opens on a full disk.
func (s *Store) load(img *image, c *ceiling) {
	s.manifest, s.ceiling = img.manifest, c
	s.seq = max(img.seq, c.limit)
	s.stats.Seq, s.stats.FileSize = s.seq, img.used
	if c.id == "" {
		s.cfg.Log.Warn("seq file was missing or damaged; writing it anew", "path", c.path)
	}
	if c.id == "" || c.floor < img.seq {
		c.id, c.floor = img.id, img.seq
		_ = c.set(s.seq) // if this fails, the first commit writes it
	}
	for _, cfg := range s.cfg.Tables {
		t, found := newTable(s, cfg), img.tables[cfg.Name]
		t.journal = journal{summary: img.summaries[cfg.Name], bytes: found.bytes}
		t.load(found.take())
		s.tables = append(s.tables, t)
	}
}
