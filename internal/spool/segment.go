package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// nameFormat holds the Number of a file's first message, and that up to which
// messages were acknowledged at the last Close.
const nameFormat = "%016x-%016x.seg"

// A segment is a file of messages with consecutive numbers.
type segment struct {
	path  string
	first uint64
	count int   // guarded by the spool's mu
	size  int64 // likewise
}

func (s *Spool) path(first, done uint64) string {
	return filepath.Join(s.cfg.Dir, fmt.Sprintf(nameFormat, first, done))
}

func (seg *segment) last() uint64 { return seg.first + uint64(seg.count) - 1 }

func (seg *segment) countAfter(number uint64) int {
	return int(min(uint64(seg.count), seg.last()-min(number, seg.last())))
}

func (s *Spool) messages(seg *segment) ([]Message, error) {
	b, err := s.cfg.read(seg.path)
	if err != nil {
		return nil, err
	}
	return decode(b, seg.first)
}

// load counts the messages in each file. None is appended to again, so a torn
// tail can stay where it is.
func (s *Spool) load() error {
	files, err := os.ReadDir(s.cfg.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range files {
		seg, done := &segment{path: filepath.Join(s.cfg.Dir, file.Name())}, uint64(0)
		_, _ = fmt.Sscanf(file.Name(), nameFormat, &seg.first, &done) // the next line tells
		if seg.first == 0 || seg.path != s.path(seg.first, done) {
			continue
		}
		messages, err := s.messages(seg)
		if errors.Is(err, errNewer) {
			return fmt.Errorf("%s: %w", seg.path, err)
		} else if errors.Is(err, fs.ErrPermission) { // as after a run by root: the messages are intact
			return fmt.Errorf("%w; give the spool's files to the user that runs rollcall", err)
		} else if err != nil {
			s.cfg.Log.Warn("part of the spool is lost", "path", seg.path, "kept", len(messages), "error", err)
		}
		if info, err := file.Info(); err == nil {
			seg.size = info.Size()
		}
		seg.count = len(messages)
		s.segments = append(s.segments, seg)
		s.done, s.last = max(s.done, done), max(s.last, done, seg.first, seg.last())
	}
	return nil
}

func (s *Spool) segmentAfterLocked(number uint64) *segment {
	for _, seg := range s.segments {
		if seg.countAfter(number) > 0 {
			return seg
		}
	}
	return nil
}

// read returns a message that seg should hold.
func (s *Spool) read(seg segment, number uint64) (_ Message, err error) {
	i := int(number - seg.first)
	if i >= len(s.loaded) || s.loaded[i].Number != number {
		s.loaded, err = s.messages(&seg)
	}
	if i >= len(s.loaded) {
		return Message{}, cmp.Or(err, errDamaged)
	}
	return s.loaded[i], nil
}

// cutShort gives up on the messages of a segment past those that can be read.
func (s *Spool) cutShort(seg *segment, readable int) {
	s.mu.Lock()
	lost := seg.countAfter(s.done) // none if the writer has dropped it meanwhile
	seg.count = readable
	lost -= seg.countAfter(s.done)
	s.dropped += uint64(lost)
	s.mu.Unlock()
	if signal(s.look); lost > 0 {
		s.cfg.Log.Warn("part of the spool is lost", "path", seg.path, "lost", lost)
	}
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
	if _, err = f.WriteAt(b, offset); err == nil {
		err = f.Sync()
	}
	if err != nil {
		return errors.Join(err, f.Truncate(offset), f.Close())
	}
	if offset == 0 {
		syncFolder(filepath.Dir(path))
	}
	return f.Close()
}

// syncFolder makes a new name last, where the system allows that.
func syncFolder(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}
