package mqttclient

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/internal/backoff"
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

// A Link keeps a client connected to one of a broker's addresses. Both protocols share its
// loop, in place of their libraries' own. Its methods are safe for concurrent use.
type Link struct {
	name string
	urls []*url.URL
	log  *slog.Logger

	mu     sync.Mutex
	status Status
	warned []string // warned holds the causes of this outage that have been warned of.
}

// A Status is the state of a link.
type Status struct {
	URL       string // URL is the address in use or being tried, without its path and query.
	Connected bool
	Since     time.Time // Since is when Connected last changed, or else when the link was made.
	Error     string    // Error says why the last attempt ended. It is empty while connected.
}

// A Session makes one connection to an address and uses it. It calls [Link.Up] once the
// connection has proved to work, and returns why it ended, which is never nil. It sets
// deliberate if it brought the end about itself, which is then no reason for a longer pause.
type Session func(address *url.URL) (deliberate bool, err error)

// NewLink returns a link to one or more addresses from [ParseURL]. Its lines in the log start
// with name, as in "uplink connected".
func NewLink(name string, urls []*url.URL, log *slog.Logger) *Link {
	return &Link{name: name, urls: urls, log: log, status: Status{URL: display(urls[0]), Since: now()}}
}

// Run runs one session after another until ctx ends, which the session has to notice itself.
// It moves on to the next address after a session that never came up. No error is final: a
// password may be added at the broker, and the date may be set.
func (l *Link) Run(ctx context.Context, session Session) {
	for at, failures := 0, 0; ; failures++ {
		l.mu.Lock()
		l.status.URL = display(l.urls[at])
		l.mu.Unlock()
		began := time.Now()
		deliberate, err := session(l.urls[at])
		if ctx.Err() != nil {
			return
		}
		if wasUp := l.down(err); !wasUp {
			at = (at + 1) % len(l.urls)
		} else if time.Since(began) >= steadyTime || deliberate {
			failures = 0
		}
		pause := backoff.Doubled(minPause, failures/len(l.urls), maxPause)
		// The pause is random, so that a broker's clients do not all come back at once.
		if !backoff.Sleep(ctx, pause/2+rand.N(pause/2)) {
			return
		}
	}
}

// Up says that the running session's connection works.
func (l *Link) Up() {
	l.mu.Lock()
	address := l.status.URL
	l.status, l.warned = Status{URL: address, Connected: true, Since: now()}, nil
	l.mu.Unlock()
	l.log.Info(l.name+" connected", "url", address)
}

// Status returns the link's state.
func (l *Link) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.status
}

// down warns once of each cause of an outage, so that a broker that comes
// back and refuses the login does not pass for one that is still away.
func (l *Link) down(err error) (wasUp bool) {
	cause := rootCause(err)
	l.mu.Lock()
	before := l.status
	if before.Connected {
		l.status.Since = now()
	}
	l.status.Connected, l.status.Error = false, err.Error()
	warn := len(l.warned) < maxCauses && !slices.Contains(l.warned, cause)
	if warn {
		l.warned = append(l.warned, cause)
	}
	l.mu.Unlock()

	if warn {
		l.log.Warn(l.name+" is down; trying again", "url", before.URL, "error", err)
	} else {
		l.log.Debug(l.name+" is still down", "url", before.URL, "error", err)
	}
	return before.Connected
}

// rootCause leaves out the addresses, which differ from one attempt to the next.
func rootCause(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
