package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"example.com/rollcall/internal/report"
)

type forgetCmd struct {
	apiFlags
	ID    string `arg:"" optional:"" help:"A device that is not bound."`
	Match string `placeholder:"GLOB" help:"Every device whose id fits, except those that are bound."`
}

func (c *forgetCmd) Validate() error {
	if (c.ID == "") == (c.Match == "") {
		return errors.New("give either a device id or --match GLOB")
	}
	return nil
}

func (c *forgetCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	done, err := c.forget(a)
	if err != nil {
		return err
	}
	if done == (report.Forgotten{}) {
		return fmt.Errorf("no device matches %q", c.Match)
	}
	return show(con, c.jsonFlag, done, func(t *table) {
		if c.ID != "" {
			t.row("Forgot " + c.ID + ".")
		} else {
			t.row(fmt.Sprintf("Forgot %d; kept %d that are bound.", done.Forgotten, done.Bound))
		}
	})
}

func (c *forgetCmd) forget(a *api) (report.Forgotten, error) {
	if c.Match != "" {
		return call[report.Forgotten](a, http.MethodDelete, "devices", query("match", c.Match))
	}
	body, err := a.open(http.MethodDelete, devicePath(c.ID), nil)
	if err != nil {
		return report.Forgotten{}, err
	}
	return report.Forgotten{Forgotten: 1}, body.Close()
}
