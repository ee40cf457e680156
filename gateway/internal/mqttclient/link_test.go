package mqttclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/internal/mqtttest"
)

func TestEachCauseOfAnOutageIsWarnedOfOnce(t *testing.T) {
	var log strings.Builder
	l := NewLink("link", addresses("a"), slog.New(slog.NewTextHandler(&log, nil)))
	expect := func(want int) {
		t.Helper()
		if got := strings.Count(log.String(), "level=WARN"); got != want {
			t.Fatalf("got %d warnings, want %d:\n%s", got, want, &log)
		}
	}
	for port := range 3 {
		l.down(fmt.Errorf("read from port %d: %w", port, io.EOF))
		l.down(errors.New("not authorized"))
	}
	expect(2)
	for i := range 2 * maxCauses {
		l.down(fmt.Errorf("cause %d", i))
	}
	expect(maxCauses)
	l.Up()
	l.down(io.EOF)
	expect(maxCauses + 1)
}

func addresses(hosts ...string) (urls []*url.URL) {
	for _, host := range hosts {
		urls = append(urls, &url.URL{Scheme: "ws", Host: host, Path: "/secret"})
	}
	return urls
}

// runLink runs n sessions on a link to a and b, and returns their hosts and the pause before each.
func runLink(n int, session func(l *Link, i int) (deliberate bool)) (hosts string, pauses []time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	l, ended := NewLink("link", addresses("a", "b"), slog.New(slog.DiscardHandler)), time.Now()
	l.Run(ctx, func(address *url.URL) (bool, error) {
		hosts, pauses = hosts+address.Host, append(pauses, time.Since(ended))
		deliberate := session(l, len(pauses)-1)
		ended = time.Now()
		if len(pauses) == n {
			cancel()
		}
		return deliberate, io.EOF
	})
	return hosts, pauses
}

func TestALinkTriesItsAddressesInTurnAndNeverGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts, pauses := runLink(100, func(*Link, int) bool { return false })
		mqtttest.Equal(t, "hosts", hosts, strings.Repeat("ab", 50))
		for i, got := range pauses[1:] {
			if most := min(minPause<<min(i/2, 10), maxPause); got < most/2 || got > most {
				t.Errorf("pause %d is %v, want %v to %v", i, got, most/2, most)
			}
		}
	})
}

func TestAnAddressThatWorkedIsTriedAgain(t *testing.T) {
	for name, tt := range map[string]struct {
		lasts              time.Duration
		deliberate, afresh bool
	}{"steady": {steadyTime, false, true}, "short": {0, false, false}, "ended on purpose": {0, true, true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				hosts, pauses := runLink(7, func(l *Link, i int) bool {
					switch i {
					case 5:
						l.Up()
						mqtttest.Equal(t, "status", l.Status(), Status{URL: "ws://b", Connected: true, Since: now()})
						time.Sleep(tt.lasts)
					case 6:
						s := l.Status()
						mqtttest.Equal(t, "status", s, Status{URL: "ws://b", Since: s.Since, Error: "EOF"})
					}
					return tt.deliberate
				})
				mqtttest.Equal(t, "hosts", hosts, "abababb")
				mqtttest.Equal(t, "the pause starts afresh", pauses[6] <= minPause, tt.afresh)
			})
		})
	}
}
