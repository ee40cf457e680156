package incidents

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

var (
	// ErrUnknown is returned for an incident that does not exist, or that the viewer may not see.
	ErrUnknown = errors.New("there is no such incident")

	// ErrResolved refuses to acknowledge an incident that is over.
	ErrResolved = errors.New("the incident is resolved already")
)

// A Viewer is who asks. No answer names a device that it does not see.
type Viewer interface {
	Sees(id string, labels wire.Labels) bool

	// Confined reports whether the viewer must not even learn how many other devices there are.
	Confined() bool
}

// A Query chooses incidents. A field that is zero chooses all.
type Query struct {
	State report.IncidentState

	// Devices chooses the incidents that hold or held one of these devices.
	Devices selector.Selector

	// From and To choose the incidents that were open at some time between them.
	From, To time.Time

	// Before chooses the incidents with a lower id.
	Before uint64

	// Limit caps the page, and must be at least 1.
	Limit int
}

func (q Query) fits(state report.IncidentState, opened, resolved time.Time) bool {
	return (q.State == "" || q.State == state || q.State == report.Unresolved && state != report.Resolved) &&
		(q.To.IsZero() || opened.Before(q.To)) && (resolved.IsZero() || !resolved.Before(q.From))
}

// List returns a page of incidents, newest first.
func (t *Tracker) List(ctx context.Context, q Query, v Viewer) (report.Incidents, error) {
	// To a confined viewer an incident can be resolved while it is open to others.
	mayDiffer := v.Confined() && q.State == report.Resolved
	ids := t.ids(func(inc *incident) bool {
		return (q.Before == 0 || inc.ID < q.Before) && (mayDiffer || q.fits(inc.state(), inc.Opened, inc.Resolved))
	})
	page := report.Incidents{Incidents: []report.Incident{}}
	for _, id := range slices.Backward(ids) {
		if err := ctx.Err(); err != nil {
			return report.Incidents{}, err
		}
		in, ok := t.find(id, q.Devices, v)
		if !ok || !q.fits(in.State, in.Opened, in.Resolved) {
			continue
		}
		if len(page.Incidents) == q.Limit {
			page.Next = page.Incidents[q.Limit-1].ID
			break
		}
		page.Incidents = append(page.Incidents, in)
	}
	return page, nil
}

// ids returns the ids of the wanted incidents in order. Callers then take the lock for one
// incident at a time, so that a long answer does not hold up the rounds.
func (t *Tracker) ids(wanted func(*incident) bool) (ids []uint64) {
	t.mu.Lock()
	for id, inc := range t.board.incidents {
		if wanted(inc) {
			ids = append(ids, id)
		}
	}
	t.mu.Unlock()
	slices.Sort(ids)
	return ids
}

// Get returns one incident.
func (t *Tracker) Get(id uint64, v Viewer) (report.Incident, error) {
	in, ok := t.find(id, selector.Selector{}, v)
	if !ok {
		return report.Incident{}, ErrUnknown
	}
	return in, nil
}

func (t *Tracker) find(id uint64, devices selector.Selector, v Viewer) (report.Incident, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	inc := t.board.incidents[id]
	if inc == nil {
		return report.Incident{}, false
	}
	whole, narrow := view{b: t.board, inc: inc}, view{b: t.board, inc: inc, sees: v.Sees}
	if !devices.IsZero() && !whole.held(func(id string, labels wire.Labels) bool { return devices.Matches(id, labels) && v.Sees(id, labels) }) {
		return report.Incident{}, false
	}
	if v.Confined() {
		return narrow.report()
	}
	// An ACL may hide single devices from others too, but only their names.
	in, _ := whole.report()
	isHidden := func(id string) bool { return !v.Sees(id, t.cfg.Records.Table.Labels(id)) }
	if slices.ContainsFunc(in.Devices, isHidden) || inc.isAboutDevice() && isHidden(inc.Subject) {
		return narrow.report()
	}
	return in, true
}

// Acknowledge stops an incident's repeats, and tells its channels. The change reaches the
// disk with the store's next commit.
func (t *Tracker) Acknowledge(id uint64, user string, v Viewer) (report.Incident, error) {
	if _, err := t.Get(id, v); err != nil {
		return report.Incident{}, err
	}
	t.mu.Lock()
	inc := t.board.incidents[id]
	isOpen := inc != nil && inc.isOpen()
	if isOpen {
		t.board.now = t.now()
		t.board.acknowledge(inc, user)
		t.archive.save(t.board)
	}
	t.mu.Unlock()
	if !isOpen {
		return report.Incident{}, ErrResolved
	}
	return t.Get(id, v)
}

// WillResolve reports whether a channel that was told of an incident is going to be told of its
// end. It is not if a restore has undone the incident, even if its id has been used again.
func (t *Tracker) WillResolve(channel string, told report.Incident) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	inc := t.board.incidents[told.ID]
	if inc == nil || !inc.Opened.Equal(told.Opened) {
		return false
	}
	_, wasTold := inc.Told[channel]
	return wasTold || slices.ContainsFunc(inc.Pending, func(n *notice) bool { return n.Channel == channel })
}

// Counts counts the incidents that are not resolved. With a filter, it counts only what
// concerns the devices that it chooses.
func (t *Tracker) Counts(sees Filter) (counts report.IncidentCounts) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, inc := range t.board.incidents {
		if !inc.isOpen() {
			continue
		}
		devices, severity := inc.members.len(), inc.Severity
		if sees != nil {
			c := view{b: t.board, inc: inc, sees: sees}.countMembers()
			if c.devices == 0 {
				continue
			}
			devices, severity = c.devices, c.severity
		}
		counts.Devices += devices
		if inc.state() == report.Open {
			counts.Open++
		} else {
			counts.Acknowledged++
		}
		if severity == report.Critical {
			counts.Critical++
		}
	}
	return counts
}
