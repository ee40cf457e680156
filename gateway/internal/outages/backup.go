package outages

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
)

// Backup copies the archive as it is now. It calls add with the name and the content of each file.
func (a *Archive) Backup(add func(name string, content io.Reader) error) error {
	a.mu.Lock()
	a.updateLocked()
	encoded, segments := a.state.encode(), slices.Clone(a.segments)
	a.mu.Unlock()

	for _, s := range segments {
		var err error
		if s.unwritten != nil {
			err = add(s.name(), bytes.NewReader(s.unwritten))
		} else {
			err = copyFile(os.DirFS(string(a.dir)), s.name(), add)
		}
		if err != nil && !isMissing(err) { // A file may have been pruned meanwhile.
			return err
		}
	}
	return add(stateFile, bytes.NewReader(encoded))
}

func copyFile(from fs.FS, name string, write func(name string, content io.Reader) error) error {
	f, err := from.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return write(name, f)
}

// A Backup is a copy of an archive that has been checked.
type Backup struct {
	files fs.FS
	state *state
}

// ReadBackup checks the files that [Archive.Backup] gave. There may be none, in a backup of format 1.
func ReadBackup(files fs.FS) (Backup, error) {
	b := Backup{files: files}
	encoded, err := fs.ReadFile(files, stateFile)
	if errors.Is(err, fs.ErrNotExist) {
		return b, nil
	} else if err == nil {
		b.state, err = decodeState(encoded)
	}
	if err != nil {
		return b, fmt.Errorf("read the outages: %w", err)
	}
	return b, nil
}

// Restore puts the backup into the folder of a gateway that is stopped. If that holds a later state of
// the same archive, it only gains the segments that it lacks, so the outages since the backup stay.
// Any other archive is kept aside.
func (b Backup) Restore(dir string, log *slog.Logger) error {
	if b.state == nil {
		return nil
	}
	f := folder(dir)
	present, err := f.loadState(log)
	if err != nil {
		return err
	}
	isLater := present != nil && present.id == b.state.id && present.book.from >= b.state.book.from && present.timeline.now >= b.state.timeline.now
	if !isLater {
		kept, err := f.setAside("before-restore")
		if err != nil {
			return err
		} else if kept != "" {
			log.Info("replacing the outages by those of the backup", "kept", kept)
		}
	} else if n := forgottenSince(b.state.book, present.book); n > 0 {
		log.Warn("the outages of devices that were forgotten after the backup are not restored; "+
			"to get them in place of all later outages, move the folder away and restore again", "forgotten_devices", n, "folder", dir)
	}
	entries, err := fs.ReadDir(b.files, ".")
	for _, e := range entries {
		// A segment never changes, so writing it again can only mend it.
		if _, ok := parseSegmentName(e.Name()); ok && err == nil {
			err = copyFile(b.files, e.Name(), f.write)
		}
	}
	if err != nil || isLater {
		return err
	}
	return copyFile(b.files, stateFile, f.write)
}

// forgottenSince counts the devices of an earlier book whose past a later one no longer has.
func forgottenSince(earlier, later *book) (n int) {
	for device, born := range earlier.born {
		if stillBorn, known := later.born[device]; !known || stillBorn != born {
			n++
		}
	}
	return n
}
