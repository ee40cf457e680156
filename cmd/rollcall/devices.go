package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

type devicesCmd struct {
	apiFlags
	Down   bool   `help:"Only those that are not reporting; short for --state not_reporting."`
	State  string `placeholder:"STATE" help:"Only those that are reporting, not_reporting or flapping."`
	Reason string `placeholder:"REASON" help:"Only those with this reason, such as hub_lost."`
	Hub    string `placeholder:"ID" help:"Only those that this hub holds or last held."`
	selectorFlags
	Unlisted bool `help:"Only those that are not on the roster."`
	Retired  bool `help:"Only those that are retired, which are otherwise left out."`
}

func (c *devicesCmd) Validate() error {
	if c.Down && c.State != "" {
		return errors.New("give --down or --state, not both")
	}
	return nil
}

func (c *devicesCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	if c.Down {
		c.State = "not_reporting"
	}
	q := c.addTo(query("state", c.State, "reason", c.Reason, "hub", c.Hub, "limit", "10000"))
	if c.Unlisted {
		q.Set("listed", "false")
	}
	if c.Retired {
		q.Set("retired", "true")
	}
	all := report.Page{Devices: []wire.Record{}}
	for more := true; more; {
		page, err := call[report.Page](a, http.MethodGet, "devices", q)
		if err != nil {
			return err
		}
		all.Devices, more = append(all.Devices, page.Devices...), page.Next != ""
		q.Set("after", page.Next)
	}
	return show(con, c.jsonFlag, all, func(t *table) {
		if len(all.Devices) == 0 {
			fmt.Fprintln(con.err, "No devices.")
			return
		}
		columns := 5
		if slices.ContainsFunc(all.Devices, func(r wire.Record) bool { return r.Name != "" || r.Labels != "" }) {
			columns = 7
		}
		t.row([]string{"DEVICE", "STATE", "SINCE", "REASON", "VIA", "NAME", "LABELS"}[:columns]...)
		for _, r := range all.Devices {
			t.row([]string{r.Device, stateOf(r), clock(r.Since), reasonOf(r), r.Via, r.Name, r.Labels.String()}[:columns]...)
		}
	})
}
