package main

import (
	"errors"
	"io/fs"
	"os"

	"example.com/rollcall/gateway"
)

const defaultConfigFile = "gateway.toml"

// configFlag finds the config in the same way for every command.
type configFlag struct {
	Config string `short:"c" placeholder:"FILE" help:"Config file. Default: ./gateway.toml if there is one, else the built-in settings."`
}

// load returns the config and its file, which is empty for the defaults.
func (f configFlag) load() (cfg gateway.Config, file string, err error) {
	return f.loadWithin(defaultMemory())
}

// loadWithin is load with a default for limits.memory.
func (f configFlag) loadWithin(memory int64) (cfg gateway.Config, file string, err error) {
	file = f.Config
	if file == "" {
		file = defaultConfigFile
		// Lstat makes a broken link an error, and not a silent change of settings.
		if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
			file = ""
		}
	}
	cfg, err = gateway.LoadConfigWithin(file, memory)
	return cfg, file, err
}
