package uptime

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/natefinch/atomic"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/durable"
)

// An Archive is a folder of days from before outages were kept, in format 1.
//
// A file is named <date>.<run clock in ms>.v1.gz: a date has several if the wall clock was set
// back into it. Inside the gzip are rows in the order of their ids, in package pack's encoding:
//
//	bytes shared with the previous id | rest of the id | seconds up | seconds down
type Archive struct {
	Dir      string
	MaxDays  int
	MaxBytes int64
}

var fileName = regexp.MustCompile(`^\d{4}-\d\d-\d\d\.\d+\.v1\.gz$`)

func dateOfFile(name string) string { return name[:len(time.DateOnly)] }

// Write stores a sheet as a file.
func (a Archive) Write(s records.Sheet) error {
	rows, err := sortedRows(s)
	if err != nil {
		return err
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(w, rows) // writing to memory cannot fail
	_ = w.Close()
	return a.Add(s.Name, &zipped)
}

// Add stores a file of [Archive.Files], unless it is there already.
func (a Archive) Add(name string, content io.Reader) error {
	if !fileName.MatchString(name) {
		return fmt.Errorf("%q is not a file of uptime totals", name)
	}
	path := filepath.Join(a.Dir, name)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := os.MkdirAll(a.Dir, 0o750); err != nil {
		return err
	}
	if err := atomic.WriteFile(path, content); err != nil {
		return err
	}
	// The caller lets go of its own copy next, so the new name has to last.
	return errors.Join(durable.SyncDir(a.Dir), a.prune())
}

// Files returns the names of the files, oldest first.
func (a Archive) Files() (names []string, err error) {
	entries, err := os.ReadDir(a.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if fileName.MatchString(e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names, err
}

func (a Archive) prune() error {
	names, err := a.Files()
	dates, size := map[string]bool{}, int64(0)
	for _, name := range slices.Backward(names) {
		path := filepath.Join(a.Dir, name)
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
		dates[dateOfFile(name)] = true
		if len(dates) > a.MaxDays || size > a.MaxBytes {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// read returns the rows of a file whose checksum holds.
func (a Archive) read(name string) (string, error) {
	f, err := os.Open(filepath.Join(a.Dir, name))
	if err != nil {
		return "", err
	}
	defer f.Close()
	zipped, err := gzip.NewReader(f)
	if err != nil {
		return "", err
	}
	rows, err := io.ReadAll(zipped)
	return string(rows), err
}
