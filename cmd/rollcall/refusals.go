package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"example.com/rollcall/internal/report"
)

type refusalsCmd struct {
	apiFlags
	selectorFlags
}

func (c *refusalsCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	all, err := call[report.Refusals](a, http.MethodGet, "refusals", c.addTo(query()))
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, all, func(t *table) {
		if len(all.Refusals) == 0 {
			fmt.Fprintln(con.err, "No refusals.")
		}
		for i, r := range all.Refusals {
			if i > 0 {
				t.row()
			}
			t.row(refusalHeading(r))
			t.field("  Topic", r.Topic)
			t.row("  Why", r.Why)
			t.row("  Fix", r.Fix)
		}
	})
}

// refusalHeading quotes the names, since a stranger may have chosen them.
func refusalHeading(r report.Refused) string {
	words := []string{clock(r.Last), "refused " + r.What}
	if r.What == "closed" {
		words[1] = "closed connection"
	}
	for _, name := range [][2]string{{"client", r.Client}, {"device", r.Device}, {"user", r.User}} {
		if name[1] != "" {
			words = append(words, fmt.Sprintf("%s %q", name[0], name[1]))
		}
	}
	words = append(words, "from "+r.Address)
	if r.Count > 1 {
		words = append(words, fmt.Sprintf("%d times since %s", r.Count, clock(r.First)))
	}
	return strings.Join(words, "  ")
}
