package search

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/rollcall/internal/wire"
)

// An Order is a way to sort devices. Those that it does not tell apart are sorted by name.
type Order string

// The orders.
const (
	// Trouble has the latest losses first, then the devices that only went with their hub or site, then
	// those that were never seen or are blocked, then those that are flapping, and then the rest.
	Trouble Order = "trouble"

	// Name goes by the id where there is no name. It ignores case, and puts pump-9 before pump-10.
	Name         Order = "name"
	NameReversed Order = "-name"

	// Oldest and Newest go by when a device last began or ceased to report.
	Oldest Order = "since"
	Newest Order = "-since"
)

func (o Order) compare(a, b *wire.Record) int {
	first := 0
	switch o {
	case Trouble:
		first = cmp.Compare(calm(a), calm(b))
		if first == 0 && calm(a) <= 1 {
			first = bySince(b, a)
		}
	case Oldest:
		first = bySince(a, b)
	case Newest:
		first = bySince(b, a)
	case NameReversed:
		a, b = b, a
	}
	if first != 0 {
		return first
	}
	return cmp.Or(natural(cmp.Or(a.Name, a.Device), cmp.Or(b.Name, b.Device)), strings.Compare(a.Device, b.Device))
}

// calm ranks a device for the order Trouble. The more urgent it is, the lower its rank.
func calm(r *wire.Record) int {
	switch {
	case r.Reason == wire.NeverSeen || r.Reason == wire.Blocked:
		return 2
	case r.Reason == wire.HubLost || r.Reason.Unseen():
		return 1
	case !r.IsReporting:
		return 0
	case r.Flapping:
		return 3
	}
	return 4
}

// bySince compares whole seconds, since devices that were lost together are milliseconds apart.
func bySince(a, b *wire.Record) int { return cmp.Compare(a.Since.Unix(), b.Since.Unix()) }

// natural compares runs of digits by their length first, and letters without their case.
func natural(a, b string) int {
	for a != "" && b != "" {
		i, j := digits(a), digits(b)
		var order int
		if i > 0 && j > 0 {
			order = cmp.Or(cmp.Compare(i, j), strings.Compare(a[:i], b[:j]))
		} else {
			var x, y rune
			x, i = utf8.DecodeRuneInString(a)
			y, j = utf8.DecodeRuneInString(b)
			order = cmp.Compare(fold(x), fold(y))
		}
		if order != 0 {
			return order
		}
		a, b = a[i:], b[j:]
	}
	return cmp.Compare(len(a), len(b))
}

// digits counts those that s begins with.
func digits(s string) (n int) {
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return n
}

// A Page is given every record that was found, and keeps those that could still be on it.
type Page struct {
	order       Order
	offset, end int
	total       int

	// kept has at most twice end records. Once trimmed is set, the first end of them are in order.
	kept    []*wire.Record
	trimmed bool
	// spare is a record that was not kept, whose memory the next one can use.
	spare *wire.Record
}

// NewPage returns the page that has at most limit records, after the first offset. The limit is at least 1.
func NewPage(order Order, offset, limit int) *Page {
	return &Page{order: order, offset: offset, end: offset + limit, spare: new(wire.Record)}
}

// Add counts a record, and keeps it if it may be on the page.
func (p *Page) Add(rec wire.Record) {
	p.total++
	*p.spare = rec
	if p.trimmed && p.order.compare(p.spare, p.kept[p.end-1]) > 0 {
		return
	}
	p.kept, p.spare = append(p.kept, p.spare), new(wire.Record)
	if len(p.kept) == 2*p.end {
		slices.SortFunc(p.kept, p.order.compare)
		p.kept, p.trimmed = p.kept[:p.end], true
	}
}

// Result returns the page's records, and how many were added in all.
func (p *Page) Result() (records []wire.Record, total int) {
	slices.SortFunc(p.kept, p.order.compare)
	for _, rec := range p.kept[min(p.offset, len(p.kept)):min(p.end, len(p.kept))] {
		records = append(records, *rec)
	}
	return records, p.total
}
