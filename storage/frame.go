package storage

import (
	"encoding/binary"

	"example.com/rollcall/internal/pack"
)

// frameBytes lets four frames fill a 4 KiB page. Larger values would make
// bbolt rewrite earlier ones with every append.
const frameBytes = 990

// A frame is a sealed group of one table's entries, in package pack's encoding:
//
//	frameKind | table name | pass | { Seq minus the previous Seq | key | value } ...
//
// It is read without copying, since most readers want few of its entries.
type frame struct {
	table []byte
	pass  uint64 // the checkpoint that wrote it; zero if it was appended

	// seq, key and value are those of the entry that next has moved to.
	seq        uint64
	key, value []byte

	rest pack.Reader[[]byte]
}

// frameKey is a frame's key in its table's bucket: the Seq of its first entry.
func frameKey(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

// encodeFrame encodes the first n of entries: as many as fit, and at least one.
func encodeFrame(table string, pass uint64, entries []*Entry) (sealed []byte, n int) {
	body := pack.AppendUint(pack.AppendString(append(make([]byte, 0, 2*frameBytes), frameKind), table), pass)
	size := sealHeader + escapedLen(body)
	var previous uint64
	for _, e := range entries {
		if n > 0 && size+e.size() > frameBytes {
			break
		}
		longer := pack.AppendString(pack.AppendString(pack.AppendUint(body, e.Seq-previous), e.Key), e.Value)
		size += escapedLen(longer[len(body):])
		if n > 0 && size > frameBytes {
			break
		}
		body, previous = longer, e.Seq
		n++
	}
	return seal(body), n
}

// openFrame returns a frame that stands before its first entry.
func (u *unsealer) openFrame(sealed []byte) (f frame, ok bool) {
	body, ok := u.open(sealed, frameKind)
	if !ok {
		return frame{}, false
	}
	f.rest = pack.NewReader(body)
	f.table = f.rest.Raw()
	f.pass = f.rest.Uint()
	check := f
	for check.next() {
	}
	return f, check.rest.Err() == nil && f.rest.More()
}

// next moves to the next entry, if there is one.
func (f *frame) next() bool {
	if !f.rest.More() {
		return false
	}
	f.seq += f.rest.Uint()
	f.key = f.rest.Raw()
	f.value = f.rest.Raw()
	return f.rest.Err() == nil
}

func (f *frame) entry() *Entry { return &Entry{Seq: f.seq, Key: string(f.key), Value: string(f.value)} }
