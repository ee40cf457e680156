package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/version"
)

type serveCmd struct{ configFlag }

func (c *serveCmd) Run(ctx context.Context, con console) error {
	cfg, file, err := c.load()
	if err != nil {
		return err
	}
	// Before the start, during which a SIGHUP would otherwise end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	log := slog.New(slog.NewTextHandler(con.err, nil))
	log.Info("starting", "version", version.String(), "config", cmp.Or(file, "built-in defaults"))
	g, err := gateway.Start(cfg, log)
	if err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return g.Close()
		case <-hangups:
			if err := reload(g, file); err != nil {
				log.Error("reload failed; the old settings stay", "error", err)
			}
		}
	}
}

// reload reads the file that the gateway started with: if that has gone, the
// defaults would let anyone in.
func reload(g *gateway.Gateway, file string) error {
	if file == "" {
		return errors.New("the gateway was started without a config file")
	}
	cfg, err := gateway.LoadConfig(file)
	if err != nil {
		return err
	}
	return g.Reload(cfg)
}
