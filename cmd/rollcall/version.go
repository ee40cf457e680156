package main

import (
	"fmt"
	"runtime"

	"example.com/rollcall/internal/version"
)

type versionCmd struct{}

func (versionCmd) Run(con console) error {
	_, err := fmt.Fprintf(con.out, "rollcall %s %s %s/%s\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
