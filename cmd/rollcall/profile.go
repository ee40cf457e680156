//go:build profile

package main

import (
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// This file is built only for scripts/bench -profile. The command then writes a CPU profile
// to its standard output, and SIGUSR1 finishes the profile and ends the process at once.
func init() {
	if err := pprof.StartCPUProfile(os.Stdout); err != nil {
		log.Fatal(err)
	}
	finish := make(chan os.Signal, 1)
	signal.Notify(finish, syscall.SIGUSR1)
	go func() {
		<-finish
		pprof.StopCPUProfile()
		os.Exit(0)
	}()
}
