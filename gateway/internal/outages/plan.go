package outages

import (
	"cmp"
	"slices"
	"sort"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
)

// A Plan is maintenance windows on the archive's clock.
type Plan struct {
	// windows is sorted by start.
	windows []window
}

type window struct {
	Range
	devices selector.Selector
	// reach is the latest end of this window and those before it.
	reach Second
}

// Plan places some windows on the archive's clock.
func (v *View) Plan(windows []report.Window) (p Plan) {
	for _, w := range windows {
		p.windows = append(p.windows, window{Range: v.Range(w.From, w.To), devices: selector.New(w.Labels, w.Match...)})
	}
	slices.SortFunc(p.windows, func(a, b window) int { return cmp.Compare(a.From, b.From) })
	var reach Second
	for i := range p.windows {
		reach = max(reach, p.windows[i].To)
		p.windows[i].reach = reach
	}
	return p
}

// Share returns the seconds of a device's piece that lie in r. Time down is planned if it lies in
// one of the device's windows, however many overlap there.
func (p Plan) Share(d *Device, piece *Piece, r Range) (down, planned, unknown int64) {
	down, unknown = piece.Share(r)
	rest := r.Within(piece.Range())
	first := sort.Search(len(p.windows), func(i int) bool { return p.windows[i].reach > rest.From })
	for _, w := range p.windows[first:] {
		if w.From >= rest.To || planned == down {
			break
		}
		if w.To > rest.From && w.devices.Matches(d.ID, d.Labels) {
			inside, _ := piece.Share(w.Within(rest))
			planned, rest.From = planned+inside, w.To
		}
	}
	return down - planned, planned, unknown
}
