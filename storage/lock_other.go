//go:build !unix

package storage

import (
	"errors"
	"fmt"
	"os"
)

// The store renames files while they are open and locked, and syncs folders.
func tryLock(*os.File) error {
	return fmt.Errorf("the store needs a Unix system: %w", errors.ErrUnsupported)
}
