//go:build unix

package accounts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

func TestEditsKeepModeOwnerAndLinks(t *testing.T) {
	path, link := filepath.Join(t.TempDir(), "passwords"), filepath.Join(t.TempDir(), "link")
	if !must(SetPassword(path, "u", []byte("old"))) || must(os.Stat(path)).Mode() != 0o600 {
		t.Error("want a new user in a file of mode 0600")
	}
	uid, gid := os.Getuid(), os.Getgid()
	if uid == 0 {
		uid, gid = 1234, 5678
	}
	if err := errors.Join(os.Chown(path, uid, gid), os.Chmod(path, 0o640), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	if must(SetPassword(link, "u", []byte("new"))) {
		t.Error("the user was added twice")
	}
	info := must(os.Stat(path))
	if stat := info.Sys().(*syscall.Stat_t); info.Mode() != 0o640 || int(stat.Uid) != uid || int(stat.Gid) != gid {
		t.Errorf("got mode %v and owner %d:%d", info.Mode(), stat.Uid, stat.Gid)
	}
	checkLogins(t, path, map[string]string{"u": "new"})
}

func TestEditsAtTheSameTimeAllLand(t *testing.T) {
	const users = 16
	path := filepath.Join(t.TempDir(), "passwords")
	var wg sync.WaitGroup
	for i := range users {
		wg.Go(func() { must(SetPassword(path, fmt.Sprint("u", i), []byte("pw"))) })
	}
	wg.Wait()
	if got := len(must(Load(Roles, path, "", nil)).passwords.all); got != users {
		t.Errorf("%d users of %d", got, users)
	}
}
