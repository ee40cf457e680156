package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"example.com/rollcall/internal/report"
)

// recentResolved is how many resolved incidents are listed if no state or period is asked for.
const recentResolved = 10

type incidentsCmd struct {
	apiFlags
	selectorFlags
	ID    uint64 `arg:"" optional:"" help:"Explain this incident."`
	State string `enum:",open,acknowledged,resolved,unresolved" default:"" placeholder:"STATE" help:"open, acknowledged, resolved or unresolved. Default: all that are unresolved, and the latest resolved ones."`
	From  string `placeholder:"TIME" help:"Only those that were open from then on, such as 2026-12-25 or '2026-12-25 10:00', in local time."`
	To    string `placeholder:"TIME" help:"Only those that were open before then. A date includes that day."`
}

func (c *incidentsCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	if c.ID != 0 {
		in, err := call[report.Incident](a, http.MethodGet, incidentPath(c.ID), nil)
		if err != nil {
			return err
		}
		return show(con, c.jsonFlag, in, func(t *table) { incidentRows(t, in) })
	}
	list, err := c.list(a)
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, report.Incidents{Incidents: list}, func(t *table) {
		if len(list) == 0 {
			t.row("No incidents.")
			return
		}
		t.row("ID", "STATE", "SEVERITY", "OPENED", "DEVICES", "SUMMARY")
		for _, in := range list {
			t.row(fmt.Sprint(in.ID), string(in.State), string(in.Severity), clock(in.Opened), fmt.Sprint(in.Down), in.Summary)
		}
	})
}

func (c *incidentsCmd) list(a *api) ([]report.Incident, error) {
	if c.State != "" || c.From != "" || c.To != "" {
		return c.fetch(a, report.IncidentState(c.State), 0)
	}
	unresolved, err := c.fetch(a, report.Unresolved, 0)
	if err != nil {
		return nil, err
	}
	resolved, err := c.fetch(a, report.Resolved, recentResolved)
	return append(unresolved, resolved...), err
}

// fetch returns the newest incidents in a state, or with a limit of 0 all of them.
func (c *incidentsCmd) fetch(a *api, state report.IncidentState, limit int) ([]report.Incident, error) {
	q, err := periodQuery(c.From, c.To)
	if err != nil {
		return nil, err
	}
	c.addTo(q).Set("state", string(state))
	q.Set("limit", strconv.Itoa(cmp.Or(limit, 1000)))
	list := []report.Incident{}
	for {
		page, err := call[report.Incidents](a, http.MethodGet, "incidents", q)
		list = append(list, page.Incidents...)
		if err != nil || page.Next == 0 || limit > 0 {
			return list, err
		}
		q.Set("before", fmt.Sprint(page.Next))
	}
}

func incidentPath(id uint64) string { return fmt.Sprint("incidents/", id) }

func incidentRows(t *table, in report.Incident) {
	t.row("Incident", fmt.Sprintf("%d: %s, %s", in.ID, in.State, in.Severity))
	t.row("Summary", in.Summary)
	t.field("Likely cause", in.Cause)
	t.row("Kind", strings.TrimSpace(string(in.Kind)+" "+in.Subject))
	t.field("Labels", in.Labels.String())
	t.field("Since", clock(in.Since))
	t.field("Opened", clock(in.Opened))
	t.field("Acknowledged", clock(in.Acknowledged))
	t.field("By", in.AcknowledgedBy)
	t.field("Resolved", clock(in.Resolved))
	devices := strings.Join(in.Devices, ", ")
	if more := in.Down - len(in.Devices); more > 0 {
		devices += fmt.Sprintf(" and %d more", more)
	}
	t.field("Devices", devices)
}

type ackCmd struct {
	apiFlags
	ID uint64 `arg:"" help:"The id of an incident."`
}

func (c *ackCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	in, err := call[report.Incident](a, http.MethodPost, incidentPath(c.ID)+"/ack", nil)
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, in, func(t *table) { t.row(fmt.Sprintf("Acknowledged incident %d: %s", in.ID, in.Summary)) })
}

func incidentCountRow(t *table, c report.IncidentCounts) {
	text := "none"
	if c.Open+c.Acknowledged > 0 {
		text = fmt.Sprintf("%d open, %d acknowledged; %d critical; %d devices", c.Open, c.Acknowledged, c.Critical, c.Devices)
	}
	t.row("Incidents", text)
}
