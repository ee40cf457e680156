package outages

import (
	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/wire"
)

// An Instant is a time on the archive's clock, in milliseconds.
type Instant int64

// A Second is a time on the archive's clock, in whole seconds. Durations are differences between
// Seconds and are never rounded, so they add up however a range is divided.
type Second int64

// Second returns the second that t is in.
func (t Instant) Second() Second { return Second(t / 1000) }

func (s Second) instant() Instant { return Instant(s) * 1000 }

// A Range is the seconds from From up to, but not including, To.
type Range struct{ From, To Second }

// Len returns the number of seconds in r.
func (r Range) Len() int64 { return int64(max(r.To-r.From, 0)) }

// Within returns the part of r that is inside other.
func (r Range) Within(other Range) Range { return Range{max(r.From, other.From), min(r.To, other.To)} }

// A Piece is a stretch in which a device was not up. It is never empty, and lies within one segment.
// An outage is a chain of pieces that share their Since.
type Piece struct {
	From, To Instant

	// Down and Unknown are seconds. One of them is the whole piece, unless it was merged from
	// several. Both then count as spread evenly, and the rest is time up.
	Down, Unknown int64

	// Count is how many outages the piece belongs to: none for unknown time alone, and
	// several if it is folded. The other fields of an outage mean nothing without it.
	Count int
	Since Instant
	// Longest is the seconds of the longest outage in a folded piece.
	Longest int64
	// before is the seconds down in the outage's earlier pieces.
	before int64
	via    string
	reason wire.Reason
	// startSkew and endSkew are milliseconds. Added to the timeline's dates for the outage's start
	// and end, they give the exact times of the two records, as the device's history shows them.
	startSkew, endSkew int16

	// goesOn is set if the outage does not end with this piece.
	goesOn  bool
	folded  bool
	retired bool
}

// Range returns the seconds that p covers.
func (p *Piece) Range() Range { return Range{p.From.Second(), p.To.Second()} }

// Touches reports whether any of p is in r. A piece that covers no whole second touches r if it begins there.
func (p *Piece) Touches(r Range) bool {
	own := p.Range()
	return own.From < r.To && (own.To > r.From || own.From >= r.From)
}

// Share returns the seconds of p that lie in r.
func (p *Piece) Share(r Range) (down, unknown int64) {
	own, notUp := p.Range(), p.Down+p.Unknown
	r = r.Within(own)
	if r.Len() == 0 || notUp == 0 {
		return 0, 0
	}
	// The shares are differences of running totals, so those of adjoining ranges add up exactly.
	first, last := notUp*int64(r.From-own.From)/own.Len(), notUp*int64(r.To-own.From)/own.Len()
	down = p.Down*last/notUp - p.Down*first/notUp
	return down, last - first - down
}

// absorb extends p over a later piece.
func (p *Piece) absorb(next Piece) {
	p.To, p.Down, p.Unknown, p.goesOn = next.To, p.Down+next.Down, p.Unknown+next.Unknown, next.goesOn
	p.endSkew = next.endSkew
	if p.Count == 0 {
		p.Since, p.startSkew, p.before, p.reason, p.via = next.Since, next.startSkew, next.before, next.reason, next.via
	}
}

// unknownPiece stands in for what cannot be read.
func unknownPiece(from, to Instant) Piece {
	return Piece{From: from, To: to, Unknown: Range{from.Second(), to.Second()}.Len()}
}

// appendPiece writes p, which begins no earlier than after. The usual piece is a whole outage,
// and takes only its flags, two times with their skews, a reason and the hub.
func appendPiece(b []byte, p Piece, after Instant) []byte {
	length := p.Range().Len()
	allDown, allUnknown := p.Down == length && p.Unknown == 0, p.Unknown == length && p.Down == 0
	carried := p.Count > 0 && p.Since != p.From
	b = pack.AppendUint(b, pack.Flags(p.Count > 0, allDown, allUnknown, carried, p.goesOn, p.folded, p.retired))
	b = pack.AppendUint(pack.AppendUint(b, uint64(p.From-after)), uint64(p.To-p.From))
	if !allDown && !allUnknown {
		b = pack.AppendInt(pack.AppendInt(b, p.Down), p.Unknown)
	}
	if p.Count > 0 {
		b = pack.AppendString(pack.AppendUint(b, uint64(p.reason)), p.via)
		b = pack.AppendInt(pack.AppendInt(b, int64(p.startSkew)), int64(p.endSkew))
	}
	if carried {
		b = pack.AppendInt(pack.AppendInt(b, int64(p.From-p.Since)), p.before)
	}
	if p.folded {
		b = pack.AppendInt(pack.AppendUint(b, uint64(p.Count)), p.Longest)
	}
	return b
}

// readPiece returns false if the piece makes no sense. Its via shares the reader's memory.
func readPiece(r *pack.Reader[string], after Instant) (p Piece, ok bool) {
	var inOutage, allDown, allUnknown, carried bool
	r.Flags(&inOutage, &allDown, &allUnknown, &carried, &p.goesOn, &p.folded, &p.retired)
	p.From = after + Instant(r.Uint())
	p.To = p.From + Instant(r.Uint())
	switch {
	case allDown:
		p.Down = p.Range().Len()
	case allUnknown:
		p.Unknown = p.Range().Len()
	default:
		p.Down, p.Unknown = r.Int(), r.Int()
	}
	var reason uint64
	if inOutage {
		reason = r.Uint()
		p.Count, p.Since, p.reason, p.via = 1, p.From, wire.Reason(reason), r.String()
		p.startSkew, p.endSkew = int16(r.Int()), int16(r.Int())
	}
	if carried {
		p.Since, p.before = p.From-Instant(r.Int()), r.Int()
	}
	if p.folded {
		p.Count, p.Longest = int(r.Uint()), r.Int()
	}
	return p, r.Err() == nil && reason < wire.Reasons
}

func appendPieces(b []byte, pieces []Piece, after Instant) []byte {
	for _, p := range pieces {
		b, after = appendPiece(b, p, after), p.To
	}
	return b
}

// readPieces appends to pieces all those in encoded.
func readPieces(pieces []Piece, encoded string, after Instant) ([]Piece, error) {
	for r := pack.NewReader(encoded); r.More(); {
		p, ok := readPiece(&r, after)
		if !ok {
			return nil, errDamaged
		}
		pieces, after = append(pieces, p), p.To
	}
	return pieces, nil
}
