package uplink

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
)

const (
	// The pause between attempts doubles after each round of the addresses.
	minPause = 100 * time.Millisecond
	maxPause = 30 * time.Second

	// steadyTime is how long a connection has to last for the pause to start afresh.
	steadyTime = 10 * time.Second

	// maxCauses caps the warnings of one outage. Further failures are debug lines.
	maxCauses = 8
)

// run makes one connection after another until the uplink stops. No error is
// final: a password may be added at the centre, and the date may be set.
// Both protocols share this loop, in place of their libraries' own.
func (u *Uplink) run() {
	var warned causes
	for at, failures := 0, 0; ; failures++ {
		address := u.cfg.URLs[at]
		u.update(func(s *report.Uplink) { s.URL = display(address) })
		began := time.Now()
		wasUp, err := u.runSession(address)
		if u.stopping.Err() != nil {
			return
		}
		u.reportDown(err, &warned)
		if !wasUp {
			at = (at + 1) % len(u.cfg.URLs)
		} else if time.Since(began) >= steadyTime || u.carried.suspects.searching() {
			failures = 0
		}
		pause := doubled(minPause, failures/len(u.cfg.URLs), maxPause)
		// The pause is random, so that sites do not all come back at once.
		if !sleep(u.stopping, pause/2+rand.N(pause/2)) {
			return
		}
	}
}

func (u *Uplink) reportUp() {
	var address string
	u.update(func(s *report.Uplink) { s.Connected, s.Since, s.Error, address = true, now(), "", s.URL })
	u.cfg.Log.Info("uplink connected", "url", address)
}

// causes holds the causes of one outage that have been warned of.
type causes []string

// reportDown warns once of each cause of an outage, so that a centre that comes
// back and refuses the login does not pass for one that is still away.
func (u *Uplink) reportDown(err error, warned *causes) {
	var before report.Uplink
	u.update(func(s *report.Uplink) {
		before = *s
		if s.Connected {
			s.Since = now()
		}
		s.Connected, s.CaughtUp, s.Error = false, false, err.Error()
	})
	if before.Error == "" {
		*warned = nil
	}
	if cause := rootCause(err); len(*warned) < maxCauses && !slices.Contains(*warned, cause) {
		*warned = append(*warned, cause)
		u.cfg.Log.Warn("uplink is down; trying again", "url", before.URL, "error", err)
	} else {
		u.cfg.Log.Debug("uplink is still down", "url", before.URL, "error", err)
	}
}

// rootCause leaves out the addresses, which differ from one attempt to the next.
func rootCause(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

func doubled(first time.Duration, times int, most time.Duration) time.Duration {
	return min(first<<min(times, 20), most)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
