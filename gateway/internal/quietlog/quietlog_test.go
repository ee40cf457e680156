package quietlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/slogtest"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

type line struct {
	Level, Msg, Message     string
	Count                   int
	Topic, ID, Error, Stack string
	Group                   struct{ Topic string }
}

type fixture struct {
	*slog.Logger
	handler *Handler
	level   slog.LevelVar

	mu    sync.Mutex
	lines []line
}

func (f *fixture) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lines = append(f.lines, line{})
	return len(p), json.Unmarshal(p, &f.lines[len(f.lines)-1])
}

// tally returns how often message was logged, and reported as left out.
func (f *fixture) tally(message string) (logged, leftOut int) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.lines {
		if l.Msg == message {
			logged++
		} else if l.Message == message {
			leftOut += l.Count
		}
	}
	return logged, leftOut
}

func (f *fixture) want(t *testing.T, message string, logged, leftOut int) {
	t.Helper()
	if l, o := f.tally(message); l != logged || o != leftOut {
		t.Errorf("%q: %d logged and %d left out, want %d and %d", message, l, o, logged, leftOut)
	}
}

func (f *fixture) flood(message string, n int) {
	for i := range n {
		f.With("n", i).Warn(message)
	}
}

func run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := new(fixture)
		f.handler = New(slog.NewJSONHandler(f, nil), &f.level)
		defer f.handler.Close()
		f.Logger = slog.New(f.handler)
		test(t, f)
	})
}

func TestEachMessageHasItsOwnRate(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.flood("a", 100)
		f.flood("b", 1)
		f.want(t, "a", burst, 0)
		f.want(t, "b", 1, 0)

		time.Sleep(refill)
		f.flood("a", 100)
		f.want(t, "a", burst+1, 0)

		time.Sleep(time.Hour)
		f.flood("a", 100)
		f.want(t, "a", 2*burst+1, 200-burst-1)
	})
}

func TestNoisyClientHidesNobodysFirstRefusal(t *testing.T) {
	for name, id := range map[string]func(int) string{"one id": func(int) string { return "noisy" }, "made-up ids": strconv.Itoa} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) {
				for i := range 10_000 {
					time.Sleep(100 * time.Millisecond)
					f.Warn("a", "client", id(i), "address", &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: i})
				}
				noisy, _ := f.tally("a")
				if most := 2 * (burst + int(1000*time.Second/refill)); noisy > most {
					t.Errorf("one host got %d lines, want at most %d", noisy, most)
				}
				for range 3 {
					for i := range 50 {
						f.Warn("a", "client", "", "address", fmt.Sprintf("198.51.100.%d:1", i))
						f.With("device", fmt.Sprint("pump-", i)).Warn("a")
					}
				}
				if logged, _ := f.tally("a"); logged != noisy+100 {
					t.Errorf("100 others got %d lines, want one each", logged-noisy)
				}
			})
		})
	}
}

func TestNeighbourOfANoisyClientIsLoggedAgainLater(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for round := 1; round <= 2; round++ {
			for _, id := range []string{"noisy", "neighbour"} {
				for range 100 {
					f.Warn("a", "client", id, "address", "192.0.2.1:1")
				}
			}
			f.want(t, "a", round*(burst+1), (round-1)*(200-burst-1))
			time.Sleep(newAgainAfter)
		}
	})
}

func TestManyHostsAreBoundedInLinesAndMemory(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		const seconds = 2 * maxSources
		for i := range 4*seconds + 1 {
			f.Warn("a", "address", fmt.Sprintf("[2001:db8::%x]:1", i))
			time.Sleep(time.Second / 4)
		}
		f.handler.Close()
		logged := burst + int(seconds*time.Second/refill) + newcomerBurst + seconds
		if got, leftOut := f.tally("a"); got > logged || got < seconds || got+leftOut != 4*seconds+1 {
			t.Errorf("%d logged and %d left out, want at most %d logged and all counted", got, leftOut, logged)
		}
		if n := f.handler.limiter.newcomers; len(n.logged) > maxSources || len(n.hosts) > newcomerBurst {
			t.Errorf("%d sources and %d hosts are kept", len(n.logged), len(n.hosts))
		}
	})
}

func TestCountIsLoggedWhenTheFloodStops(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.flood("a", burst+7)
		time.Sleep(reportAfter)
		f.want(t, "a", burst, 7)
		time.Sleep(time.Hour)
		if len(f.lines) != burst+1 || f.lines[burst].Level != "WARN" {
			t.Errorf("after the burst: %+v", f.lines[burst:])
		}
	})
}

func TestCloseAccountsForEveryRecord(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 63 {
					time.Sleep(time.Second)
					f.flood("a", 10)
				}
			})
		}
		wg.Wait()
		f.handler.Close()
		logged := burst + int(62*time.Second/refill)
		f.want(t, "a", logged, 4*63*10-logged)
	})
}

func TestTableIsBoundedAndRecovers(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for i := range 3 * maxMessages {
			f.Info(strconv.Itoa(i))
		}
		time.Sleep(reportAfter)
		f.want(t, otherMessages, 0, 2*maxMessages-burst)
		f.flood("new", burst)
		f.want(t, "new", burst, 0)
	})
}

func TestLevelAppliesAtOnceAndDebugIsNotLimited(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.Debug("a")
		f.level.Set(slog.LevelDebug)
		for range 100 {
			f.Debug("a")
		}
		f.want(t, "a", 100, 0)
	})
}

func TestLongValuesAreCut(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		long, stack := "<"+strings.Repeat("€", 20_000)+">>", strings.Repeat("x", 4*maxValue)
		f.With("id", long).Info("a", "topic", long, "error", errors.New(long), "stack", stack, slog.Group("group", "topic", long))
		l := f.lines[0]
		for _, v := range []string{l.ID, l.Topic, l.Error, l.Group.Topic} {
			if len(v) > maxValue+40 || !strings.HasPrefix(v, "<€") || !strings.HasSuffix(v, "€>>") || strings.ContainsRune(v, utf8.RuneError) {
				t.Errorf("got %d bytes: %.2000s", len(v), v)
			}
		}
		if l.Stack != stack {
			t.Error("the stack was cut")
		}
	})
}

func TestIsASlogHandler(t *testing.T) {
	var buf bytes.Buffer
	slogtest.Run(t, func(*testing.T) slog.Handler {
		buf.Reset()
		return New(slog.NewJSONHandler(&buf, nil), slog.LevelInfo)
	}, func(t *testing.T) (m map[string]any) {
		if err := json.Unmarshal(buf.Bytes(), &m); err != nil {
			t.Fatal(err)
		}
		return m
	})
}
