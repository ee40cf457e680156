package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"example.com/rollcall/internal/wire"
)

const reconnectEvery = time.Second

type watchCmd struct {
	gatewayFlags
	ID   string `arg:"" optional:"" help:"A device id. Default: all devices."`
	JSON bool   `help:"Print each record as a line of JSON."`
}

func (w *watchCmd) Validate() error {
	if w.ID == "" {
		return nil
	}
	return wire.CheckID(w.ID)
}

func (w *watchCmd) Run(ctx context.Context, con console) error {
	d, err := w.dialer(ctx, con)
	if err != nil {
		return err
	}
	for first := true; ; first = false {
		switch err := w.follow(ctx, d, con); {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			fmt.Fprintln(con.err, "Lost the gateway; reconnecting.")
		case first || errors.Is(err, errRefused):
			return err
		}
		if !pause(ctx, reconnectEvery) {
			return nil
		}
	}
}

// follow prints records for the life of one connection. An error means that it
// could not begin.
func (w *watchCmd) follow(ctx context.Context, d *dialer, con console) error {
	c, err := d.connect(ctx, "", func(p paho.PublishReceived) (bool, error) {
		w.show(con, p.Packet)
		return true, nil
	})
	if err != nil {
		return err
	}
	defer c.leave()

	filter := wire.PresenceRoot + "/+"
	if w.ID != "" {
		filter = wire.PresenceTopic(w.ID)
	}
	fmt.Fprintf(con.err, "Watching %s at %s: current records, then changes. Ctrl-C stops.\n", printable(filter), d.address)
	if _, err := c.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}}}); err != nil {
		return fmt.Errorf("subscribe to %q: %w", filter, err)
	}
	select {
	case <-ctx.Done():
	case <-c.Done():
	}
	return nil
}

func (w *watchCmd) show(con console, p *paho.Publish) {
	format := textLine
	if w.JSON {
		format = jsonLine
	}
	id, _ := wire.PresenceID(p.Topic) // the filter admits nothing else
	if line, err := format(id, p.Payload); err != nil {
		fmt.Fprintln(con.err, printable(fmt.Sprintf("Skipped a message on %s that is not a record: %v", p.Topic, err)))
	} else {
		fmt.Fprintln(con.out, printable(line))
	}
}

func textLine(id string, payload []byte) (string, error) {
	const columns = "%s  %-20s  %-13s  %s"
	if len(payload) == 0 {
		return strings.TrimSpace(fmt.Sprintf(columns, clock(time.Now()), id, "forgotten", "")), nil
	}
	var r wire.Record
	if err := json.Unmarshal(payload, &r); err != nil {
		return "", err
	}
	line := fmt.Sprintf(columns, clock(r.Time), id, stateOf(r), r.Reason)
	if r.Via != "" {
		line += "  via " + r.Via
	}
	if r.Flapping {
		line += "  flapping"
	}
	if r.Attributes != "" {
		line += "  " + string(r.Attributes)
	}
	return line, nil
}

// jsonLine passes the record on undecoded, so a newer gateway's fields survive.
func jsonLine(id string, payload []byte) (string, error) {
	if len(payload) == 0 {
		line, err := json.Marshal(struct {
			Device    string `json:"device"`
			Forgotten bool   `json:"forgotten"`
		}{id, true})
		return string(line), err
	}
	var line bytes.Buffer
	err := json.Compact(&line, payload)
	return line.String(), err
}
