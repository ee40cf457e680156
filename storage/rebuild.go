package storage

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	bolt "go.etcd.io/bbolt"
)

// The files beside the database.
const (
	draftSuffix   = ".new"
	restoreSuffix = ".before-restore-"
	corruptSuffix = ".corrupt-"
)

const (
	// maxCorrupt is how many damaged files are kept, so that a failing disk is
	// not also filled. Past it, the oldest is deleted.
	maxCorrupt = 3

	// rebuildSlice is how many entries one transaction of a rebuild holds.
	rebuildSlice = 50_000
)

// rebuild replaces the database by a new one with the entries of from, and
// renames the old one to keepAs. It returns what to log.
//
// After a power cut the next Open finds the old file, and starts over, or a
// whole draft in place of a missing database, or the new file.
func (p *site) rebuild(from *image, keepAs string) (report []slog.Attr, err error) {
	c, known := p.ceiling, p.ceiling.id
	if known == "" && p.image.damage == nil {
		known = p.image.id
	}
	c.id = cmp.Or(known, newStoreID())
	m, entries := p.renumber(from, max(c.limit, p.image.seq, from.seq))

	if p.draft == nil {
		if p.draft, err = lockFile(p.cfg.Path+draftSuffix, os.O_CREATE); err != nil {
			return nil, err
		}
	}
	if err := p.draft.Truncate(0); err != nil {
		return nil, err
	}
	// It stays open until it has its name, since closing would unlock it.
	db, err := openBolt(p.draft, 0)
	if err == nil {
		defer db.Close()
		err = p.step("ceiling", func() error { return c.set(m.seq) })
	}
	if err == nil {
		err = p.step("draft", func() error { return writeDraft(db, m, entries) })
	}
	if err != nil {
		_ = os.Remove(p.draft.Name()) // the disk may well be full
		return nil, err
	}
	if err := p.install(keepAs); err != nil {
		return nil, err
	}
	c.raiseFloor(m.seq)

	var counts []slog.Attr
	for _, t := range p.cfg.Tables {
		counts = append(counts, slog.Int(t.Name, len(entries[t.Name])))
	}
	return []slog.Attr{
		slog.String("path", p.cfg.Path), slog.String("kept", keepAs),
		slog.GroupAttrs("entries", counts...), slog.Bool("new_id", known == ""),
	}, nil
}

// renumber gives the entries that Salvage keeps numbers above used.
func (p *site) renumber(from *image, used uint64) (manifest, map[string][]*Entry) {
	// A reader at used has seen things that are gone now, so the horizon lies
	// beyond it.
	var horizon uint64
	if used > 0 {
		horizon = used + 1
	}
	m := manifest{id: p.ceiling.id, seq: horizon, ledgers: map[string]ledger{}}
	kept := map[string][]*Entry{}
	for _, t := range p.cfg.Tables {
		m.ledgers[t.Name] = ledger{horizon: horizon}
		entries := from.tables[t.Name].take()
		if t.Salvage == nil {
			continue
		}
		slices.SortFunc(entries, bySeq)
		for _, e := range entries {
			if e.Value == "" {
				continue
			}
			if e.Value = t.Salvage(e.Key, e.Value, from.damage == nil); e.Value != "" {
				m.seq++
				e.Seq = m.seq
				kept[t.Name] = append(kept[t.Name], e)
			}
		}
	}
	return m, kept
}

// writeDraft writes the manifest last: without it the file is not whole.
func writeDraft(db *bolt.DB, m manifest, entries map[string][]*Entry) error {
	for name, entries := range entries {
		j := journal{ledger: m.ledgers[name]}
		for slice := range slices.Chunk(entries, rebuildSlice) {
			if err := db.Update(func(tx *bolt.Tx) error { return j.append(tx, name, 0, slice) }); err != nil {
				return err
			}
		}
		m.ledgers[name] = j.ledger
	}
	return db.Update(m.write)
}

func (p *site) install(keepAs string) error {
	path := p.cfg.Path
	if keepAs != "" {
		if err := p.step("keep", func() error { return rename(path, keepAs) }); err != nil {
			return err
		}
	}
	return p.step("install", func() error { return rename(path+draftSuffix, path) })
}

func (p *site) step(name string, do func() error) error {
	if err := p.cfg.faultAt(name); err != nil {
		return err
	}
	return do()
}

// keptFiles returns the files that were kept under a suffix and a number, oldest
// first, and the name for the next.
func (p *site) keptFiles(suffix string) (paths []string, next string, err error) {
	names, err := os.ReadDir(filepath.Dir(p.cfg.Path))
	var numbers []int
	for _, name := range names {
		rest, ours := strings.CutPrefix(name.Name(), filepath.Base(p.cfg.Path)+suffix)
		if n, err := strconv.Atoi(rest); ours && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	last := 0
	for _, last = range numbers {
		paths = append(paths, p.cfg.Path+suffix+strconv.Itoa(last))
	}
	return paths, p.cfg.Path + suffix + strconv.Itoa(last+1), err
}

// restoreFrom keeps every database that it replaces: someone who tries one
// backup after another must not lose the original.
func (p *site) restoreFrom(img *image) (report []slog.Attr, err error) {
	var keepAs string
	if p.file != nil {
		if _, keepAs, err = p.keptFiles(restoreSuffix); err != nil {
			return nil, err
		}
	}
	return p.rebuild(img, keepAs)
}

// replaceDamaged keeps the database under the next number, and salvages it.
func (p *site) replaceDamaged() error {
	kept, next, err := p.keptFiles(corruptSuffix)
	if err != nil {
		return err
	}
	// Before the rebuild, which may need the room.
	for _, path := range kept[:max(0, len(kept)+1-maxCorrupt)] {
		_ = os.Remove(path) // one too many is no reason not to start
	}
	report, err := p.rebuild(p.image, next)
	if err != nil {
		return fmt.Errorf("it is damaged (%w), and writing a new one failed: %w", p.image.damage, err)
	}
	report = append(report, slog.Any("cause", p.image.damage))
	p.cfg.Log.LogAttrs(context.Background(), slog.LevelError, "database was damaged; salvaged what verifies", report...)
	return nil
}
