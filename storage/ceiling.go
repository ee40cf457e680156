package storage

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/rollcall/internal/durable"
	"example.com/rollcall/internal/pack"
)

// seqBlock is how many numbers are reserved at a time, and so the largest gap
// that a crash leaves.
const seqBlock = 1 << 20

// A ceiling is a small file beside the database that says which numbers may
// have been used. It keeps Seq rising when the database is damaged or lost.
// It is overwritten in place, within one sector, which works on a full disk.
type ceiling struct {
	path  string
	file  *os.File // nil until it exists
	id    string   // empty if the file is missing or damaged
	limit uint64   // no committed Seq is higher
	floor uint64   // a database with a lower Seq is an old copy
}

// openCeiling reads the file, if there is one. It writes nothing.
func openCeiling(database string) (c *ceiling, err error) {
	c = &ceiling{path: database + ".seq"}
	c.file, err = os.OpenFile(c.path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		return nil, err
	}
	b, _ := io.ReadAll(io.LimitReader(c.file, 512)) // a failed read shows as a broken seal
	if len(b) >= sealHeader && sealLen(b) <= int64(len(b)) {
		if body, ok := new(unsealer).open(b[:sealLen(b)], ceilingKind); ok {
			r := pack.NewReader(body)
			c.id, c.limit, c.floor = r.String(), r.Uint(), r.Uint()
		}
	}
	return c, nil
}

func newStoreID() string { return rand.Text()[:16] }

// admits reports whether the manifest is that of the store's latest file, as far
// as the ceiling knows.
func (c *ceiling) admits(m manifest) bool { return c.id == "" || c.id == m.id && m.seq >= c.floor }

// reserve makes sure that seq may be committed.
func (c *ceiling) reserve(seq uint64) error {
	if seq <= c.limit {
		return nil
	}
	return c.set(seq + seqBlock)
}

// set returns once the limit is on disk.
func (c *ceiling) set(limit uint64) error {
	if c.file == nil {
		f, err := os.OpenFile(c.path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		if err := durable.SyncDir(filepath.Dir(c.path)); err != nil {
			return errors.Join(err, f.Close())
		}
		c.file = f
	}
	if err := errors.Join(c.write(limit), c.file.Sync()); err != nil {
		// The old limit or the new may be on disk now.
		c.limit = min(c.limit, limit)
		return err
	}
	c.limit = limit
	return nil
}

// raiseFloor notes that seq is committed. It neither syncs nor reports errors, since a floor
// that lags only lets a recent copy of the database go unnoticed.
func (c *ceiling) raiseFloor(seq uint64) {
	c.floor = seq
	if seq <= c.limit && c.file != nil {
		_ = c.write(c.limit)
	}
}

func (c *ceiling) write(limit uint64) error {
	body := pack.AppendUint(pack.AppendUint(pack.AppendString([]byte{ceilingKind}, c.id), limit), c.floor)
	_, err := c.file.WriteAt(seal(body), 0)
	return err
}

func (c *ceiling) close() error {
	if c.file == nil {
		return nil
	}
	return c.file.Close()
}
