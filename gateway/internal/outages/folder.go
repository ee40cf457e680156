package outages

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"example.com/rollcall/internal/durable"
)

const (
	stateFile = "state"
	// previousFile is the state before the last, from which the journal can be read again.
	previousFile = "state.previous"
	// draftFile is any file while it is written.
	draftFile = "draft"
)

// A folder is the path of the archive's files.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// loadState returns the newest state that is undamaged, or nil if there is none. It fails if a
// state is of a newer format or may not be read, since starting anew would then lose good data.
func (f folder) loadState(log *slog.Logger) (*state, error) {
	for _, name := range []string{stateFile, previousFile} {
		var s *state
		file, err := os.ReadFile(f.path(name))
		if err == nil {
			s, err = decodeState(file)
		}
		switch {
		case err == nil:
			return s, nil
		case errors.Is(err, errNewer):
			return nil, fmt.Errorf("%s: %w", f.path(name), err)
		case errors.Is(err, fs.ErrPermission):
			return nil, fmt.Errorf("%w; give the folder to the user that runs rollcall", err)
		case !isMissing(err):
			log.Warn("cannot read the state of the outages", "path", f.path(name), "error", err)
		}
	}
	return nil, nil
}

// segments lists the segments, oldest first.
func (f folder) segments() (segments []segment, err error) {
	entries, err := os.ReadDir(string(f))
	if isMissing(err) {
		return nil, nil
	}
	for _, e := range entries {
		s, ok := parseSegmentName(e.Name())
		if info, err := e.Info(); ok && err == nil {
			s.size = info.Size()
			segments = append(segments, s)
		}
	}
	return segments, err
}

// write returns once a file is on disk under its name.
func (f folder) write(name string, content io.Reader) error {
	if err := os.MkdirAll(string(f), 0o750); err != nil {
		return err
	}
	draft, err := os.OpenFile(f.path(draftFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		_ = os.Remove(draft.Name()) // The disk may well be full.
		return err
	}
	if name == stateFile {
		_ = os.Rename(f.path(stateFile), f.path(previousFile)) // There is none at first.
	}
	if err := os.Rename(draft.Name(), f.path(name)); err != nil {
		return err
	}
	return durable.SyncDir(string(f))
}

// save makes the folder hold these segments and no others, and then the state, unless that is nil.
// Segments are removed first, to make room, and the state comes last, since it relies on them.
func (f folder) save(segments []segment, state []byte) error {
	present, err := f.segments()
	for _, s := range present {
		if !slices.ContainsFunc(segments, func(kept segment) bool { return kept.from == s.from && kept.to == s.to }) {
			err = errors.Join(err, os.Remove(f.path(s.name())))
		}
	}
	for _, s := range segments {
		if s.unwritten != nil {
			if err := f.write(s.name(), bytes.NewReader(s.unwritten)); err != nil {
				return err
			}
		}
	}
	if state == nil {
		return err
	}
	return errors.Join(err, f.write(stateFile, bytes.NewReader(state)))
}

// setAside renames the folder, if there is one, to its name with a suffix and the first free number.
func (f folder) setAside(suffix string) (kept string, err error) {
	if _, err := os.Lstat(string(f)); isMissing(err) {
		return "", nil
	}
	for n := 1; ; n++ {
		kept = fmt.Sprintf("%s.%s-%d", f, suffix, n)
		if _, err := os.Lstat(kept); err != nil {
			return kept, os.Rename(string(f), kept)
		}
	}
}
