package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"example.com/rollcall/internal/report"
)

type uptimeCmd struct {
	apiFlags
	ID string `arg:"" optional:"" help:"A device id. Default: all devices."`
	selectorFlags
	Month string `placeholder:"MONTH" help:"A month: last, this or YYYY-MM. Default: the last 30 days. Days are in UTC."`
	From  string `placeholder:"YYYY-MM-DD" help:"The first day."`
	To    string `placeholder:"YYYY-MM-DD" help:"The last day."`
	By    string `enum:"device,day" default:"device" help:"A row for each device, or for each day."`
	CSV   bool   `help:"Print CSV."`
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
	if c.ID != "" {
		// An empty report could also mean that the device is newer than the range, so ask
		// whether it exists.
		if _, err := call[report.History](a, http.MethodGet, devicePath(c.ID)+"/history", query("limit", "1")); err != nil {
			return err
		}
	}
	q := c.addTo(query("device", c.ID, "month", c.Month, "from", c.From, "to", c.To, "by", c.By))
	if c.CSV {
		return copyCSV(a, "uptime", q, con.out)
	}
	u, err := call[report.Uptime](a, http.MethodGet, "uptime", q)
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, u, func(t *table) {
		t.row(fmt.Sprintf("From %s to %s, UTC. Unknown is time when the gateway was down or could not tell.", u.From, u.To))
		t.row()
		if c.By == "day" {
			t.row("DAY", "UPTIME", "UP", "DOWN", "UNKNOWN")
			for _, d := range u.Days {
				totalsRow(t, d.Date, d.Totals)
			}
		} else {
			t.row("DEVICE", "UPTIME", "UP", "DOWN", "UNKNOWN")
			for _, d := range u.Devices {
				totalsRow(t, d.Device, d.Totals)
			}
		}
		totalsRow(t, "(together)", u.Fleet)
	})
}

func totalsRow(t *table, name string, totals report.Totals) {
	percent := "-"
	if totals.Percent != nil {
		percent = fmt.Sprintf("%.3f%%", *totals.Percent)
	}
	t.row(name, percent, span(totals.Up), span(totals.Down), span(totals.Unknown))
}

// copyCSV passes on the gateway's CSV, made safe for a terminal.
func copyCSV(a *api, path string, q url.Values, out io.Writer) error {
	q.Set("format", "csv")
	body, err := a.open(http.MethodGet, path, q)
	if err != nil {
		return err
	}
	defer body.Close()
	rows, err := csv.NewReader(body).ReadAll()
	if err != nil {
		return fmt.Errorf("read the answer of %s: %w", a.base, err)
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}
