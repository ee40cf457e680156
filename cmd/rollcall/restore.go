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

type restored struct {
	File     string `json:"file"`
	Database string `json:"database"`
}

func (c *restoreCmd) Run(con console) error {
	cfg, _, err := c.load()
	if err != nil {
		return err
	}
	database, err := filepath.Abs(cfg.Storage.Path)
	if err != nil {
		return err
	}
	backup, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer backup.Close()
	if err := becomeOwner(filepath.Dir(database)); err != nil {
		return fmt.Errorf("act as the owner of %s: %w", filepath.Dir(database), err)
	}
	err = gateway.Restore(cfg, backup, slog.New(slog.NewTextHandler(con.err, nil)))
	if errors.Is(err, storage.ErrLocked) {
		return fmt.Errorf("a gateway is running on %s; stop it first", database)
	} else if err != nil {
		return err
	}
	return show(con, c.jsonFlag, restored{c.File, database}, func(t *table) {
		t.row(fmt.Sprintf("Restored %s to %s. The gateway can be started.", c.File, database))
	})
}

// becomeOwner keeps root from leaving files that the service cannot open.
func becomeOwner(folder string) error {
	var stat syscall.Stat_t
	if os.Geteuid() != 0 || syscall.Stat(folder, &stat) != nil || stat.Uid == 0 {
		return nil
	}
	return errors.Join(syscall.Setgroups(nil), syscall.Setgid(int(stat.Gid)), syscall.Setuid(int(stat.Uid)))
}
