package storage

import (
	"context"
	"errors"
	"io"
)

// Backup writes a consistent database file to w.
func (s *Store) Backup(w io.Writer) error { return errors.ErrUnsupported }

// Restore replaces the closed store's contents by those of a backup.
func Restore(cfg Config, backup io.Reader) error { return errors.ErrUnsupported }

// History returns the key's latest changes, newest first.
func (t *Table) History(ctx context.Context, key string, limit int) ([]*Entry, error) {
	return nil, errors.ErrUnsupported
}

// Withhold hides the table from cursors until the next commit succeeds.
func (t *Table) Withhold() {}
