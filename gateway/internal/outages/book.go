package outages

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/wire"
)

const (
	// foldAfter is how many pieces a device may have in a day before further ones are merged.
	foldAfter = 100

	// An outage that lasts for foldBelow stands alone even then, so that a real failure is not
	// lost among blips. At most 144 outages of that length fit in a day.
	foldBelow Instant = 10 * 60 * 1000
)

// A condition is what a record says of a device's time.
type condition uint8

const (
	up condition = iota
	down
	unknown
	retired
)

func conditionOf(r *wire.Record) condition {
	switch {
	case r.Retired:
		return retired
	case r.IsReporting:
		return up
	case r.Reason.StateUnknown():
		return unknown
	}
	return down
}

// An openPiece is a piece that has yet to end. It has only the fields of a [Piece] that are known
// by then, since after a crash every device has one.
type openPiece struct {
	from      Instant
	condition condition

	// inOutage is set if the piece belongs to an outage, which the other fields describe.
	inOutage  bool
	reason    wire.Reason
	startSkew int16
	since     Instant
	before    int64
	via       string
}

// until returns the piece as it would be if it were cut at t.
func (o *openPiece) until(t Instant) Piece {
	p := Piece{
		From: o.from, To: max(t, o.from+1), retired: o.condition == retired,
		goesOn: o.inOutage, reason: o.reason, startSkew: o.startSkew, Since: o.since, before: o.before, via: o.via,
	}
	if o.inOutage {
		p.Count = 1
	}
	if o.condition == down {
		p.Down = p.Range().Len()
	} else {
		p.Unknown = p.Range().Len()
	}
	return p
}

// reopen is the reverse of [openPiece.until].
func reopen(p Piece, c condition) *openPiece {
	return &openPiece{
		from: p.From, condition: c,
		inOutage: p.Count > 0, reason: p.reason, startSkew: p.startSkew, since: p.Since, before: p.before, via: p.via,
	}
}

// following returns the open piece that begins where last ends. If the outage of last goes on, it belongs to that.
func following(last Piece, c condition) *openPiece {
	if !last.goesOn {
		return &openPiece{from: last.To, condition: c}
	}
	last.From, last.before = last.To, last.before+last.Down
	return reopen(last, c)
}

// A book turns records into pieces, and holds those since the last segment. It knows no file and no clock.
type book struct {
	// from is where the last segment ended. No piece begins or ends after latest.
	from, latest Instant

	born births
	// open has the devices that are not up.
	open map[string]*openPiece
	// closed has each device's pieces in order, and size counts them all.
	closed map[string][]Piece
	size   int
	// today counts each device's pieces since midnight, which may be several segments ago.
	today map[string]int
}

func newBook() *book {
	return &book{born: births{}, open: map[string]*openPiece{}, closed: map[string][]Piece{}, today: map[string]int{}}
}

// apply takes in a record that was made at t. The argument dated is the record's wall-clock time,
// converted to the archive's clock. It differs from t by the little that the two clocks have drifted.
func (b *book) apply(e *records.Entry, t, dated Instant) {
	id := e.Device
	if !e.Seen {
		b.forget(id)
		return
	}
	t = max(t, b.from)
	born, c, o := b.born.note(id, t), conditionOf(&e.Record), b.open[id]
	if o == nil && c == up || o != nil && o.condition == c {
		return
	}

	last := Piece{To: max(t, born)}
	if o != nil {
		last = o.until(t)
		last.goesOn = last.goesOn && (c == down || c == unknown)
		last.endSkew = skew(dated, last.To)
		b.close(id, last)
	} else if pieces := b.closed[id]; len(pieces) > 0 {
		last.To = max(t, pieces[len(pieces)-1].To)
	}
	b.latest = max(b.latest, last.To)
	if c == up {
		delete(b.open, id)
		return
	}
	o = following(last, c)
	if c == down && !o.inOutage {
		// The hub's name is copied, or it would keep the whole record in memory.
		o.inOutage, o.since, o.reason, o.via = true, o.from, e.Reason, strings.Clone(e.Via)
		o.startSkew = skew(dated, o.from)
	}
	b.open[id] = o
}

// skew returns the milliseconds from t to dated, or zero if they are too far apart for the record's date to be right.
func skew(dated, t Instant) int16 {
	if max(dated-t, t-dated) > tolerance {
		return 0
	}
	return int16(dated - t)
}

func (b *book) forget(id string) {
	b.size -= len(b.closed[id])
	b.born.forget(id)
	delete(b.open, id)
	delete(b.closed, id)
	delete(b.today, id)
}

// keepOnly forgets the devices that are not among kept.
func (b *book) keepOnly(kept births) {
	for _, ids := range []iter.Seq[string]{maps.Keys(b.open), maps.Keys(b.closed), maps.Keys(b.today)} {
		for id := range ids {
			if _, isKept := kept.of(id); !isKept {
				b.forget(id)
			}
		}
	}
	b.born = kept
}

func (b *book) close(id string, p Piece) {
	pieces := append(b.closed[id], p)
	b.today[id]++
	if b.today[id] > foldAfter {
		pieces = fold(pieces)
	}
	b.size += len(pieces) - len(b.closed[id])
	b.closed[id] = pieces
}

// fold merges the last piece into those before it, where it can.
func fold(pieces []Piece) []Piece {
	short := func(p Piece) bool { return p.To-p.From < foldBelow && !p.retired }
	n := len(pieces) - 1
	// A device may also alternate between down and unknown, within one outage.
	if n > 0 && pieces[n-1].goesOn && short(pieces[n-1]) && short(pieces[n]) {
		pieces[n-1].absorb(pieces[n])
		n--
	}
	p := &pieces[n]
	if !short(*p) || p.goesOn || p.Count > 0 && p.Since != p.From {
		return pieces[:n+1]
	}
	if n == 0 || !pieces[n-1].folded {
		p.folded, p.Longest = true, p.Down
		return pieces[:n+1]
	}
	into := &pieces[n-1]
	into.absorb(*p)
	into.Count, into.Longest = into.Count+p.Count, max(into.Longest, p.Down)
	return pieces[:n]
}

// pieces returns a copy of a device's pieces, with an open one cut at now.
func (b *book) pieces(id string, now Instant) []Piece {
	pieces := slices.Clone(b.closed[id])
	if o := b.open[id]; o != nil {
		return append(pieces, o.until(now))
	}
	return pieces
}

// seal moves all the time before t into a segment, and cuts the open pieces there. It needs b.from < t and b.latest <= t.
func (b *book) seal(t Instant) segment {
	open := make(map[string]*openPiece, len(b.open)) // A map never shrinks, so it is made anew.
	for id, o := range b.open {
		open[id] = o
		if o.from < t {
			last := o.until(t)
			b.closed[id], open[id] = append(b.closed[id], last), following(last, o.condition)
		}
	}
	w := segmentWriter{from: b.from}
	for _, id := range slices.Sorted(maps.Keys(b.closed)) {
		w.add(id, b.closed[id])
	}
	b.from, b.latest, b.open, b.closed, b.size = t, t, open, map[string][]Piece{}, 0
	return w.finish(t)
}
