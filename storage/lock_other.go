//go:build !unix

package storage

import (
	"errors"
	"fmt"
	"os"
)

// tryLock always fails here. The store renames files while they are open and locked, and syncs
// folders, which only Unix allows.
func tryLock(*os.File) error {
	return fmt.Errorf("the store needs a Unix system: %w", errors.ErrUnsupported)
}
