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
func (files *fileSet) rebuild(from *image, keepAs string) (report []slog.Attr, err error) {
	c, known := files.ceiling, files.ceiling.id
	if known == "" && files.image.damage == nil {
		known = files.image.id
	}
	c.id = cmp.Or(known, newStoreID())
	m, entries := files.renumber(from, max(c.limit, files.image.seq, from.seq))

	if files.draft == nil {
		files.draft, err = lockFile(files.cfg.Path+draftSuffix, os.O_CREATE)
		if err != nil {
			return nil, err
		}
	}
	if err := files.draft.Truncate(0); err != nil {
		return nil, err
	}
	// It stays open until it has its name, since closing would unlock it.
	db, err := openBolt(files.draft, 0)
	if err == nil {
		defer db.Close()
		err = files.step("ceiling", func() error { return c.set(m.seq) })
	}
	if err == nil {
		err = files.step("draft", func() error { return writeDraft(db, m, entries) })
	}
	if err != nil {
		_ = os.Remove(files.draft.Name()) // the disk may well be full
		return nil, err
	}
	if err := files.install(keepAs); err != nil {
		return nil, err
	}
	c.raiseFloor(m.seq)

	var counts []slog.Attr
	for _, t := range files.cfg.Tables {
		counts = append(counts, slog.Int(t.Name, len(entries[t.Name])))
	}
	return []slog.Attr{
		slog.String("path", files.cfg.Path), slog.String("kept", keepAs),
		slog.GroupAttrs("entries", counts...), slog.Bool("new_id", known == ""),
	}, nil
}

// renumber gives the entries that Salvage keeps numbers above used.
func (files *fileSet) renumber(from *image, used uint64) (manifest, map[string][]*Entry) {
	// A reader whose position is used has seen entries that are gone now, so the horizon lies
	// beyond it.
	var horizon uint64
	if used > 0 {
		horizon = used + 1
	}
	m := manifest{id: files.ceiling.id, seq: horizon, summaries: map[string]summary{}}
	kept := map[string][]*Entry{}
	for _, t := range files.cfg.Tables {
		m.summaries[t.Name] = summary{horizon: horizon}
		entries := from.tables[t.Name].take()
		if t.Salvage == nil {
			continue
		}
		slices.SortFunc(entries, bySeq)
		for _, e := range entries {
			if e.Value == "" {
				continue
			}
			e.Value = t.Salvage(e.Key, e.Value, from.damage == nil)
			if e.Value != "" {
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
		j := journal{summary: m.summaries[name]}
		for slice := range slices.Chunk(entries, rebuildSlice) {
			if err := db.Update(func(tx *bolt.Tx) error { return j.append(tx, name, 0, slice) }); err != nil {
				return err
			}
		}
		m.summaries[name] = j.summary
	}
	return db.Update(m.write)
}

func (files *fileSet) install(keepAs string) error {
	path := files.cfg.Path
	if keepAs != "" {
		if err := files.step("keep", func() error { return rename(path, keepAs) }); err != nil {
			return err
		}
	}
	return files.step("install", func() error { return rename(path+draftSuffix, path) })
}

func (files *fileSet) step(name string, do func() error) error {
	if err := files.cfg.faultAt(name); err != nil {
		return err
	}
	return do()
}

// keptFiles returns the files that were kept under a suffix and a number, oldest
// first, and the name for the next.
func (files *fileSet) keptFiles(suffix string) (paths []string, next string, err error) {
	names, err := os.ReadDir(filepath.Dir(files.cfg.Path))
	var numbers []int
	for _, name := range names {
		rest, ours := strings.CutPrefix(name.Name(), filepath.Base(files.cfg.Path)+suffix)
		if n, err := strconv.Atoi(rest); ours && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	last := 0
	for _, last = range numbers {
		paths = append(paths, files.cfg.Path+suffix+strconv.Itoa(last))
	}
	return paths, files.cfg.Path + suffix + strconv.Itoa(last+1), err
}

// restoreFrom keeps every database that it replaces: someone who tries one
// backup after another must not lose the original.
func (files *fileSet) restoreFrom(img *image) (report []slog.Attr, err error) {
	var keepAs string
	if files.file != nil {
		_, keepAs, err = files.keptFiles(restoreSuffix)
		if err != nil {
			return nil, err
		}
	}
	return files.rebuild(img, keepAs)
}

// replaceDamaged keeps the database under the next number, and salvages it.
func (files *fileSet) replaceDamaged() error {
	kept, next, err := files.keptFiles(corruptSuffix)
	if err != nil {
		return err
	}
	// Old files are removed before the rebuild, which may need the room.
	for _, path := range kept[:max(0, len(kept)+1-maxCorrupt)] {
		_ = os.Remove(path) // Failing to remove an old copy must not stop the start.
	}
	report, err := files.rebuild(files.image, next)
	if err != nil {
		return fmt.Errorf("it is damaged (%w), and writing a new one failed: %w", files.image.damage, err)
	}
	report = append(report, slog.Any("cause", files.image.damage))
	files.cfg.Log.LogAttrs(context.Background(), slog.LevelError, "database was damaged; salvaged what verifies", report...)
	return nil
}
