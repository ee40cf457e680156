package main

import (
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// notify tells systemd of the service's state, if systemd started it.
func notify(state string) {
	_, _ = daemon.SdNotify(false, state) // if it fails, systemd's own timeouts act
}

// watchdog ticks twice in each of systemd's watchdog intervals, or never.
func watchdog() <-chan time.Time {
	interval, _ := daemon.SdWatchdogEnabled(false) // it is zero after an error
	return time.Tick(interval / 2)
}
