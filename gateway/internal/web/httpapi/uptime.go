package httpapi

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"example.com/rollcall/internal/csvtext"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const (
	day       = 24 * time.Hour
	usualDays = 30
	maxDays   = 1000
)

func (s *Server) uptime(w http.ResponseWriter, r *request) error {
	from, to, err := r.query.days(time.Now().UTC().Truncate(day))
	by, byErr := r.query.oneOf("by", "device", "day")
	format, formatErr := r.query.oneOf("format", "json", "csv")
	if err := errors.Join(err, byErr, formatErr); err != nil {
		return err
	}
	device := r.query.Get("device")
	u, err := s.cfg.Backend.Uptime(r.Context(), from, to, func(id string, labels wire.Labels) bool {
		return (device == "" || id == device) && r.selects(id, labels)
	})
	if err != nil {
		return err
	}
	if by == "day" {
		u.Devices = nil
	}
	if format != "csv" {
		u.Days, u.Devices = orEmpty(u.Days), orEmpty(u.Devices)
		return reply(w, u)
	}
	by = cmp.Or(by, "device")
	attach(w, "text/csv; charset=utf-8", fmt.Sprintf("uptime-by-%s-%s-to-%s.csv", by, u.From, u.To))
	return writeCSV(w, u, by)
}

// days returns the first and last day that a query asks for.
func (q query) days(today time.Time) (from, to time.Time, err error) {
	if q.Get("month") != "" {
		return q.month(today)
	}
	to, err = q.date("to", today)
	if err != nil {
		return from, to, err
	}
	from, err = q.date("from", to.AddDate(0, 0, 1-usualDays))
	switch {
	case err != nil:
	case from.After(to):
		err = badParam("from", "is after "+to.Format(time.DateOnly)+", the last day")
	case to.Sub(from) >= maxDays*day:
		err = badParam("from", fmt.Sprintf("makes a range of more than %d days", maxDays))
	}
	return from, to, err
}

func (q query) date(name string, usual time.Time) (time.Time, error) {
	if q.Get(name) == "" {
		return usual, nil
	}
	t, err := time.Parse(time.DateOnly, q.Get(name))
	if err != nil {
		return t, badParam(name, "must be a date, as YYYY-MM-DD")
	}
	return t, nil
}

// month ends the running month with today.
func (q query) month(today time.Time) (from, to time.Time, err error) {
	if q.Get("from") != "" || q.Get("to") != "" {
		return from, to, badParam("month", "cannot be combined with from or to")
	}
	this := today.AddDate(0, 0, 1-today.Day())
	switch month := q.Get("month"); month {
	case "this":
		from = this
	case "last":
		from = this.AddDate(0, -1, 0)
	default:
		from, err = time.Parse("2006-01", month)
		if err != nil {
			return from, to, badParam("month", "must be YYYY-MM, last or this")
		}
	}
	if from.Equal(this) {
		return from, today, nil
	}
	return from, from.AddDate(0, 1, -1), nil
}

func writeCSV(w io.Writer, u report.Uptime, by string) error {
	out := csv.NewWriter(w)
	write := func(fields ...string) { _ = out.Write(fields) } // Error reports it
	row := func(name string, t report.Totals) {
		percent := ""
		if t.Percent != nil {
			percent = strconv.FormatFloat(*t.Percent, 'f', -1, 64)
		}
		write(name, strconv.FormatInt(t.Up, 10), strconv.FormatInt(t.Down, 10), strconv.FormatInt(t.Unknown, 10), percent)
	}
	write(by, "up_seconds", "down_seconds", "unknown_seconds", "percent")
	if by == "day" {
		for _, d := range u.Days {
			row(d.Date, d.Totals)
		}
	}
	for _, d := range u.Devices {
		row(csvtext.Escape(d.Device), d.Totals)
	}
	out.Flush()
	return out.Error()
}
