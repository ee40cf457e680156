package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

type devicesCmd struct {
	apiFlags
	Down   bool   `help:"Only those that are not reporting; short for --state not_reporting."`
	State  string `placeholder:"STATE" help:"Only those that are reporting, not_reporting or flapping."`
	Reason string `placeholder:"REASON" help:"Only those with this reason, such as hub_lost."`
	Hub    string `placeholder:"ID" help:"Only those that this hub holds or last held."`
	Match  string `placeholder:"GLOB" help:"Only those whose id fits, such as 'pump-*'."`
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
	q := query("state", c.State, "reason", c.Reason, "hub", c.Hub, "match", c.Match, "limit", "10000")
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
		t.row("DEVICE", "STATE", "SINCE", "REASON", "VIA")
		for _, r := range all.Devices {
			t.row(r.Device, stateOf(r), clock(r.Since), reasonOf(r), r.Via)
		}
	})
}
