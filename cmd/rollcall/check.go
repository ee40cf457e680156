package main

import (
	"cmp"
	"errors"
	"fmt"
)

type checkCmd struct {
	configFlag
	File string `arg:"" optional:"" help:"Config file; the same as --config."`
}

func (c *checkCmd) Validate() error {
	if c.File != "" && c.Config != "" {
		return errors.New("give FILE or --config, not both")
	}
	return nil
}

func (c *checkCmd) Run(con console) error {
	c.Config = cmp.Or(c.Config, c.File)
	cfg, file, err := c.load()
	if err != nil {
		return err
	}
	if err := cfg.CheckFiles(); err != nil {
		return err
	}
	if file == "" {
		fmt.Fprintf(con.out, "There is no %s here, so the built-in defaults apply.\n", defaultConfigFile)
	} else {
		fmt.Fprintf(con.out, "%s is valid.\n", file)
	}
	for _, l := range cfg.Listeners {
		fmt.Fprintf(con.out, "  listener: %s\n", l.Address)
	}
	fmt.Fprintf(con.out, "  storage:  %s\n  rules:    %d\n", cfg.Storage.Path, len(cfg.Devices))
	return nil
}
