package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"example.com/rollcall/gateway/internal/maintenance"
	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const (
	maintenancePath = "/api/v1/maintenance"

	// maxWindows caps an answer. Past it, the latest windows are left out, and the answer says so.
	maxWindows = 1000

	// A list has the recurring windows of usualOutlook, and may be asked for those of maxOutlook.
	usualOutlook = 7 * 24 * time.Hour
	maxOutlook   = 400 * 24 * time.Hour
)

// A Calendar keeps the maintenance windows, as a [maintenance.Calendar] does.
type Calendar interface {
	Between(from, to time.Time) []report.Window
	OneOff(from, to time.Time) []report.Window
	Add(w report.Window, now time.Time) (report.Window, error)
	End(id uint64, now time.Time) error
	Erase(id uint64) error
}

// endOfTime is later than every window.
var endOfTime = time.Date(10_000, 1, 2, 0, 0, 0, 0, time.UTC)

func (s *Server) listWindows(w http.ResponseWriter, r *request) error {
	windows, err := s.windowsInPeriod(r.query)
	if err != nil {
		return err
	}
	// Windows that select the same devices, as the runs of a recurring one do, share one pass over the records.
	coverages := map[string]coverage{}
	needsCoverage := r.viewer.Confined() || !r.selector.IsZero() || !r.seesAll()
	answer := report.Windows{Windows: []report.Window{}}
	for _, window := range windows {
		if err := r.Context().Err(); err != nil {
			return err
		}
		if needsCoverage {
			key := fmt.Sprintf("%q %q", window.Match, string(window.Labels))
			c, known := coverages[key]
			if !known {
				c = s.coverageOf(window, r)
				coverages[key] = c
			}
			if !c.wanted {
				continue
			}
			window = c.redact(window)
		}
		if len(answer.Windows) == maxWindows {
			answer.Truncated = true
			break
		}
		answer.Windows = append(answer.Windows, window)
	}
	return reply(w, answer)
}

// windowsInPeriod returns by default the windows that are not over: all one-off ones, and
// the recurring ones of the next days.
func (s *Server) windowsInPeriod(q query) ([]report.Window, error) {
	from, to, err := q.timeSpan()
	if err != nil {
		return nil, err
	}
	now := time.Now()
	if from.IsZero() {
		from = now
	}
	if !to.IsZero() {
		if to.Sub(from) > maxOutlook || to.Before(from) {
			return nil, badParam("to", `must be within 400 days after "from", which is now if it is left out`)
		}
		return s.cfg.Calendar.Between(from, to), nil
	}
	if now.Sub(from) > maxOutlook {
		return nil, badParam("from", `needs "to" if it is more than 400 days ago`)
	}
	to = slices.MaxFunc([]time.Time{from, now}, time.Time.Compare).Add(usualOutlook)
	later := keep(s.cfg.Calendar.OneOff(to, endOfTime), func(w report.Window) bool { return !w.From.Before(to) })
	slices.SortStableFunc(later, func(a, b report.Window) int { return a.From.Compare(b.From) })
	return append(s.cfg.Calendar.Between(from, to), later...), nil
}

// A coverage says how the devices that a window selects relate to a request.
type coverage struct {
	// wanted is set if the window selects a device that the viewer sees and the query chooses.
	wanted bool
	// private is set if the window says nothing of devices that the viewer may not see.
	private bool
	// own are the first of the viewer's devices that it selects, and all is set if it selects every one.
	own []string
	all bool
}

func (s *Server) coverageOf(w report.Window, r *request) coverage {
	const maxOwn = 1000
	c, selects := coverage{private: true, all: true}, maintenance.Selector(w)
	unused := slices.Clone(w.Match) // A glob that fits none of the viewer's devices is about someone else's.
	for rec := range s.cfg.Backend.Records("") {
		selected := selects.Matches(rec.Device, rec.Labels)
		switch {
		case !selected && !c.all:
		case !r.viewer.Sees(rec.Device, rec.Labels):
			c.private = c.private && !selected
		case !selected:
			c.all = false
		default:
			c.wanted = c.wanted || r.selector.Matches(rec.Device, rec.Labels)
			unused = slices.DeleteFunc(unused, func(g string) bool { return glob.Match(g, rec.Device) })
			if len(c.own) < maxOwn {
				c.own = append(c.own, rec.Device)
			}
		}
	}
	c.private = c.private && (len(unused) == 0 || !r.viewer.Confined())
	return c
}

// redact puts a window that is also about others in terms of the viewer's own devices.
func (c coverage) redact(w report.Window) report.Window {
	if c.private {
		return w
	}
	w.Match, w.Labels, w.Note = c.own, "", ""
	if c.all {
		w.Match = []string{"*"}
	}
	return w
}

func (s *Server) addWindow(w http.ResponseWriter, r *request) error {
	body, err := readJSON[struct {
		Match  []string    `json:"match"`
		Labels wire.Labels `json:"labels"`
		From   time.Time   `json:"from"`
		To     time.Time   `json:"to"`
		Note   string      `json:"note"`
	}](w, r)
	if err != nil {
		return err
	}
	window, err := s.cfg.Calendar.Add(report.Window{Match: body.Match, Labels: body.Labels, From: body.From, To: body.To, Note: body.Note}, time.Now())
	if err != nil {
		return windowError(err)
	}
	if err := s.awaitDisk(r); err != nil {
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(http.StatusCreated)
	return reply(w, window)
}

func (s *Server) endWindow(w http.ResponseWriter, r *request) error {
	erase, err := r.query.flag("erase")
	if err != nil {
		return err
	}
	if erase {
		err = s.cfg.Calendar.Erase(r.number())
	} else {
		err = s.cfg.Calendar.End(r.number(), time.Now())
	}
	if err != nil {
		return windowError(err)
	}
	if err := s.awaitDisk(r); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func windowError(err error) error {
	switch {
	case errors.Is(err, maintenance.ErrUnknown):
		return refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, maintenance.ErrInvalid):
		return refuse(http.StatusBadRequest, "%v", err)
	case errors.Is(err, maintenance.ErrFull):
		return refuse(http.StatusConflict, "%v", err)
	}
	return err
}
