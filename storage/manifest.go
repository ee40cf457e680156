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
//
// Format 2 has the layout of 1. In it the broker's sessions may have queues in a log beside
// the database, which a reader of format 1 would overlook.
const format = 2

// The file has a bucket for its manifest, and one for each table's journal.
const (
	manifestBucket = "rollcall"
	manifestKey    = "manifest"
	journalPrefix  = "journal/"
)

var errNewer = errors.New("run the newer rollcall that wrote it")

// A manifest says what a file should hold. Every commit writes one.
type manifest struct {
	id        string
	seq       uint64 // no entry has a higher Seq
	summaries map[string]summary
}

// A summary is what the manifest says of one table's journal.
type summary struct {
	sum     uint64 // adds up its frames' checksums, so that a missing frame is noticed
	horizon uint64 // deletions up to here may have been dropped
	purges  []purge
}

// A purge records that a checkpoint may have dropped deletions. The values that they hid can
// linger in free pages, and salvage must not bring those back. So it ignores the entries up to
// a Seq in all frames that were written before that checkpoint.
type purge struct {
	pass uint64 // the checkpoint's number
	upTo uint64 // the last Seq that is ignored
}

// addPurge adds p, and leaves out each purge that another implies. It does not modify the old
// list.
func (s *summary) addPurge(p purge) {
	implies := func(a, b purge) bool { return a.pass >= b.pass && a.upTo >= b.upTo }
	if p.upTo > 0 && !slices.ContainsFunc(s.purges, func(old purge) bool { return implies(old, p) }) {
		s.purges = append(slices.DeleteFunc(slices.Clone(s.purges), func(old purge) bool { return implies(p, old) }), p)
	}
}

// purged reports whether salvage must ignore the frame's current entry.
func (s summary) purged(f *frame) bool {
	return slices.ContainsFunc(s.purges, func(p purge) bool { return f.pass < p.pass && f.seq <= p.upTo })
}

func (m manifest) write(tx *bolt.Tx) error {
	b := pack.AppendUint(pack.AppendString(pack.AppendUint([]byte{manifestKind}, format), m.id), m.seq)
	for _, name := range slices.Sorted(maps.Keys(m.summaries)) {
		s := m.summaries[name]
		b = pack.AppendUint(pack.AppendUint(pack.AppendString(b, name), s.sum), s.horizon)
		b = pack.AppendUint(b, uint64(len(s.purges)))
		for _, p := range s.purges {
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
	m := manifest{id: r.String(), seq: r.Uint(), summaries: map[string]summary{}}
	for r.More() {
		name, s := r.String(), summary{sum: r.Uint(), horizon: r.Uint()}
		for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
			s.purges = append(s.purges, purge{pass: r.Uint(), upTo: r.Uint()})
		}
		m.summaries[name] = s
	}
	return m, r.Err()
}
