package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
)

// A site is a store's files, locked and read but not yet given to bbolt.
type site struct {
	cfg     Config
	file    *os.File // nil if the database is missing; then draft is locked instead
	draft   *os.File // its next version, while that is written
	image   *image   // of file
	ceiling *ceiling
}

// openSite changes no file that exists, except to finish an interrupted rebuild.
func openSite(cfg Config) (_ *site, err error) {
	p := &site{cfg: cfg, image: newImage(cfg.Tables)}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	if err := p.lock(); err != nil {
		return nil, err
	}
	if p.file != nil {
		if p.image, err = examine(p.file, cfg.Tables); err != nil {
			return nil, err
		}
	}
	p.ceiling, err = openCeiling(cfg.Path)
	return p, err
}

func (p *site) lock() (err error) {
	path := p.cfg.Path
	if p.file, err = lockFile(path, 0); !isMissing(err) {
		return err
	}
	if isLink(path) {
		return errors.New("it links to a file that is missing; is its disk mounted?")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	if p.draft, err = lockFile(path+draftSuffix, os.O_CREATE); err != nil {
		return err
	}
	// Whoever held the draft may have made the database meanwhile.
	if p.file, err = lockFile(path, 0); !isMissing(err) {
		return err
	}
	// A whole draft is what a power cut between a rebuild's two renames leaves.
	img, err := examine(p.draft, nil)
	if errors.Is(err, errNewer) {
		return err
	}
	if err != nil || img.damage != nil {
		return nil
	}
	p.file, p.draft = p.draft, nil
	if err := p.file.Sync(); err != nil {
		return err
	}
	p.cfg.Log.Warn("finishing a salvage or restore that was interrupted", "path", path)
	return rename(path+draftSuffix, path)
}

// ready reports whether the database can be used as it is.
func (p *site) ready() bool {
	return p.file != nil && p.image.damage == nil && p.ceiling.admits(p.image.manifest)
}

// close loses nothing, since all that was written has been synced.
func (p *site) close() {
	for _, f := range []*os.File{p.file, p.draft} {
		if f != nil {
			f.Close()
		}
	}
	if p.ceiling != nil {
		_ = p.ceiling.close()
	}
}

// repair makes a database that is ready.
func (p *site) repair() error {
	switch damage := p.image.damage; {
	case p.file == nil:
		lost := p.ceiling.floor > 0
		_, err := p.rebuild(p.image, "")
		if err == nil && lost {
			p.cfg.Log.Warn("database was missing; starting with an empty one", "path", p.cfg.Path)
		}
		return err
	case damage != nil:
		return p.replaceDamaged()
	}
	report, err := p.restoreFrom(p.image)
	if err != nil {
		return fmt.Errorf("renumber an older copy: %w", err)
	}
	p.cfg.Log.LogAttrs(context.Background(), slog.LevelWarn, "database was an older copy or another store's; restored from it", report...)
	return nil
}

func (s *Store) open() error {
	p, err := openSite(s.cfg)
	if err == nil && !p.ready() {
		err = p.repair()
		if p.close(); err == nil {
			p, err = openSite(s.cfg)
		}
	}
	if err != nil {
		return err
	}
	if !p.ready() {
		p.close()
		return errors.New("the disk does not return what was just written to it")
	}
	_ = os.Remove(s.cfg.Path + draftSuffix) // of a rebuild that was given up
	if p.draft != nil {
		p.draft.Close()
	}
	if s.db, err = openBolt(p.file, p.image.used); err != nil {
		p.close()
		return err
	}
	s.load(p.image, p.ceiling)
	s.releasePages() // bbolt has looked at every one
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
		_ = c.set(s.seq) // or else the first commit does
	}
	for _, cfg := range s.cfg.Tables {
		t, found := newTable(s, cfg), img.tables[cfg.Name]
		t.journal = journal{ledger: img.ledgers[cfg.Name], bytes: found.bytes}
		t.load(found.take())
		s.tables = append(s.tables, t)
	}
}
