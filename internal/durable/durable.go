// Package durable makes changes to a directory survive a power cut.
package durable

import (
	"errors"
	"os"
)

// SyncDir returns once the names in a directory are on disk. Syncing a file that
// was just created or renamed does not cover its name.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
