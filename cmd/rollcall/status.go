package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"example.com/rollcall/internal/report"
)

// listed is how many outages, duplicate ids and unknown payloads the table shows.
const listed = 10

type statusCmd struct{ apiFlags }

func (c *statusCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	s, err := call[report.Status](a, http.MethodGet, "status", nil)
	if err != nil {
		return err
	}
	err = show(con, c.jsonFlag, s, func(t *table) { statusRows(t, s) })
	if err == nil && s.Problem != "" {
		return errors.New("the gateway cannot save changes: " + printable(s.Problem))
	}
	return err
}

func statusRows(t *table, s report.Status) {
	t.row("Gateway", fmt.Sprintf("%s, up %s", s.Version, span(s.Now.Unix()-s.Started.Unix())))
	d := s.Devices
	// A customer's login is told nothing of the gateway itself, and gets zero for each of its limits.
	isCustomers := d.Max == 0
	counts := fmt.Sprintf("%d reporting, %d not, %d flapping", d.Reporting, d.NotReporting, d.Flapping)
	if !isCustomers {
		counts += fmt.Sprintf("; limit %d", d.Max)
	}
	t.row("Devices", counts)
	if d.Listed+d.Retired > 0 {
		t.row("Roster", fmt.Sprintf("%d listed, %d there but not listed, %d retired", d.Listed, d.Total-d.Listed, d.Retired))
	}
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(d.Reasons)) {
		reasons = append(reasons, fmt.Sprint(d.Reasons[reason], " ", reason.String()))
	}
	t.field("Not reporting", strings.Join(reasons, ", "))
	for _, o := range s.Outages[:min(len(s.Outages), listed)] {
		t.row("Lost hub", fmt.Sprintf("%s with %d of its devices, since %s", cmp.Or(o.Hub, "a tool"), o.Devices, clock(o.Since)))
	}
	for _, dup := range s.Duplicates[:min(len(s.Duplicates), listed)] {
		t.row("Duplicate id", duplicateInWords(dup))
	}
	if n := s.Broker.UnknownPayloads; n > 0 {
		t.row("Not understood", fmt.Sprintf("%d of the payloads on status topics", n))
	}
	for _, p := range s.UnknownPayloads[:min(len(s.UnknownPayloads), listed)] {
		t.row("", unknownPayloadInWords(p))
	}
	if !isCustomers {
		gatewayRows(t, s)
	}
}

func gatewayRows(t *table, s report.Status) {
	p, r := s.Pool, s.Pool.Rejected
	t.row("Pool", fmt.Sprintf("%s; %d rejected so far", poolVerdict(p), r.MaxQueued+r.MaxBlocked+r.MaxBlockedPerDevice+r.MaxAttributeBytes))
	t.row("", fmt.Sprintf("%d of %d workers, %d of %d ready, %d of %d blocked", p.Workers, p.MaxWorkers, p.Ready, p.MaxQueued, p.Blocked, p.MaxBlocked))
	if last := p.LastRejection; last != nil {
		t.row("Last rejected", fmt.Sprintf("%s at %s, by %s. %s", cmp.Or(last.Device, "a device"), clock(last.Time), last.Limit, last.Why))
		t.field("Slowest device", last.SlowDevice)
		t.row("", last.Fix)
	}

	b := s.Broker
	t.row("Connections", fmt.Sprintf("%d of %d", b.Connections, b.MaxConnections))
	t.row("Messages", fmt.Sprintf("%d received, %d sent, %d dropped", b.Received, b.Sent, b.Dropped))
	if b.Throttled > 0 {
		t.row("", fmt.Sprintf("%d slowed by max_publish_rate", b.Throttled))
	}
	var refusals []string
	for _, refusal := range b.Refusals {
		if refusal.Count > 0 {
			refusals = append(refusals, fmt.Sprint(refusal.Count, " ", refusal.Kind))
		}
	}
	t.field("Refused", strings.Join(refusals, ", "))
	t.row("Storage", fmt.Sprintf("seq %d, %s, %d commits, %d failed", s.Storage.Seq, size(s.Storage.Bytes), s.Storage.Commits, s.Storage.Failures))
	archiveRows(t, s.OutageArchive)
	incidentCountRow(t, s.Incidents)
	remoteRows(t, s)
	channelRows(t, s)
	if u := s.Uplink; u != nil {
		uplinkRows(t, u)
	}
}

func duplicateInWords(d report.Duplicate) string {
	return fmt.Sprintf("%s, from %s and %s", d.Client, d.Addresses[0], d.Addresses[1])
}

func unknownPayloadInWords(p report.UnknownPayload) string {
	quoted := strconv.Quote(p.Payload)
	if p.Bytes > report.MaxUnknownPayload {
		quoted += fmt.Sprintf("... (%d bytes)", p.Bytes)
	}
	return fmt.Sprintf("%s on %s at %s; %d so far", quoted, p.Topic, clock(p.Time), p.Count)
}

func poolVerdict(p report.Pool) string {
	switch {
	case p.Rejecting:
		return "rejecting"
	case p.NearRejecting:
		return "near rejecting: a queue is half full"
	}
	return "has room"
}

func uplinkRows(t *table, u *report.Uplink) {
	link, progress := "connected", "caught up"
	if !u.Connected {
		link = "down"
	}
	if !u.CaughtUp {
		progress = fmt.Sprintf("%d records behind since %s", u.RecordsBehind, clock(u.BehindSince))
	}
	t.row("Uplink", fmt.Sprintf("%s: %s since %s, %s", u.URL, link, clock(u.Since), progress))
	t.field("", u.Error)
	t.row("Spool", fmt.Sprintf("%d messages, %s of %s; %d forwarded, %d dropped, %d refused",
		u.SpoolMessages, size(u.SpoolBytes), size(u.MaxSpoolBytes), u.Forwarded, u.Dropped, u.Refused))
}
