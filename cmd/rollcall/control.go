package main

import (
	"context"
	"net/http"

	"example.com/rollcall/internal/wire"
)

// deviceFlags are those of a command that acts on one device.
type deviceFlags struct {
	apiFlags
	ID string `arg:"" help:"A device id."`
}

func (f *deviceFlags) Validate() error { return wire.CheckID(f.ID) }

// act sends a request that has no answer, and says what was done.
func (f *deviceFlags) act(ctx context.Context, con console, method, path, done string) error {
	a, err := f.api(ctx, con)
	if err != nil {
		return err
	}
	body, err := a.open(method, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	result := struct {
		Device string `json:"device"`
	}{f.ID}
	return show(con, f.jsonFlag, result, func(t *table) { t.row(done) })
}

type kickCmd struct{ deviceFlags }

func (c *kickCmd) Run(ctx context.Context, con console) error {
	return c.act(ctx, con, http.MethodPost, devicePath(c.ID)+"/kick", "Kicked "+c.ID+`. It may come back; "rollcall block" keeps it out.`)
}

type blockCmd struct{ deviceFlags }

func (c *blockCmd) Run(ctx context.Context, con console) error {
	return c.act(ctx, con, http.MethodPut, devicePath(c.ID)+"/block", "Blocked "+c.ID+".")
}

type unblockCmd struct{ deviceFlags }

func (c *unblockCmd) Run(ctx context.Context, con console) error {
	return c.act(ctx, con, http.MethodDelete, devicePath(c.ID)+"/block", c.ID+" is not blocked.")
}
