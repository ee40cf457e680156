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
	ID string `arg:"" optional:"" help:"A device that is not bound, on the roster or blocked."`
	selectorFlags
}

func (c *forgetCmd) Validate() error {
	if (c.ID == "") == !c.given() {
		return errors.New("give either a device id or --match GLOB, --label KEY=GLOB or both")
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
		return fmt.Errorf("no device matches %q", c.selectorFlags)
	}
	return show(con, c.jsonFlag, done, func(t *table) {
		if c.ID != "" {
			t.row("Forgot " + c.ID + ".")
			return
		}
		kept := fmt.Sprintf("%d that are bound", done.Bound)
		if done.Listed > 0 {
			kept += fmt.Sprintf(", and %d that are on the roster or blocked", done.Listed)
		}
		t.row(fmt.Sprintf("Forgot %d; kept %s.", done.Forgotten, kept))
	})
}

func (c *forgetCmd) forget(a *api) (report.Forgotten, error) {
	if c.given() {
		return call[report.Forgotten](a, http.MethodDelete, "devices", c.addTo(query()))
	}
	body, err := a.open(http.MethodDelete, devicePath(c.ID), nil)
	if err != nil {
		return report.Forgotten{}, err
	}
	return report.Forgotten{Forgotten: 1}, body.Close()
}
