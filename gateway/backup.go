package gateway

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/storage"
)

// The members of a backup, which is a zip archive.
const (
	backupDatabase = "presence.db"
	backupUptime   = "uptime/"
	backupOutages  = "outages"
)

func writeBackup(w io.Writer, store *storage.Store, ledger *uptime.Ledger) error {
	z := zip.NewWriter(w)
	member, err := z.CreateHeader(&zip.FileHeader{Name: backupDatabase, Method: zip.Deflate, Modified: time.Now()})
	if err != nil {
		return err
	}
	if err := store.Backup(member); err != nil {
		return err
	}
	err = ledger.Archive.Backup(func(name string, content io.Reader) error {
		return addMember(z, backupOutages+"/"+name, zip.Deflate, content)
	})
	if err != nil {
		return err
	}
	// The files are listed afterwards, so a day that has left the database by then is among them.
	names, err := ledger.OldDays.Files()
	if err != nil {
		return err
	}
	for _, name := range names {
		err := addFile(z, backupUptime+name, filepath.Join(ledger.OldDays.Dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // A file may have been pruned meanwhile.
			return err
		}
	}
	return z.Close()
}

func addFile(z *zip.Writer, name, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return addMember(z, name, zip.Store, f)
}

func addMember(z *zip.Writer, name string, method uint16, content io.Reader) error {
	member, err := z.CreateHeader(&zip.FileHeader{Name: name, Method: method, Modified: time.Now()})
	if err == nil {
		_, err = io.Copy(member, content)
	}
	return err
}

// Restore replaces the database of a gateway that is stopped by a backup from
// the HTTP API, and adds the outages and uptime that it lacks. The next start treats
// it as the state at a crash, and seq goes on rising. If the backup is damaged,
// nothing changes.
func Restore(cfg Config, file *os.File, log *slog.Logger) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	backup := file.Name()
	z, err := zip.NewReader(file, info.Size())
	if errors.Is(err, zip.ErrFormat) {
		return fmt.Errorf(`%s is not a whole backup, as "rollcall backup" writes: %w`, backup, err)
	} else if err != nil {
		return err
	}
	for _, f := range z.File {
		if err := readMember(z, f.Name, func(r io.Reader) error { _, err := io.Copy(io.Discard, r); return err }); err != nil {
			return fmt.Errorf("read %s: %w", backup, err)
		}
	}
	folder, _ := fs.Sub(z, backupOutages) // This fails only for a malformed name.
	past, err := outages.ReadBackup(folder)
	if err != nil {
		return fmt.Errorf("read %s: %w", backup, err)
	}
	// The database comes first, since that fails if a gateway is running.
	err = readMember(z, backupDatabase, func(r io.Reader) error { return storage.Restore(storeConfig(cfg, log), r) })
	if err == nil {
		err = past.Restore(config.ForOutages(cfg).Dir, log)
	}
	for _, f := range z.File {
		if name, ok := strings.CutPrefix(f.Name, backupUptime); ok && name != "" && err == nil {
			err = readMember(z, f.Name, func(r io.Reader) error { return config.ForUptime(cfg).Add(name, r) })
		}
	}
	return err
}

func readMember(z *zip.Reader, name string, read func(io.Reader) error) error {
	if strings.HasSuffix(name, "/") {
		return nil
	}
	member, err := z.Open(name)
	if err != nil {
		return err
	}
	defer member.Close()
	return read(member)
}
