package main

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"github.com/natefinch/atomic"
)

type backupCmd struct {
	apiFlags
	File string `arg:"" help:"Where to write it, such as backup.zip. An older backup there is replaced."`
}

type backupFile struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
}

func (c *backupCmd) Run(ctx context.Context, con console) error {
	if err := checkReplaceable(c.File); err != nil {
		return err
	}
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	body, err := a.open(http.MethodGet, "backup", nil)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := atomic.WriteFile(c.File, body); err != nil {
		return fmt.Errorf("write %s: %w", c.File, err)
	}
	info, err := os.Stat(c.File)
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, backupFile{c.File, info.Size()}, func(t *table) {
		t.row(fmt.Sprintf("Wrote %s, %s.", c.File, size(info.Size())))
	})
}

// checkReplaceable keeps a slip of the hand from replacing the database, the
// config or a device node.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file; name one, such as backup.zip", path)
	case info.Size() == 0:
		return nil
	}
	old, err := zip.OpenReader(path)
	if err != nil {
		return fmt.Errorf("%s exists and is no backup, so it is not replaced: %w", path, err)
	}
	return old.Close()
}
