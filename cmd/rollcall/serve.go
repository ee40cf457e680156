package main

import (
	"cmp"
	"context"
	"log/slog"

	"example.com/rollcall/gateway"
)

type serveCmd struct{ configFlag }

func (c *serveCmd) Run(ctx context.Context, con console) error {
	cfg, file, err := c.load()
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(con.err, nil))
	log.Info("starting", "version", version(), "config", cmp.Or(file, "built-in defaults"))
	g, err := gateway.Start(cfg, log)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return g.Close()
}
