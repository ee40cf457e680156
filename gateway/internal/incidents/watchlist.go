package incidents

import (
	"maps"
	"slices"
	"time"

	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
)

// A moment is the time on both clocks. Every deadline is on the run clock, which stands
// still while the gateway does. The wall clock only dates things for people.
type moment struct {
	run  time.Duration
	wall time.Time
}

// runTimeOf estimates when a date was on the run clock.
func (m moment) runTimeOf(date time.Time) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return m.run - min(max(m.wall.Sub(date), 0), century)
}

// A device is one that is down, or that is back and has yet to leave its incident.
// Change its fields only within [watchlist.change].
type device struct {
	id, via, parent string
	labels          wire.Labels
	origin          wire.Origin
	rule            *Rule
	incident        *incident

	// since is when the record last went up or down, and changedAt when that was noticed.
	// The rule's times count from changedAt, so they begin anew at a start.
	since     time.Time
	changedAt time.Duration
	// lostAt is since on the run clock. Devices are grouped by it.
	lostAt time.Duration
	// hiddenAt is when the device began to read remote_lost or site_lost. The rule's After then counts
	// from there, so that a blip of a link opens nothing for a device that was down already.
	hiddenAt time.Duration
	timer    timers.Timer[*device]

	reason         wire.Reason
	down, flapping bool
	// planned is set while a maintenance window covers the device.
	planned bool
	// overdue is set once the device has been down for its rule's After. It may join an
	// incident earlier, along with others, but nobody is told for its sake until then.
	overdue bool
	// alone is set if the device has outlasted a cause that it shared. It then gets its own incident.
	alone bool
}

// waits reports whether the device is down, and nothing but time keeps it from an incident.
func (d *device) waits() bool { return d.down && d.incident == nil && !d.planned }

// urgent reports whether the device is a reason to tell its rule's channels.
func (d *device) urgent() bool { return d.down && d.overdue && !d.planned }

// A deviceSet holds devices by id. It gives back its room as it empties, which a map does not.
type deviceSet struct {
	byID map[string]*device
	peak int
}

func (s *deviceSet) len() int { return len(s.byID) }

// set adds d to the set, or takes it out.
func (s *deviceSet) set(d *device, in bool) {
	if in {
		if s.byID == nil {
			s.byID = map[string]*device{}
		}
		s.byID[d.id] = d
		s.peak = max(s.peak, s.len())
		return
	}
	delete(s.byID, d.id)
	if s.peak > 64 && s.len() < s.peak/4 {
		s.byID, s.peak = maps.Collect(maps.All(s.byID)), s.len()
	}
}

// list returns the devices in no order. The set may be changed while they are gone through.
func (s *deviceSet) list() []*device {
	if s == nil {
		return nil
	}
	return slices.Collect(maps.Values(s.byID))
}

// A watchlist holds the devices that are of concern, with their deadlines.
type watchlist struct {
	all deviceSet
	// waiting holds those of all that wait, and behind holds the same by their hub and their parent.
	waiting deviceSet
	behind  map[string]*deviceSet
	timers  timers.Heap[*device]

	// windows are the selectors of the maintenance windows in force.
	windows []selector.Selector
	// touched holds the incidents that have to be looked at in the next step.
	touched map[*incident]bool
}

func (w *watchlist) isPlanned(id string, labels wire.Labels) bool {
	return slices.ContainsFunc(w.windows, func(s selector.Selector) bool { return s.Matches(id, labels) })
}

// change runs edit on a device, and keeps the indexes, the counts and the device's deadline
// in step. A device that is then neither down nor in an incident is dropped.
func (w *watchlist) change(d *device, edit func()) {
	w.index(d, false)
	edit()
	w.index(d, true)
	w.all.set(d, d.down || d.incident != nil)
	switch {
	case d.down && !d.overdue && !d.planned && d.reason.Unseen():
		w.timers.Set(&d.timer, max(d.changedAt, d.hiddenAt)+d.rule.After)
	case d.down && !d.overdue && !d.planned:
		w.timers.Set(&d.timer, d.changedAt+d.rule.After)
	case !d.down && d.incident != nil && !d.flapping:
		w.timers.Set(&d.timer, d.changedAt+d.rule.ClearAfter)
	default:
		w.timers.Stop(&d.timer)
	}
}

func (w *watchlist) index(d *device, in bool) {
	if d.incident != nil {
		d.incident.count(d, in)
		w.touched[d.incident] = true
	}
	if !d.waits() {
		return
	}
	w.waiting.set(d, in)
	for _, above := range [...]string{d.via, d.parent} {
		if above == "" {
			continue
		}
		set := w.behind[above]
		if set == nil {
			set = &deviceSet{}
			w.behind[above] = set
		}
		set.set(d, in)
		if set.len() == 0 {
			delete(w.behind, above)
		}
	}
}
