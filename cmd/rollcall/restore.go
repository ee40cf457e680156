package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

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
	if folder := filepath.Dir(cfg.Storage.Path); belongsToAnother(folder) {
		return fmt.Errorf("%s is another user's, who could not open what root restores; run this as that user, with sudo -u", folder)
	}
	err = gateway.Restore(cfg, c.File, slog.New(slog.NewTextHandler(con.err, nil)))
	if errors.Is(err, storage.ErrLocked) {
		return fmt.Errorf("a gateway is running on %s; stop it first", cfg.Storage.Path)
	} else if err != nil {
		return err
	}
	return showBackup(con, c.jsonFlag, c.File, "Restored %s, %s. The gateway can be started.")
}

func belongsToAnother(folder string) bool {
	var stat syscall.Stat_t
	return os.Geteuid() == 0 && syscall.Stat(folder, &stat) == nil && stat.Uid != 0
}
