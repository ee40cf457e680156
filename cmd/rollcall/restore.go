package main

import (
	"errors"
	"fmt"
	"log/slog"

	"example.com/rollcall/gateway"
	"example.com/rollcall/storage"
)

type restoreCmd struct {
	configFlag
	jsonFlag
	File string `arg:"" help:"A file that \"rollcall backup\" wrote."`
}

func (c *restoreCmd) Run(con console) error {
	cfg, _, err := c.load()
	if err != nil {
		return err
	}
	err = gateway.Restore(cfg, c.File, slog.New(slog.NewTextHandler(con.err, nil)))
	if errors.Is(err, storage.ErrLocked) {
		return fmt.Errorf("a gateway is running on %s; stop it first", cfg.Storage.Path)
	} else if err != nil {
		return err
	}
	return showBackup(con, c.jsonFlag, c.File, "Restored %s, %s. The gateway can be started.")
}
