package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/timezone"
)

type outagesCmd struct {
	apiFlags
	ID string `arg:"" optional:"" help:"A device id. Default: all devices."`
	selectorFlags
	Month string `placeholder:"MONTH" help:"A month: last, this or YYYY-MM. Default: all that are kept."`
	From  string `placeholder:"WHEN" help:"The first day, as YYYY-MM-DD, or a time, as 2026-03-01T08:00:00Z."`
	To    string `placeholder:"WHEN" help:"The last day, or a time."`
	TZ    string `name:"tz" placeholder:"ZONE" help:"The time zone of days and of the table. Default: uptime.timezone for days, and this machine's for the table."`
	Limit string `placeholder:"N" help:"Print the newest N, up to 10,000. Default: 100, and all in CSV."`
	After string `placeholder:"NEXT" help:"Go on after an earlier answer."`
	CSV   bool   `help:"Print CSV."`
}

func (c *outagesCmd) Validate() error {
	if c.CSV && c.JSON {
		return errors.New("give --csv or --json, not both")
	}
	return nil
}

func (c *outagesCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	if err := checkDevice(a, c.ID); err != nil {
		return err
	}
	q := c.addTo(query("device", c.ID, "month", c.Month, "from", c.From, "to", c.To, "tz", c.TZ, "limit", c.Limit, "after", c.After))
	if c.CSV {
		return copyCSV(a, "outages", q, con.out)
	}
	page, err := call[report.Outages](a, http.MethodGet, "outages", q)
	if err != nil {
		return err
	}
	zone, err := timezone.Load(c.TZ)
	if c.TZ == "" || err != nil {
		zone = time.Local
	}
	err = show(con, c.jsonFlag, page, func(t *table) { outageRows(t, page.Outages, zone) })
	if page.Next != "" && !c.JSON {
		fmt.Fprintln(con.err, "There are older ones: raise --limit, or use --csv for all.")
	}
	return err
}

func outageRows(t *table, outages []report.DeviceOutage, zone *time.Location) {
	if len(outages) == 0 {
		t.row("No outages.")
		return
	}
	const layout = time.DateTime + " MST"
	t.row("DEVICE", "START", "END", "DOWN FOR", "REASON", "VIA")
	for _, o := range outages {
		end, length := "still down", span(o.Seconds)
		if !o.End.IsZero() {
			end = o.End.In(zone).Format(layout)
		}
		if o.Count > 0 {
			length += " in " + strconv.Itoa(o.Count) + " outages"
		}
		if o.Share != nil && o.Planned > 0 {
			length += " (" + span(o.Planned) + " planned)"
		}
		t.row(o.Device, o.Start.In(zone).Format(layout), end, length, o.Reason.String(), o.Via)
	}
}

// archiveRows adds the files of outages to a status.
func archiveRows(t *table, a *report.OutageArchive) {
	if a == nil {
		return
	}
	text := fmt.Sprintf("kept since %s, %s", a.Since.Local().Format(time.DateOnly), size(a.Bytes))
	if a.Problem != "" {
		text += "; cannot be written: " + a.Problem
	}
	t.row("Outages", text)
}
