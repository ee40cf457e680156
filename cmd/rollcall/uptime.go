package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"example.com/rollcall/internal/report"
)

type uptimeCmd struct {
	apiFlags
	ID string `arg:"" optional:"" help:"A device id. Default: all devices."`
	selectorFlags
	Month  string `placeholder:"MONTH" help:"A month: last, this or YYYY-MM. Default: the last 30 days."`
	From   string `placeholder:"YYYY-MM-DD" help:"The first day."`
	To     string `placeholder:"YYYY-MM-DD" help:"The last day."`
	TZ     string `name:"tz" placeholder:"ZONE" help:"The time zone of the days, such as Europe/Berlin. Default: uptime.timezone."`
	By     string `enum:"device,day" default:"device" help:"A row for each device, or for each day."`
	Group  string `placeholder:"LABEL" help:"A row for each value of this label, such as customer."`
	Below  string `placeholder:"PERCENT" help:"Only the rows that missed this target, such as 99.5."`
	Detail bool   `help:"Add planned time, the number of outages, the longest, and names."`
	CSV    bool   `help:"Print CSV."`
}

func (c *uptimeCmd) Validate() error {
	if c.CSV && c.JSON {
		return errors.New("give --csv or --json, not both")
	}
	return nil
}

func (c *uptimeCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	if err := checkDevice(a, c.ID); err != nil {
		return err
	}
	q := c.addTo(query("device", c.ID, "month", c.Month, "from", c.From, "to", c.To, "tz", c.TZ, "by", c.By, "group", c.Group, "below", c.Below))
	if c.Detail {
		q.Set("detail", "true")
	}
	if c.CSV {
		return copyCSV(a, "uptime", q, con.out)
	}
	u, err := call[report.Uptime](a, http.MethodGet, "uptime", q)
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, u, func(t *table) { c.rows(t, u) })
}

// checkDevice asks whether a device exists, unless the id is empty. An empty answer could also mean
// that it is newer than the range.
func checkDevice(a *api, id string) (err error) {
	if id != "" {
		_, err = call[report.History](a, http.MethodGet, devicePath(id)+"/history", query("limit", "1"))
	}
	return err
}

func (c *uptimeCmd) rows(t *table, u report.Uptime) {
	t.row(fmt.Sprintf("From %s to %s, %s. Unknown is time when the gateway was down or could not tell.", u.From, u.To, cmp.Or(u.Timezone, "UTC")))
	if u.UTCDaysThrough != "" {
		t.row(fmt.Sprintf("Up to %s no outages were kept: those are UTC days, with no planned time.", u.UTCDaysThrough))
	}
	t.row()
	header := []string{"UPTIME", "UP", "DOWN", "UNKNOWN"}
	if c.Detail {
		header = append(header, "PLANNED", "OUTAGES", "LONGEST")
	}
	switch {
	case c.By == "day":
		t.row(slices.Concat([]string{"DAY"}, header)...)
		for _, d := range u.Days {
			totalsRow(t, d.Date, d.Totals)
		}
	case c.Group != "":
		t.row(slices.Concat([]string{strings.ToUpper(c.Group)}, header, []string{"DEVICES"})...)
		for _, g := range u.Groups {
			totalsRow(t, cmp.Or(g.Group, "(none)"), g.Totals, strconv.Itoa(g.Devices))
		}
	case c.Detail:
		t.row(slices.Concat([]string{"DEVICE"}, header, []string{"NAME"})...)
		for _, d := range u.Devices {
			totalsRow(t, d.Device, d.Totals, d.Name)
		}
	default:
		t.row(slices.Concat([]string{"DEVICE"}, header)...)
		for _, d := range u.Devices {
			totalsRow(t, d.Device, d.Totals)
		}
	}
	if c.Below != "" {
		totalsRow(t, "(all, listed or not)", u.Fleet)
	} else {
		totalsRow(t, "(together)", u.Fleet)
	}
}

func totalsRow(t *table, name string, totals report.Totals, more ...string) {
	percent := "-"
	if totals.Percent != nil {
		percent = fmt.Sprintf("%.3f%%", *totals.Percent)
	}
	cells := []string{name, percent, span(totals.Up), span(totals.Down), span(totals.Unknown)}
	if totals.Detail != nil {
		cells = append(cells, span(totals.Planned), strconv.Itoa(totals.Outages), span(totals.Longest))
	}
	t.row(append(cells, more...)...)
}

// copyCSV passes on the gateway's CSV, made safe for a terminal.
func copyCSV(a *api, path string, q url.Values, out io.Writer) error {
	q.Set("format", "csv")
	body, err := a.open(http.MethodGet, path, q)
	if err != nil {
		return err
	}
	defer body.Close()
	in, w := csv.NewReader(body), csv.NewWriter(out)
	defer w.Flush()
	for {
		row, err := in.Read()
		if errors.Is(err, io.EOF) {
			w.Flush()
			return w.Error()
		} else if err != nil {
			return fmt.Errorf("read the answer of %s: %w", a.base, err)
		}
		for i, cell := range row {
			row[i] = printable(cell)
		}
		if err := w.Write(row); err != nil {
			return err
		}
	}
}
