package outages

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"example.com/rollcall/internal/wire"
)

// Once a view has manyDevices, its slice is grown to hold the whole fleet. Growing it step by
// step would leave four times its size as garbage.
const manyDevices = 4096

// A Choice picks devices by what their records say now.
type Choice struct {
	// ID, if set, is the only device that may be picked.
	ID    string
	Match func(id string, labels wire.Labels) bool
}

// A Device is one that has been seen.
type Device struct {
	ID, Name string
	Labels   wire.Labels

	// Born is when it was first seen. It is negative if that was before the archive began, and
	// FirstSeen then has what the wall clock read, in Unix seconds.
	Born      Instant
	FirstSeen int64

	Retired bool

	// fingerprint is worked out before the archive's lock is taken.
	fingerprint fingerprint
	// recent has its pieces since the last segment.
	recent []Piece
}

// A View is the archive at one moment, for some devices. It holds no lock and no file, so it needs no closing.
type View struct {
	Calendar
	Now Instant

	// Devices is sorted by id.
	Devices []Device
	// neverSeen counts the chosen devices that are only on the roster.
	neverSeen int

	dir      string
	segments []segment
	// The devices' recent pieces begin at recentFrom.
	recentFrom Instant
	log        *slog.Logger
}

// View returns the archive as it is after all that has been committed.
func (a *Archive) View(c Choice) *View {
	v := &View{dir: string(a.dir), log: a.log}
	a.mu.Lock()
	all := len(a.state.book.born)
	a.mu.Unlock()
	for e := range a.journal.Current(c.ID) {
		if len(v.Devices) == manyDevices {
			v.Devices = slices.Grow(v.Devices, max(all-manyDevices, 0))
		}
		switch {
		case !c.Match(e.Device, e.Labels):
		case e.Seen:
			v.Devices = append(v.Devices, Device{
				ID: e.Device, Name: e.Name, Labels: e.Labels, FirstSeen: e.FirstSeen.Unix(), Retired: e.Retired,
				fingerprint: fingerprintOf(e.Device),
			})
		case !e.Retired:
			v.neverSeen++
		}
	}
	slices.SortFunc(v.Devices, func(a, b Device) int { return strings.Compare(a.ID, b.ID) })

	a.mu.Lock()
	defer a.mu.Unlock()
	v.Now = a.updateLocked()
	book := a.state.book
	v.Calendar, v.segments, v.recentFrom = a.state.timeline.calendar(), slices.Clone(a.segments), book.from
	known := v.Devices[:0]
	for _, d := range v.Devices {
		if born, ok := book.born[d.fingerprint]; ok { // It may have been forgotten meanwhile.
			d.Born, d.recent = born, book.pieces(d.ID, v.Now)
			known = append(known, d)
		}
	}
	v.Devices = known
	return v
}

// Range returns the running time between two dates.
func (v *View) Range(from, to time.Time) Range {
	return Range{v.Second(from.Unix()), v.Second(to.Unix())}
}

// A part is a stretch of the archive that is read in one go.
type part struct {
	from, to Instant
	read     func(devices []Device, visit Visitor)
}

// parts returns the segments, the gaps between them and the recent pieces, oldest first.
func (v *View) parts() (parts []part) {
	var reached Instant
	add := func(p part) {
		if from, to := reached, p.from; from < to {
			parts = append(parts, part{from, to, func(devices []Device, visit Visitor) { visitUnknown(from, to, devices, visit) }})
		}
		if p.from >= reached {
			parts, reached = append(parts, p), p.to
		}
	}
	for _, s := range v.segments {
		add(part{s.from, s.to, func(devices []Device, visit Visitor) {
			if err := s.read(v.dir, devices, visit); err != nil {
				v.log.Warn("cannot read some outages; that time counts as unknown", "file", s.name(), "error", err)
			}
		}})
	}
	add(part{v.recentFrom, v.Now, func(devices []Device, visit Visitor) {
		for i := range devices {
			if len(devices[i].recent) > 0 {
				visit(i, devices[i].recent)
			}
		}
	}})
	return parts
}

func (p part) touches(r Range) bool { return p.from.Second() < r.To && p.to.Second() >= r.From }

// Read visits at least the pieces that touch r, and each device's in order. A device is up at any
// time between its birth and now that no piece covers. Read holds one block in memory at a time.
func (v *View) Read(ctx context.Context, r Range, visit Visitor) error {
	for _, p := range v.parts() {
		if p.touches(r) && len(v.Devices) > 0 && ctx.Err() == nil {
			p.read(v.Devices, visit)
		}
	}
	return ctx.Err()
}
