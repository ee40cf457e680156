package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"example.com/rollcall/internal/report"
)

type sitesCmd struct{ apiFlags }

func (c *sitesCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	answer, err := call[report.Sites](a, http.MethodGet, "sites", nil)
	if err != nil {
		return err
	}
	if len(answer.Sites) == 0 && !c.JSON {
		fmt.Fprintln(con.err, `No sites. A gateway reads them with the source "sites", in presence.sources or in a remote's sources.`)
		return nil
	}
	return show(con, c.jsonFlag, answer, func(t *table) {
		t.row("SITE", "STATE", "LAST CONTACT", "DEVICES", "REPORTING", "DOWN", "UNKNOWN", "REMOTE")
		for _, s := range answer.Sites {
			state := strings.ReplaceAll(s.State, "_", " ")
			if s.Reason != 0 {
				state += ", " + s.Reason.String()
			}
			t.row(s.Name, state, clock(s.LastContact), strconv.Itoa(s.Devices), strconv.Itoa(s.Reporting),
				strconv.Itoa(s.NotReporting-s.Unseen), strconv.Itoa(s.Unseen), s.Remote)
		}
	})
}

// remoteRows are the rows of the status for remotes and sites.
func remoteRows(t *table, s report.Status) {
	for _, r := range s.Remotes {
		link := "connected"
		if !r.Connected {
			link = "down"
		} else if !r.CaughtUp {
			link = "connected and reading"
		}
		t.row("Remote", fmt.Sprintf("%s at %s: %s since %s; %d of %d devices reporting", r.Name, r.URL, link, clock(r.Since), r.Reporting, r.Devices))
		t.field("", r.Error)
		for _, problem := range remoteProblems(r) {
			t.row("", problem)
		}
	}
	if c := s.Sites; c != nil {
		t.row("Sites", fmt.Sprintf("%d online, %d offline, %d unknown", c.Online, c.Offline, c.Unknown))
	}
	for _, c := range s.Conflicts[:min(len(s.Conflicts), listed)] {
		t.row("Id conflict", fmt.Sprintf("%s follows %s, and not %s", c.Device, c.Holder, c.Other))
	}
}

func remoteProblems(r report.Remote) (problems []string) {
	if len(r.Refused) > 0 {
		problems = append(problems, "The broker refuses subscriptions to "+strings.Join(r.Refused, " "))
	}
	if len(r.CutShort) > 0 {
		problems = append(problems, "The broker cuts short what it retains for "+strings.Join(r.CutShort, " ")+"; on Mosquitto, raise max_queued_messages")
	}
	if r.Rejected > 0 {
		problems = append(problems, fmt.Sprintf("%d of its messages could not be used; the log says why", r.Rejected))
	}
	return problems
}
