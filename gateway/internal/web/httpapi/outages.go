package httpapi

import (
	"encoding/csv"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/internal/csvtext"
	"example.com/rollcall/internal/report"
)

const (
	usualOutages = 100
	maxOutages   = 10_000
)

func (s *Server) outages(w http.ResponseWriter, r *request) error {
	q, err := r.query.listing(s.cfg.Ledger.Zone())
	format, formatErr := r.query.oneOf("format", "json", "csv")
	if err := errors.Join(err, formatErr); err != nil {
		return err
	}
	// A CSV file has no place for "next", so it has every page unless a limit was given.
	everyPage := format == "csv" && r.query.Get("limit") == ""
	if everyPage {
		q.Limit = maxOutages
	}
	var out *csv.Writer
	for page, err := range s.cfg.Ledger.Outages(r.Context(), r.choice(), q) {
		if errors.Is(err, outages.ErrBadPosition) {
			return badParam("after", err.Error())
		}
		if err != nil {
			return err
		}
		for i, o := range page.Outages {
			page.Outages[i].Via = r.redactID(o.Via)
		}
		if format != "csv" {
			page.Outages = orEmpty(page.Outages)
			return reply(w, page)
		}
		if out == nil {
			out = beginOutagesCSV(w, q)
		}
		if err := writeOutages(out, page.Outages); err != nil || !everyPage {
			return err
		}
	}
	return nil
}

func beginOutagesCSV(w http.ResponseWriter, q outages.Listing) *csv.Writer {
	attach(w, "text/csv; charset=utf-8", "outages.csv")
	out, header := csv.NewWriter(w), []string{"device", "start", "end", "seconds", "reason", "via", "count"}
	if !q.From.IsZero() || !q.To.IsZero() {
		header = append(header, "down_seconds", "planned_seconds")
	}
	_ = out.Write(header) // writeOutages reports a failure.
	return out
}

func writeOutages(out *csv.Writer, list []report.DeviceOutage) error {
	for _, o := range list {
		_ = out.Write(outageCells(o)) // Error reports a failure.
	}
	out.Flush()
	return out.Error()
}

func outageCells(o report.DeviceOutage) []string {
	end := ""
	if !o.End.IsZero() {
		end = o.End.String()
	}
	cells := []string{
		csvtext.Escape(o.Device), o.Start.String(), end, secondsCell(o.Seconds), o.Reason.String(), csvtext.Escape(o.Via),
		strconv.Itoa(max(o.Count, 1)),
	}
	if o.Share != nil {
		cells = append(cells, secondsCell(o.Down), secondsCell(o.Planned))
	}
	return cells
}

// listing returns the page and the time that a query for outages asks for.
func (q query) listing(usualZone *time.Location) (l outages.Listing, err error) {
	zone, err := q.zone(usualZone)
	if err != nil {
		return l, err
	}
	l.After = q.Get("after")
	l.Limit, err = q.limit(usualOutages, maxOutages)
	if err != nil {
		return l, err
	}
	if q.Get("month") != "" {
		first, last, err := q.month(today(zone))
		l.From, l.To = midnight(first, 0, zone), midnight(last, 1, zone)
		return l, err
	}
	var toErr error
	l.From, err = q.dateOrTime("from", 0, zone)
	l.To, toErr = q.dateOrTime("to", 1, zone)
	if err == nil && !l.To.IsZero() && !l.From.Before(l.To) {
		err = badParam("from", `must be before "to"`)
	}
	return l, errors.Join(err, toErr)
}

// dateOrTime returns a parameter that is a time, or a date whose midnight is taken some days later.
func (q query) dateOrTime(name string, daysLater int, zone *time.Location) (time.Time, error) {
	text := q.Get(name)
	if text == "" {
		return time.Time{}, nil
	}
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		return midnight(date, daysLater, zone), nil
	}
	// The plus of an offset arrives as a space if it was not escaped.
	t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "+", 1))
	if err != nil {
		return t, badParam(name, "must be a date, as YYYY-MM-DD, or a time, as 2026-03-01T08:00:00Z")
	}
	return t, nil
}

func midnight(date time.Time, daysLater int, zone *time.Location) time.Time {
	return outages.Midnight(date.Year(), date.Month(), date.Day()+daysLater, zone)
}
