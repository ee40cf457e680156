package eventlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/rollcall/internal/durable"
)

// nameFormat holds the Number of a file's first event, and the Number up to which
// events had been discarded at the last Close.
const nameFormat = "%016x-%016x.seg"

func segmentPath(dir string, first, discarded uint64) string {
	return filepath.Join(dir, fmt.Sprintf(nameFormat, first, discarded))
}

// A segment is a file of events with consecutive numbers.
type segment struct {
	path             string
	first, discarded uint64 // as in its name

	// The log's mu guards the rest.
	count  int
	size   int64
	newest time.Time // when its last event was appended

	landmarks []landmark
}

func (seg *segment) last() uint64 { return seg.first + uint64(seg.count) - 1 }

func (seg *segment) countAfter(number uint64) int {
	return int(min(uint64(seg.count), seg.last()-min(number, seg.last())))
}

// loadSegments counts the events in each file. None is appended to again, so a torn
// tail can stay where it is.
func loadSegments(cfg Config) (segments []*segment, err error) {
	files, err := os.ReadDir(cfg.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		seg := &segment{path: filepath.Join(cfg.Dir, file.Name())}
		// A name that does not scan fails the comparison below.
		_, _ = fmt.Sscanf(file.Name(), nameFormat, &seg.first, &seg.discarded)
		if seg.first == 0 || seg.path != segmentPath(cfg.Dir, seg.first, seg.discarded) {
			continue
		}
		switch err := seg.load(cfg); {
		case errors.Is(err, errNewer):
			return nil, fmt.Errorf("%s: %w", seg.path, err)
		case errors.Is(err, fs.ErrPermission):
			// This happens after rollcall was run as root. The events are intact.
			return nil, fmt.Errorf("%w; give the %s's files to the user that runs rollcall", err, cfg.Name)
		case err != nil:
			cfg.Log.Warn("part of the "+cfg.Name+" is lost", "path", seg.path, "kept", seg.count, "error", err)
		}
		segments = append(segments, seg)
	}
	return segments, nil
}

// load counts the events up to the first that cannot be read.
func (seg *segment) load(cfg Config) error {
	info, err := os.Stat(seg.path)
	if err != nil {
		return err
	}
	seg.size, seg.newest = info.Size(), info.ModTime()
	f, err := cfg.open(seg.path)
	if err != nil {
		return err
	}
	defer f.Close()
	d, err := newDecoder(f, 0, seg.size, cfg.Version)
	if err != nil {
		return err
	}
	for ; d.more(); seg.count++ {
		seg.landmarks = appendLandmark(seg.landmarks, seg.first+uint64(seg.count), d.offset)
		if _, err := d.frame(); err != nil {
			return err
		}
	}
	return nil
}

// writeAt returns once b is on disk, and after an error leaves none of it there.
func writeAt(path string, offset int64, b []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(b, offset)
	if err == nil {
		err = f.Sync()
	}
	if err != nil {
		return errors.Join(err, f.Truncate(offset), f.Close())
	}
	if offset == 0 {
		// The file is written, and not every system can sync a directory.
		_ = durable.SyncDir(filepath.Dir(path))
	}
	return f.Close()
}
