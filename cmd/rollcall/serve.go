package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/version"
)

type serveCmd struct{ configFlag }

func (c *serveCmd) Run(ctx context.Context, con console) error {
	// A reload keeps this default, since a change of limits.memory takes a restart.
	memory := defaultMemory()
	cfg, file, err := c.loadWithin(memory)
	if err != nil {
		return err
	}
	// SIGHUP is caught before the start, during which it would otherwise end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	log := slog.New(slog.NewTextHandler(con.err, nil))
	log.Info("starting", "version", version.String(), "config", cmp.Or(file, "built-in defaults"))
	// This comes before the start, since reading the database takes the most memory.
	if limit := cfg.Limits.Memory; limit > 0 {
		debug.SetMemoryLimit(limit)
		log.Info("limiting memory", "memory", limit, "max_devices", cfg.Presence.MaxDevices, "max_connections", cfg.Limits.MaxConnections)
	}
	g, err := gateway.Start(cfg, log)
	if err != nil {
		return err
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { keepHeadroom(ctx) })
	wg.Go(func() { releaseAfterBursts(ctx, releaseMemory) })

	notify(daemon.SdNotifyReady)
	for ticks := watchdog(); ; {
		select {
		case <-ctx.Done():
			notify(daemon.SdNotifyStopping)
			return g.Close()
		case <-ticks:
			// This takes the locks that every event needs, so a gateway that is
			// stuck gets no further. A failing disk is no reason to restart.
			g.Stats()
			notify(daemon.SdNotifyWatchdog)
		case <-hangups:
			notify(daemon.SdNotifyReloading)
			if err := reload(g, file, memory); err != nil {
				log.Error("reload failed; the old settings stay", "error", err)
			}
			notify(daemon.SdNotifyReady)
		}
	}
}

// reload reads the file that the gateway started with: if that has gone, the
// defaults would let anyone in.
func reload(g *gateway.Gateway, file string, memory int64) error {
	if file == "" {
		return errors.New("the gateway was started without a config file")
	}
	cfg, err := gateway.LoadConfigWithin(file, memory)
	if err != nil {
		return err
	}
	return g.Reload(cfg)
}
