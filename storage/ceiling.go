package storage

import (
	"crypto/rand"
	"errors"
	"io"
	"os"

	"example.com/rollcall/internal/pack"
)

// seqBlock is how many numbers are reserved at a time, and so the largest gap
// that a crash leaves.
const seqBlock = 1 << 20

// A ceiling is a small file beside the database that says which numbers may
// have been used. It keeps Seq rising when the database is damaged or lost.
// It is overwritten in place, within one sector, which works on a full disk.
type ceiling struct {
	file  *os.File
	id    string
	limit uint64 // no committed Seq is higher
}

// openCeiling leaves id empty if the file is new or unreadable.
func openCeiling(database string) (*ceiling, error) {
	f, err := os.OpenFile(database+".seq", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	c := &ceiling{file: f}
	b, _ := io.ReadAll(io.LimitReader(f, 512)) // what cannot be read fails the seal
	if body, ok := unseal(b); ok {
		r := pack.NewReader(body)
		c.id, c.limit = r.String(), r.Uint()
	}
	return c, nil
}

func newStoreID() string { return rand.Text()[:16] }

// reserve makes sure that seq may be committed.
func (c *ceiling) reserve(seq uint64) error {
	if seq <= c.limit {
		return nil
	}
	return c.set(seq + seqBlock)
}

func (c *ceiling) set(limit uint64) error {
	_, err := c.file.WriteAt(seal(pack.AppendUint(pack.AppendString(make([]byte, sealHeader), c.id), limit)), 0)
	if err = errors.Join(err, c.file.Sync()); err == nil {
		c.limit = limit
	}
	return err
}

func (c *ceiling) close() error { return c.file.Close() }
