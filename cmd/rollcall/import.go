package main

import (
	"fmt"
	"io"

	"example.com/rollcall/internal/mosquittoconf"
)

type importCmd struct {
	File string `arg:"" help:"Mosquitto's config file, such as /etc/mosquitto/mosquitto.conf."`
}

func (c *importCmd) Run(con console) error {
	toml, notes, err := mosquittoconf.Import(c.File)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(con.out, toml); err != nil {
		return fmt.Errorf("write the config: %w", err)
	}
	for _, note := range notes {
		fmt.Fprintln(con.err, "rollcall:", note)
	}
	return nil
}
