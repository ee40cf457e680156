package main

import (
	"context"
	"fmt"
	"net/http"

	"example.com/rollcall/internal/report"
)

type notifyCmd struct {
	Test notifyTestCmd `cmd:"" help:"Have the running gateway send a test notification, and print the answer."`
}

type notifyTestCmd struct {
	apiFlags
	Name string `arg:"" help:"The name of a [[notify]] entry."`
}

func (c *notifyTestCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	outcome, err := call[report.ChannelTest](a, http.MethodPost, "notify/"+escapeID(c.Name)+"/test", nil)
	if err != nil {
		return err
	}
	err = show(con, c.jsonFlag, outcome, func(t *table) {
		if outcome.Delivered {
			t.row(fmt.Sprintf("Sent to %s: %s", outcome.Channel, outcome.Answer))
		}
	})
	if err == nil && !outcome.Delivered {
		return fmt.Errorf("send to %s: %s", printable(outcome.Channel), printable(outcome.Answer))
	}
	return err
}

func channelRows(t *table, s report.Status) {
	for _, c := range s.Channels {
		state := "working"
		switch {
		case c.Error != "":
			state = "failing since " + clock(c.FailingSince)
		case c.LastSent.IsZero():
			state = "not used yet"
		}
		if c.Waiting > 0 {
			state += fmt.Sprintf(", %d waiting for up to %s", c.Waiting, span(c.BehindSeconds))
		}
		t.row("Channel", fmt.Sprintf("%s (%s): %s; %d sent, %d summarized, %d refused, %d dropped",
			c.Name, c.Type, state, c.Sent, c.Summarized, c.Refused, c.Dropped))
		t.field("", c.Error)
	}
	if d := s.Deadman; d != nil {
		state := "no ping yet"
		if !d.LastPing.IsZero() {
			state = "last ping at " + clock(d.LastPing)
		}
		t.row("Deadman", state)
		t.field("", d.Error)
	}
}
