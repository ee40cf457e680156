package storage

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"example.com/rollcall/internal/pack"
)

// format is the version of the file's layout and of what callers keep in it.
// Every version must begin its manifest with this number, in the same seal.
const format = 1

// The file has a bucket for its manifest, and one for each table's journal.
const (
	manifestBucket = "rollcall"
	manifestKey    = "manifest"
	journalPrefix  = "journal/"
)

var errNewer = errors.New("run the newer rollcall that wrote it")

// A manifest says what a file should hold. Every commit writes one.
type manifest struct {
	id      string
	seq     uint64 // no entry's is higher
	ledgers map[string]ledger
}

// A ledger is a table's part of the manifest.
type ledger struct {
	sum     uint64 // of its frames' checksums, so that a missing frame is noticed
	horizon uint64 // deletions up to here may have been dropped
	purges  []purge
}

// A purge records that a checkpoint may have dropped deletions. The values that
// they hid can linger in free pages, and salvage must not bring those back.
type purge struct {
	pass uint64 // frames that were written before this checkpoint
	upTo uint64 // are void up to this Seq
}

// addPurge leaves out those that another implies, and does not modify l's old list.
func (l *ledger) addPurge(p purge) {
	implies := func(a, b purge) bool { return a.pass >= b.pass && a.upTo >= b.upTo }
	if p.upTo > 0 && !slices.ContainsFunc(l.purges, func(old purge) bool { return implies(old, p) }) {
		l.purges = append(slices.DeleteFunc(slices.Clone(l.purges), func(old purge) bool { return implies(p, old) }), p)
	}
}

// purged reports whether the frame's entry is void.
func (l ledger) purged(f *frame) bool {
	return slices.ContainsFunc(l.purges, func(p purge) bool { return f.pass < p.pass && f.seq <= p.upTo })
}

func (m manifest) write(tx *bolt.Tx) error {
	b := pack.AppendUint(pack.AppendString(pack.AppendUint([]byte{manifestKind}, format), m.id), m.seq)
	for _, name := range slices.Sorted(maps.Keys(m.ledgers)) {
		l := m.ledgers[name]
		b = pack.AppendUint(pack.AppendUint(pack.AppendString(b, name), l.sum), l.horizon)
		b = pack.AppendUint(b, uint64(len(l.purges)))
		for _, p := range l.purges {
			b = pack.AppendUint(pack.AppendUint(b, p.pass), p.upTo)
		}
	}
	bucket, err := tx.CreateBucketIfNotExists([]byte(manifestBucket))
	if err != nil {
		return err
	}
	return bucket.Put([]byte(manifestKey), seal(b))
}

func (u *unsealer) openManifest(sealed []byte) (manifest, error) {
	body, ok := u.open(sealed, manifestKind)
	if !ok {
		return manifest{}, errors.New("the manifest fails its checksum")
	}
	r := pack.NewReader(body)
	if found := r.Uint(); found > format {
		return manifest{}, fmt.Errorf("it has format %d and this version reads up to %d; %w", found, format, errNewer)
	}
	m := manifest{id: r.String(), seq: r.Uint(), ledgers: map[string]ledger{}}
	for r.More() {
		name, l := r.String(), ledger{sum: r.Uint(), horizon: r.Uint()}
		for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
			l.purges = append(l.purges, purge{pass: r.Uint(), upTo: r.Uint()})
		}
		m.ledgers[name] = l
	}
	return m, r.Err()
}
