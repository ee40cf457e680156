package outages

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/internal/report"
)

// ErrBadPosition is returned by [View.List] if After is not the Next of a page.
var ErrBadPosition = errors.New(`must be the "next" of an earlier answer`)

// A Listing asks for a page of outages.
type Listing struct {
	// From and To choose the outages that touch the time between them. Either may be zero.
	// If one is not, each outage comes with its share of that time.
	From, To time.Time
	Windows  []report.Window

	After string
	Limit int
}

// A position orders outages: the newest first, and then by device.
type position struct {
	since  Instant
	device string
}

func (p position) compare(other position) int {
	if p.since != other.since {
		return cmp.Compare(other.since, p.since)
	}
	return strings.Compare(p.device, other.device)
}

func (p position) String() string { return strconv.FormatInt(int64(p.since), 36) + "." + p.device }

func parsePosition(text string) (position, error) {
	if text == "" {
		return position{since: math.MaxInt64}, nil
	}
	number, device, found := strings.Cut(text, ".")
	since, err := strconv.ParseInt(number, 36, 64)
	if err != nil || !found {
		return position{}, ErrBadPosition
	}
	return position{Instant(since), device}, nil
}

// An outage is what is known so far of one that is on the page.
type outage struct {
	position
	device *Device
	// last is the latest piece that has been added.
	last  Piece
	share report.Share
}

// A lister finds one page.
type lister struct {
	view  *View
	parts []part
	plan  Plan
	span  Range
	after position
	// The page has one outage more than its limit if there is a next.
	limit int
	page  []outage
	// cutoff is the last position that the page kept when it was last full, or nil before that.
	// No outage past it can get onto the page.
	cutoff *position
}

// List returns a page of the outages of the view's devices, newest first. It reads from the newest
// segment back until the page is full, and then follows the outages that cross segments.
func (v *View) List(ctx context.Context, q Listing) (report.Outages, error) {
	after, err := parsePosition(q.After)
	if err != nil {
		return report.Outages{}, err
	}
	l := lister{view: v, parts: v.parts(), plan: v.Plan(q.Windows), span: v.Range(q.From, q.To), after: after, limit: q.Limit}
	if q.To.IsZero() {
		l.span.To = v.Now.Second() + 1
	}
	l.find(ctx)
	result := report.Outages{Outages: make([]report.DeviceOutage, 0, len(l.page))}
	if len(l.page) > l.limit {
		l.page = l.page[:l.limit]
		result.Next = l.page[l.limit-1].String()
	}
	withShare := !q.From.IsZero() || !q.To.IsZero()
	l.follow(ctx, withShare)
	for i := range l.page {
		result.Outages = append(result.Outages, l.report(&l.page[i], withShare))
	}
	return result, ctx.Err()
}

// find fills the page with the earliest piece of each outage that the span touches.
func (l *lister) find(ctx context.Context) {
	// carried has the outages that began before the pieces read so far. Reading goes back in
	// time, so each piece that is found replaces the later one of its outage.
	carried := map[position]outage{}
	for _, p := range slices.Backward(l.parts) {
		onEarlierPage := p.from > l.after.since && p.from.Second() > l.span.From
		if !p.touches(l.span) || onEarlierPage || len(l.view.Devices) == 0 {
			continue
		}
		if ctx.Err() != nil || len(l.page) > l.limit && l.page[l.limit].since >= p.to {
			break
		}
		p.read(l.view.Devices, func(i int, pieces []Piece) {
			for j := len(pieces) - 1; j >= 0; j-- {
				l.consider(&l.view.Devices[i], &pieces[j], carried)
			}
		})
		l.trim()
	}
	for _, o := range carried {
		l.page = append(l.page, o)
	}
	l.trim()
}

func (l *lister) consider(d *Device, p *Piece, carried map[position]outage) {
	at := position{p.Since, d.ID}
	if p.Count == 0 || !p.Touches(l.span) || at.compare(l.after) <= 0 || l.cutoff != nil && at.compare(*l.cutoff) > 0 {
		return
	}
	o := outage{position: at, device: d, last: *p}
	o.last.via = strings.Clone(p.via) // Otherwise it would keep its whole block in memory.
	if p.Since < p.From {
		carried[at] = o
		return
	}
	delete(carried, at)
	l.page = append(l.page, o)
	if len(l.page) > 2*l.limit+1 {
		l.trim()
	}
}

func (l *lister) trim() {
	slices.SortFunc(l.page, func(a, b outage) int { return a.compare(b.position) })
	if len(l.page) > l.limit {
		last := l.page[l.limit].position
		l.page, l.cutoff = l.page[:l.limit+1], &last
	}
}

// follow adds the later pieces of each outage on the page.
func (l *lister) follow(ctx context.Context, withShare bool) {
	var unfinished []*outage
	for i := range l.page {
		o := &l.page[i]
		l.add(o, &o.last)
		// If the outage reaches the device's latest piece, that has its total. Only a share needs the pieces between.
		if n := len(o.device.recent); !withShare && n > 0 && o.owns(&o.device.recent[n-1]) {
			o.last = o.device.recent[n-1]
		} else if o.last.goesOn {
			unfinished = append(unfinished, o)
		}
	}
	slices.SortFunc(unfinished, func(a, b *outage) int { return strings.Compare(a.device.ID, b.device.ID) })
	for _, p := range l.parts {
		if ctx.Err() == nil {
			l.followThrough(p, unfinished)
		}
	}
}

// followThrough adds one part's pieces to some outages, which are sorted by device.
func (l *lister) followThrough(p part, outages []*outage) {
	var devices []Device
	var theirs [][]*outage
	for _, o := range outages {
		if !o.last.goesOn || o.last.From >= p.to || o.last.To >= p.to {
			continue
		}
		if len(devices) == 0 || devices[len(devices)-1].ID != o.device.ID {
			devices, theirs = append(devices, *o.device), append(theirs, nil)
		}
		theirs[len(theirs)-1] = append(theirs[len(theirs)-1], o)
	}
	if len(devices) == 0 {
		return
	}
	p.read(devices, func(i int, pieces []Piece) {
		for _, o := range theirs[i] {
			for j := range pieces {
				if o.owns(&pieces[j]) {
					l.add(o, &pieces[j])
				}
			}
		}
	})
}

// owns reports whether p is a piece of o that has yet to be added.
func (o *outage) owns(p *Piece) bool { return p.Count > 0 && p.Since == o.since && p.From >= o.last.To }

func (l *lister) add(o *outage, p *Piece) {
	down, planned, _ := l.plan.Share(o.device, p, l.span)
	o.share.Down, o.share.Planned = o.share.Down+down, o.share.Planned+planned
	via := o.last.via
	o.last = *p
	o.last.via = via
}

func (l *lister) report(o *outage, withShare bool) report.DeviceOutage {
	v, p := l.view, o.last
	result := report.DeviceOutage{Device: o.device.ID, Seconds: p.before + p.Down, Reason: p.reason, Via: p.via}
	result.Start.Time = v.Date(o.since).Add(time.Duration(p.startSkew) * time.Millisecond)
	// If the rest of an outage was in a file that is lost, it ends where that begins.
	if !p.goesOn || p.To < v.Now {
		length := v.Date(p.To).Add(time.Duration(p.endSkew) * time.Millisecond).Sub(result.Start.Time)
		result.End.Time = result.Start.Add(max(length, 0))
	}
	if p.Count > 1 {
		result.Count = p.Count
	}
	if withShare {
		result.Share = &o.share
	}
	return result
}
