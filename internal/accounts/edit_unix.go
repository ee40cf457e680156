//go:build unix

package accounts

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// lockUntilClosed waits for other editors. On a file system without locks it does nothing.
func lockUntilClosed(f *os.File) {
	for errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX), syscall.EINTR) {
	}
}

func copyOwner(f *os.File, from fs.FileInfo) error {
	stat := from.Sys().(*syscall.Stat_t)
	return f.Chown(int(stat.Uid), int(stat.Gid))
}
