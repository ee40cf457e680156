package httpapi

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/csvtext"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/timezone"
)

const (
	day       = 24 * time.Hour
	usualDays = 30
	maxDays   = 1000

	// utcDaysHeader has a report's utc_days_through, for which a CSV file has no place.
	utcDaysHeader = "Rollcall-Utc-Days-Through"
)

// A Ledger answers questions about the past. [uptime.Ledger] describes its methods.
type Ledger interface {
	Zone() *time.Location
	Uptime(context.Context, uptime.Query) (report.Uptime, error)
	Outages(context.Context, outages.Choice, outages.Listing) iter.Seq2[report.Outages, error]
	Trend(ctx context.Context, devices outages.Choice, window time.Duration) ([]report.Sample, error)
}

// choice returns the devices that the query asks for and the viewer may see.
func (r *request) choice() outages.Choice {
	return outages.Choice{ID: r.query.Get("device"), Match: r.selects}
}

func (s *Server) uptime(w http.ResponseWriter, r *request) error {
	q, err := r.query.uptime(s.cfg.Ledger.Zone())
	by, byErr := r.query.oneOf("by", "device", "day")
	format, formatErr := r.query.oneOf("format", "json", "csv")
	ranking, rankingErr := r.query.ranking()
	if err := errors.Join(err, byErr, formatErr, rankingErr); err != nil {
		return err
	}
	if by == "day" && q.Group != "" {
		return badParam("group", "cannot be combined with by=day; choose one group with label instead")
	}
	q.Devices = r.choice()
	u, err := s.cfg.Ledger.Uptime(r.Context(), q)
	if err != nil {
		return err
	}
	if r.query.Get("tz") != "" {
		u.Timezone = q.Zone.String()
	}
	if by == "day" {
		u.Devices, u.Days = nil, slices.DeleteFunc(u.Days, func(d report.DayUptime) bool { return !q.Wants(d.Totals) })
	}
	ranking.apply(&u)
	if format != "csv" {
		u.Days, u.Devices = orEmpty(u.Days), orEmpty(u.Devices)
		return reply(w, u)
	}
	by = cmp.Or(by, "device")
	if q.Group != "" {
		by = "group"
	}
	if u.UTCDaysThrough != "" {
		w.Header().Set(utcDaysHeader, u.UTCDaysThrough)
	}
	attach(w, "text/csv; charset=utf-8", fmt.Sprintf("uptime-by-%s-%s-to-%s.csv", by, u.From, u.To))
	return writeCSV(w, u, by)
}

// uptime returns all of a report's query but its devices.
func (q query) uptime(usualZone *time.Location) (u uptime.Query, err error) {
	u.Zone, err = q.zone(usualZone)
	if err != nil {
		return u, err
	}
	var daysErr, detailErr, belowErr error
	u.From, u.To, daysErr = q.days(today(u.Zone))
	u.Detail, detailErr = q.flag("detail")
	u.Group = strings.ToLower(strings.TrimSpace(q.Get("group"))) // So are the keys of labels.
	if text := q.Get("below"); text != "" {
		below, err := strconv.ParseFloat(text, 64)
		if inRange := 0 < below && below <= 100; err != nil || !inRange {
			belowErr = badParam("below", "must be a percentage above 0 and up to 100, such as 99.5")
		}
		u.Below = &below
	}
	return u, errors.Join(daysErr, detailErr, belowErr)
}

func (q query) zone(usual *time.Location) (*time.Location, error) {
	if q.Get("tz") == "" {
		return usual, nil
	}
	zone, err := timezone.Load(q.Get("tz"))
	if err != nil {
		return nil, badParam("tz", err.Error())
	}
	return zone, nil
}

// today returns the date in a zone. Like every date here, it is given as its midnight in UTC.
func today(zone *time.Location) time.Time {
	year, month, day := time.Now().In(zone).Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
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

// writeCSV writes a row for each device, day or group. The details come last, so that the
// other columns keep their places.
func writeCSV(w io.Writer, u report.Uptime, by string) error {
	out, detail := csv.NewWriter(w), u.Fleet.Detail != nil
	write := func(cells []string, more ...string) { _ = out.Write(append(cells, more...)) } // Error reports it.
	header := []string{by, "up_seconds", "down_seconds", "unknown_seconds", "percent"}
	if detail {
		header = append(header, "planned_seconds", "outages", "longest_seconds")
	}
	switch {
	case by == "day":
		write(header)
		for _, d := range u.Days {
			write(totalsCells(d.Date, d.Totals))
		}
	case by == "group":
		write(header, "devices")
		for _, g := range u.Groups {
			write(totalsCells(g.Group, g.Totals), strconv.Itoa(g.Devices))
		}
	case detail:
		write(header, "name")
		for _, d := range u.Devices {
			write(totalsCells(d.Device, d.Totals), csvtext.Escape(d.Name))
		}
	default:
		write(header)
		for _, d := range u.Devices {
			write(totalsCells(d.Device, d.Totals))
		}
	}
	out.Flush()
	return out.Error()
}

func totalsCells(first string, t report.Totals) []string {
	percent := ""
	if t.Percent != nil {
		percent = strconv.FormatFloat(*t.Percent, 'f', -1, 64)
	}
	cells := []string{csvtext.Escape(first), secondsCell(t.Up), secondsCell(t.Down), secondsCell(t.Unknown), percent}
	if t.Detail != nil {
		cells = append(cells, secondsCell(t.Planned), strconv.Itoa(t.Outages), secondsCell(t.Longest))
	}
	return cells
}

func secondsCell(n int64) string { return strconv.FormatInt(n, 10) }
