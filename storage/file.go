package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// format is the version of the file's layout and of what callers keep in it.
const format = 1

// The meta bucket holds sealed text under these keys, and each table's horizon.
const (
	metaBucket = "meta"
	formatKey  = "format"
	idKey      = "id"
)

var errDamaged = errors.New("damaged")

func openBolt(path string) (*bolt.DB, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		Timeout:        500 * time.Millisecond, // bbolt would wait for the lock for ever
		NoFreelistSync: true,                   // or every commit rewrites the list
		FreelistType:   bolt.FreelistMapType,
		NoStatistics:   true,
		PageSize:       4096, // frames are cut to fit
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, ErrLocked
	}
	if err == nil {
		db.AllocSize = 1 << 20
	}
	return db, err
}

func (s *Store) open() (err error) {
	path := s.cfg.Path
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return err
		}
	}
	if s.db, err = openBolt(path); err != nil {
		return err
	}
	if err := s.load(); err != nil {
		return errors.Join(err, s.db.Close())
	}
	return nil
}

// create makes the file under another name first: a power cut while bbolt
// writes its first pages leaves a file that it cannot open.
func create(path string) error {
	temp := path + ".new"
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	db, err := openBolt(temp)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		if _, err := tx.CreateBucket([]byte(metaBucket)); err != nil {
			return err
		}
		return putNumber(tx, formatKey, format)
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return rename(temp, path)
}

// rename returns once the new name is on disk.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (s *Store) load() (err error) {
	if err := s.db.View(checkFormat); err != nil {
		return err
	}
	if s.ceiling, err = openCeiling(s.cfg.Path); err != nil {
		return err
	}
	err = s.db.Update(func(tx *bolt.Tx) error {
		id, err := getText(tx, idKey)
		if err != nil {
			return err
		}
		s.ceiling.id = cmp.Or(id, s.ceiling.id, newStoreID())
		s.seq, s.stats.FileSize = s.ceiling.limit, tx.Size()
		for _, cfg := range s.cfg.Tables {
			t := newTable(s, cfg)
			if _, err := tx.CreateBucketIfNotExists(t.bucket()); err != nil {
				return err
			}
			if err := t.load(tx); err != nil {
				return err
			}
			s.tables, s.seq = append(s.tables, t), max(s.seq, t.head)
		}
		s.stats.Seq = s.seq
		return putText(tx, idKey, s.ceiling.id)
	})
	if err != nil {
		return errors.Join(err, s.ceiling.close())
	}
	return nil
}

func checkFormat(tx *bolt.Tx) error {
	if tx.Bucket([]byte(metaBucket)) == nil {
		return errors.New("not a rollcall database")
	}
	found, err := getNumber(tx, formatKey)
	if err == nil && found > format {
		return fmt.Errorf("it has format %d and this version reads up to %d; run the newer rollcall that wrote it", found, format)
	}
	return err
}

func putText(tx *bolt.Tx, key, text string) error {
	return tx.Bucket([]byte(metaBucket)).Put([]byte(key), seal(append(make([]byte, sealHeader), text...)))
}

// getText returns "" for a missing key.
func getText(tx *bolt.Tx, key string) (string, error) {
	sealed := tx.Bucket([]byte(metaBucket)).Get([]byte(key))
	body, ok := unseal(sealed)
	if sealed != nil && !ok {
		return "", fmt.Errorf("%w: %s fails its checksum", errDamaged, key)
	}
	return string(body), nil
}

func putNumber(tx *bolt.Tx, key string, n uint64) error {
	return putText(tx, key, strconv.FormatUint(n, 10))
}

// getNumber returns 0 for a missing key.
func getNumber(tx *bolt.Tx, key string) (uint64, error) {
	text, err := getText(tx, key)
	if text == "" {
		return 0, err
	}
	return strconv.ParseUint(text, 10, 64)
}
