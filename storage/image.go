package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

var errForeign = errors.New("not a rollcall database")

// An image is what was read from a database file.
type image struct {
	manifest
	// damage says what is wrong with the file. If it is set, the image holds only what could
	// be salvaged.
	damage error
	used   int64 // the bytes of the file that are in use
	tables map[string]*tableImage
	ours   bool // ours is set if this package wrote something in the file.
}

// A tableImage is what was read of one of the tables that the Config names.
type tableImage struct {
	newestByKey
	bytes int // the size of its journal
}

func newImage(tables []TableConfig) *image {
	img := &image{manifest: manifest{summaries: map[string]summary{}}, tables: map[string]*tableImage{}}
	for _, cfg := range tables {
		img.tables[cfg.Name] = &tableImage{}
	}
	return img
}

// examine reads a file, sound or damaged, and writes nothing. It returns an error for a file
// that must be left alone, such as another program's.
func examine(f *os.File, tables []TableConfig) (*image, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errForeign
	}
	file := io.NewSectionReader(f, 0, info.Size())
	l := loader{image: newImage(tables), sums: map[string]uint64{}}
	used, badPages := walkPages(file, l.visit)
	damage := badPages
	if damage == nil {
		damage = l.finish()
	}
	if damage == nil {
		l.used = used
		return l.image, nil
	}

	// One flipped bit in a name can make our file look like a stranger's, so
	// only the search for seals tells the two apart.
	img := newImage(tables)
	img.damage, img.ours, l.image = damage, l.ours, nil
	if err := img.salvage(file); err != nil {
		return nil, err
	}
	if badPages == nil && !img.ours {
		return nil, errForeign
	}
	return img, nil
}

// A loader fills an image from a file's buckets.
type loader struct {
	*image
	unsealer
	sums    map[string]uint64 // the sum of the checksums of each table's frames so far
	table   string            // the table that is being read
	last    uint64            // that table's latest Seq so far
	highest uint64            // the highest Seq of all tables
	err     error             // the first damage found
}

func (l *loader) visit(bucket, key, value []byte) {
	isManifest := string(bucket) == manifestBucket
	l.ours = l.ours || isManifest
	switch table, isJournal := strings.CutPrefix(string(bucket), journalPrefix); {
	case l.err != nil:
	case isManifest && string(key) == manifestKey:
		l.manifest, l.err = l.openManifest(value)
	case isJournal:
		if table != l.table {
			l.table, l.last = strings.Clone(table), 0
		}
		if !l.addFrame(key, value) {
			l.err = fmt.Errorf("table %q has a bad frame after seq %d", l.table, l.last)
		}
	default:
		l.err = errors.New("a bucket holds an unknown key")
	}
}

func (l *loader) addFrame(key, sealed []byte) bool {
	f, ok := l.openFrame(sealed)
	if !ok || string(f.table) != l.table || len(key) != 8 || !f.next() || f.seq != binary.BigEndian.Uint64(key) {
		return false
	}
	t := l.tables[l.table]
	for ; ok; ok = f.next() {
		if f.seq <= l.last {
			return false
		}
		l.last = f.seq
		if t != nil {
			t.add(f.entry())
		}
	}
	if t != nil {
		t.bytes += plainLen(sealed)
	}
	l.sums[l.table] += uint64(sealChecksum(sealed))
	l.highest = max(l.highest, l.last)
	return true
}

// finish checks what was read against the manifest.
func (l *loader) finish() error {
	if l.err != nil {
		return l.err
	}
	if l.id == "" || l.highest > l.seq {
		return errors.New("the manifest is missing or out of date")
	}
	for name, summary := range l.summaries {
		l.sums[name] -= summary.sum
	}
	for name, difference := range l.sums {
		if difference != 0 {
			return fmt.Errorf("table %q does not have the frames it should", name)
		}
	}
	return nil
}
