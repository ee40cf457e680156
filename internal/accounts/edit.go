package accounts

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"example.com/rollcall/internal/durable"
	"example.com/rollcall/internal/textfile"
)

// MaxCredential is the most bytes that MQTT carries in a user name or a password.
const MaxCredential = 65_535

// CheckUser says why a password file cannot hold user, or returns nil.
func CheckUser(user string) error {
	switch {
	case user == "" || len(user) > MaxCredential:
		return fmt.Errorf("a user name has 1 to %d bytes", MaxCredential)
	case strings.Contains(user, ":"):
		return errors.New("a user name cannot hold a colon")
	case !textfile.IsText(user) || strings.ContainsFunc(user, unicode.IsControl):
		return errors.New("a user name must be UTF-8 text without control characters")
	case user[0] == '#' || user != textfile.Trim(user):
		return errors.New("a user name cannot start with #, or start or end with a space")
	}
	return nil
}

// SetPassword gives user a new password in the file at path, which it creates
// if need be, and reports whether the user is new.
//
// The file is replaced in one step and keeps its other lines, right or wrong,
// its mode and its owner. It is written as UTF-8, which Mosquitto needs.
func SetPassword(path, user string, password []byte) (added bool, err error) {
	if err := CheckUser(user); err != nil {
		return false, err
	}
	if len(password) == 0 || len(password) > MaxCredential {
		return false, fmt.Errorf("a password has 1 to %d bytes", MaxCredential)
	}
	if bytes.IndexByte(password, 0) >= 0 {
		return false, errors.New("a password cannot hold a zero byte")
	}
	encoded, err := encodeNew(password)
	if err != nil {
		return false, err
	}
	err = rewrite(path, func(text string) (string, error) {
		text, found := replaceEntry(text, user, user+":"+encoded)
		added = !found
		return text, nil
	})
	return added, err
}

// DeleteUser removes user from the file at path, in the way of [SetPassword].
func DeleteUser(path, user string) error {
	return rewrite(path, func(text string) (string, error) {
		text, found := replaceEntry(text, user, "")
		if !found {
			return "", fmt.Errorf("there is no user %q", user)
		}
		return text, nil
	})
}

// replaceEntry drops the lines of user, and puts entry, unless it is "", in
// the place of the first or else at the end.
func replaceEntry(text, user, entry string) (edited string, found bool) {
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	if entry != "" {
		entry += newline
	}
	var b strings.Builder
	for line := range strings.Lines(text) {
		if name, _, ok := splitEntry(line); ok && name == user && name[0] != '#' {
			b.WriteString(entry)
			entry, found = "", true
			continue
		}
		b.WriteString(line)
		if !strings.HasSuffix(line, "\n") {
			b.WriteString(newline)
		}
	}
	return b.String() + entry, found
}

func rewrite(path string, edit func(text string) (string, error)) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("update %s: %w", path, err)
		}
	}()
	target := path
	if _, err := os.Lstat(path); err == nil {
		// The link's target is edited, so that the link stays a link.
		target, err = filepath.EvalSymlinks(path)
		if err != nil {
			return err
		}
	}
	dir, err := os.Open(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer dir.Close()
	// The folder is what is locked, since each edit makes a new file.
	lockUntilClosed(dir)

	text, old, err := readExisting(target)
	if err != nil {
		return err
	}
	text, err = edit(text)
	if err != nil {
		return err
	}
	if err := replaceFile(target, text, old); err != nil {
		return err
	}
	// The edit is made, and not every system can sync a folder.
	_ = durable.SyncDir(dir.Name())
	return nil
}

// readExisting returns no info and no error for a file that is not there.
func readExisting(path string) (text string, info fs.FileInfo, err error) {
	info, err = os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil, nil
	case err != nil:
		return "", nil, err
	case !info.Mode().IsRegular():
		return "", nil, errors.New("it is not a regular file")
	}
	text, err = textfile.Read(path)
	if err == nil && strings.Contains(text, "\x00") {
		err = errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	return text, info, err
}

func replaceFile(path, text string, old fs.FileInfo) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*") // with mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if old != nil {
		if err := copyOwner(f, old); err != nil {
			return fmt.Errorf("keep its owner and group (run this as root or as the owner): %w", err)
		}
		if err := f.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	if _, err := f.WriteString(text); err != nil {
		return err
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
