package httpapi

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"example.com/rollcall/gateway/internal/incidents"
	"example.com/rollcall/internal/report"
)

const incidentsPath = "/api/v1/incidents"

// Incidents answers questions about incidents, as an [incidents.Tracker] does.
type Incidents interface {
	List(context.Context, incidents.Query, incidents.Viewer) (report.Incidents, error)
	Get(id uint64, v incidents.Viewer) (report.Incident, error)
	Acknowledge(id uint64, user string, v incidents.Viewer) (report.Incident, error)
}

func (s *Server) listIncidents(w http.ResponseWriter, r *request) error {
	state, stateErr := r.query.oneOf("state", string(report.Open), string(report.Acknowledged), string(report.Resolved), string(report.Unresolved))
	limit, limitErr := r.query.limit(100, 1000)
	from, to, periodErr := r.query.timeSpan()
	if err := errors.Join(stateErr, limitErr, periodErr); err != nil {
		return err
	}
	q := incidents.Query{State: report.IncidentState(state), Devices: r.selector, From: from, To: to, Limit: limit}
	if text := r.query.Get("before"); text != "" {
		before, err := strconv.ParseUint(text, 10, 64)
		if err != nil || before == 0 {
			return badParam("before", `must be the "next" of the previous page`)
		}
		q.Before = before
	}
	page, err := s.cfg.Incidents.List(r.Context(), q, r.viewer)
	if err != nil {
		return err
	}
	return reply(w, page)
}

func (s *Server) incident(w http.ResponseWriter, r *request) error {
	in, err := s.cfg.Incidents.Get(r.number(), r.viewer)
	if err != nil {
		return incidentError(err)
	}
	return reply(w, in)
}

func (s *Server) acknowledge(w http.ResponseWriter, r *request) error {
	in, err := s.cfg.Incidents.Acknowledge(r.number(), r.viewer.User(), r.viewer)
	if err != nil {
		return incidentError(err)
	}
	// A failing disk is an incident too, and must not keep an admin from acknowledging it.
	if err := s.awaitDisk(r); err != nil && in.Kind != report.KindGateway {
		return err
	}
	return reply(w, in)
}

func incidentError(err error) error {
	switch {
	case errors.Is(err, incidents.ErrUnknown):
		return refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, incidents.ErrResolved):
		return refuse(http.StatusConflict, "%v", err)
	}
	return err
}

// awaitDisk returns once a change that is in force would survive a crash.
func (s *Server) awaitDisk(r *request) error {
	if err := s.cfg.Backend.Sync(r.Context()); err != nil {
		return refuse(http.StatusServiceUnavailable, "the change is in force, but not on disk yet: %v", err)
	}
	return nil
}

// number returns the path's {id} if that is a number. Otherwise it returns zero, which is nothing's id.
func (r *request) number() uint64 {
	n, err := strconv.ParseUint(r.id, 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// timeSpan returns from and to, each zero if it is left out. A date stands for the whole of that day in UTC.
func (q query) timeSpan() (from, to time.Time, err error) {
	parse := func(name string, days int) (time.Time, error) {
		text := q.Get(name)
		if t, err := time.Parse(time.RFC3339, text); err == nil || text == "" {
			return t, nil
		}
		day, err := time.Parse(time.DateOnly, text)
		if err != nil {
			return day, badParam(name, "must be a time such as 2026-12-25T10:00:00Z, or a date")
		}
		return day.AddDate(0, 0, days), nil
	}
	from, fromErr := parse("from", 0)
	to, toErr := parse("to", 1)
	err = errors.Join(fromErr, toErr)
	if err == nil && !to.IsZero() && to.Before(from) {
		err = badParam("to", `is before "from"`)
	}
	return from, to, err
}
