package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"example.com/rollcall/internal/report"
)

type showCmd struct{ deviceFlags }

func (c *showCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	d, err := call[report.Device](a, http.MethodGet, devicePath(c.ID), nil)
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, d, func(t *table) { deviceRows(t, d) })
}

func deviceRows(t *table, d report.Device) {
	r := d.Record
	t.row(fmt.Sprintf("%s is %s, since %s (%s).", r.Device, stateOf(r), clock(r.Since), reasonOf(r)))
	t.row(d.Explanation)
	if d.Refusal != nil {
		t.row(d.Refusal.Fix)
	}
	t.row()
	t.field("Name", r.Name)
	t.field("Labels", r.Labels.String())
	if d.Roster != nil {
		t.field("Parent", d.Roster.Parent)
	}
	t.row("Rule", ruleInWords(d.Rule))
	for _, b := range d.Bindings {
		t.row("Binding", bindingInWords(b))
	}
	t.field("Via", r.Via)
	t.field("Address", d.Address)
	t.field("Last heard", clock(d.LastHeard))
	t.field("Last evaluated", clock(d.LastEvaluated))
	for _, deadline := range d.Deadlines {
		t.row("Deadline", deadline.Kind+" at "+clock(deadline.At))
	}
	if d.Duplicate != nil {
		t.row("Duplicate id", duplicateInWords(*d.Duplicate))
	}
	t.field("Status topic", d.StatusTopic)
	if d.UnknownPayload != nil {
		t.row("Not understood", unknownPayloadInWords(*d.UnknownPayload))
	}
	t.field("Attributes", string(r.Attributes))
	t.row()
	t.row("TIME", "STATE", "REASON", "VIA")
	for _, r := range d.History {
		t.row(clock(r.Time), stateOf(r), reasonOf(r), r.Via)
	}
}

func ruleInWords(r report.Rule) string {
	if r.Number == 0 {
		return r.Strategy + " (the default)"
	}
	words := r.Strategy
	if r.URL != "" {
		words += " " + r.URL
	}
	words += setting("timeout", r.Timeout) + setting("offline_grace", r.OfflineGrace) + setting("ttl", r.TTL)
	if r.Labels != "" {
		return fmt.Sprintf("%s (rule %d, %q with %v)", words, r.Number, r.Match, r.Labels)
	}
	return fmt.Sprintf("%s (rule %d, %q)", words, r.Number, r.Match)
}

func bindingInWords(b report.Binding) string {
	words := b.Kind
	if b.Client != "" {
		words += ", by client " + b.Client
	}
	if b.User != "" {
		words += " of user " + b.User
	}
	return words + setting("ttl", b.TTL)
}

// setting returns the text that adds a setting to a list, or "" if the setting is off.
func setting(name string, seconds float64) string {
	if seconds == 0 {
		return ""
	}
	return fmt.Sprintf(", %s %v", name, time.Duration(seconds*float64(time.Second)))
}
