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

// encode writes the fields in package pack's encoding, then the book's four tables, then a checksum.
func (s *state) encode() []byte {
	// The buffer is sized first, since growing it would allocate several times its final size.
	const usualBirthBytes, usualRowBytes = 16, 48
	b := make([]byte, 0, usualBirthBytes*len(s.book.born)+usualRowBytes*(len(s.book.open)+s.book.size))
	b = pack.AppendUint(pack.AppendString(b, stateMagic), stateVersion)
	b = pack.AppendUint(pack.AppendString(pack.AppendString(b, s.id), s.storeID), s.seq)
	b = appendInstants(pack.AppendInt(b, s.midnight), s.base, s.timeline.now, s.book.from, s.book.latest)
	b = pack.AppendUint(b, uint64(len(s.timeline.stretches)))
	for _, st := range s.timeline.stretches {
		b = pack.AppendUint(pack.AppendInt(appendInstants(b, st.from), st.offset), pack.Flags(st.boot))
	}
	return withChecksum(s.book.appendTables(b))
}

// appendTables writes each table as the number of its rows, and then the rows in no order.
func (b *book) appendTables(to []byte) []byte {
	to = pack.AppendUint(to, uint64(len(b.born)))
	for device, born := range b.born {
		to = appendInstants(pack.AppendUint(to, uint64(device)), born)
	}
	to = pack.AppendUint(to, uint64(len(b.today)))
	for id, n := range b.today {
		to = pack.AppendUint(pack.AppendString(to, id), uint64(n))
	}
	to = pack.AppendUint(to, uint64(len(b.closed)))
	var row []byte
	for id, pieces := range b.closed {
		row = appendPieces(row[:0], pieces, b.from)
		to = pack.AppendString(pack.AppendString(to, id), row)
	}
	to = pack.AppendUint(to, uint64(len(b.open)))
	for id, o := range b.open {
		to = appendPiece(pack.AppendUint(pack.AppendString(to, id), uint64(o.condition)), o.until(o.from), b.from)
	}
	return to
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
	if s.book.readTables(&r) != nil || r.More() || len(s.timeline.stretches) == 0 {
		return nil, errDamaged
	}
	return s, nil
}

// readTables is the reverse of appendTables. It copies the strings, or they would keep the file in memory.
func (b *book) readTables(r *pack.Reader[string]) error {
	for range r.Count() {
		device := fingerprint(r.Uint())
		b.born[device] = Instant(r.Int())
	}
	for range r.Count() {
		id := strings.Clone(r.String())
		b.today[id] = int(r.Uint())
	}
	for range r.Count() {
		id := strings.Clone(r.String())
		pieces, err := readPieces(nil, strings.Clone(r.String()), b.from)
		if err != nil {
			return err
		}
		b.closed[id], b.size = pieces, b.size+len(pieces)
	}
	for range r.Count() {
		id, c := strings.Clone(r.String()), condition(r.Uint())
		p, ok := readPiece(r, b.from)
		if !ok {
			return errDamaged
		}
		p.via = strings.Clone(p.via)
		b.open[id] = reopen(p, c)
	}
	return r.Err()
}
