package outages

import (
	"errors"
	"strings"

	"example.com/rollcall/internal/pack"
)

const (
	stateMagic   = "rollcall outages"
	stateVersion = 1
)

var errNewer = errors.New("written by a newer rollcall; run that, or delete the folder and lose its outages")

// A state is all that is not in a segment, as of one change in the journal.
type state struct {
	// id tells this archive from those that began elsewhere.
	id string

	// The journal of this store has been read up to seq.
	storeID string
	seq     uint64

	// base is the archive's clock minus the run clock. It changes only at a start, since a crash
	// or a restore sets the run clock back.
	base Instant

	// midnight began the day that the book holds, in Unix milliseconds.
	midnight int64

	timeline timeline
	book     *book
}

func appendInstants(b []byte, instants ...Instant) []byte {
	for _, t := range instants {
		b = pack.AppendInt(b, int64(t))
	}
	return b
}

// encode writes the fields in package pack's encoding, then a row for each device, then a checksum.
func (s *state) encode() []byte {
	const usualRowBytes = 24
	b := pack.AppendUint(pack.AppendString(make([]byte, 0, usualRowBytes*len(s.book.born)), stateMagic), stateVersion)
	b = pack.AppendUint(pack.AppendString(pack.AppendString(b, s.id), s.storeID), s.seq)
	b = appendInstants(pack.AppendInt(b, s.midnight), s.base, s.timeline.now, s.book.from, s.book.latest)
	b = pack.AppendUint(b, uint64(len(s.timeline.stretches)))
	for _, st := range s.timeline.stretches {
		b = pack.AppendUint(pack.AppendInt(appendInstants(b, st.from), st.offset), pack.Flags(st.boot))
	}
	var row []byte
	for id, born := range s.book.born {
		b = pack.AppendUint(appendInstants(pack.AppendString(b, id), born), uint64(s.book.today[id]))
		row = appendPieces(row[:0], s.book.closed[id], s.book.from)
		b = pack.AppendString(b, row)
		if o := s.book.open[id]; o != nil {
			b = appendPiece(pack.AppendUint(b, uint64(o.condition)), o.until(o.From), s.book.from)
		} else {
			b = pack.AppendUint(b, uint64(up))
		}
	}
	return withChecksum(b)
}

func decodeState(file []byte) (*state, error) {
	content, err := checked(file)
	r := pack.NewReader(content)
	if err != nil || r.String() != stateMagic {
		return nil, errDamaged
	}
	if r.Uint() > stateVersion {
		return nil, errNewer
	}
	s := &state{id: strings.Clone(r.String()), storeID: strings.Clone(r.String()), seq: r.Uint(), midnight: r.Int(), book: newBook()}
	s.base, s.timeline.now, s.book.from, s.book.latest = Instant(r.Int()), Instant(r.Int()), Instant(r.Int()), Instant(r.Int())
	for range min(r.Uint(), maxStretches) {
		st := stretch{from: Instant(r.Int()), offset: r.Int()}
		r.Flags(&st.boot)
		s.timeline.stretches = append(s.timeline.stretches, st)
	}
	for r.More() && err == nil {
		err = s.book.readDevice(&r)
	}
	if err != nil || r.Err() != nil || len(s.timeline.stretches) == 0 {
		return nil, errDamaged
	}
	return s, nil
}

// readDevice reads a row of a state file. It copies the strings, or they would keep the file in memory.
func (b *book) readDevice(r *pack.Reader[string]) error {
	id := strings.Clone(r.String())
	b.born[id] = Instant(r.Int())
	if n := r.Uint(); n > 0 {
		b.today[id] = int(n)
	}
	pieces, err := readPieces(nil, strings.Clone(r.String()), b.from)
	if len(pieces) > 0 {
		b.closed[id], b.size = pieces, b.size+len(pieces)
	}
	if c := condition(r.Uint()); c != up {
		p, ok := readPiece(r, b.from)
		if !ok {
			return errDamaged
		}
		p.Down, p.Unknown, p.via = 0, 0, strings.Clone(p.via)
		b.open[id] = &openPiece{p, c}
	}
	return err
}
