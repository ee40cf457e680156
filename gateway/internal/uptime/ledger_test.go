package uptime_test

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

const hour = time.Hour

// A day is a device's time up, down and unknown.
type day [3]time.Duration

// A site is a running gateway whose ledger the test updates.
type site struct{ *sitetest.Site }

// withSite runs a test in a bubble, which begins at midnight.
func withSite(t *testing.T, test func(*testing.T, site), options ...sitetest.Option) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, site{sitetest.Start(t, options...)}) })
}

func (s site) archive() uptime.Archive { return config.ForUptime(s.Config) }

func (s site) ledger() *uptime.Ledger {
	return uptime.NewLedger(s.Records.Periods, s.archive(), slog.New(slog.DiscardHandler))
}

// pass lets time go by, and updates the ledger now and at each midnight.
func (s site) pass(d time.Duration) {
	for end := time.Now().Add(d); ; {
		s.ledger().Update(time.Now())
		if !time.Now().Before(end) {
			return
		}
		time.Sleep(min(time.Until(end), time.Until(time.Now().Truncate(uptime.Day).Add(uptime.Day))))
	}
}

// expect checks a device's days, of which the last is today.
func (s site) expect(id string, want ...day) {
	s.T.Helper()
	synctest.Wait()
	from := time.Now().Add(-time.Duration(len(want)-1) * uptime.Day)
	u, err := s.ledger().Report(s.T.Context(), from, time.Now(), func(other string, _ wire.Labels) bool { return other == id })
	if err != nil {
		s.T.Fatal(err)
	}
	var got []day
	for _, d := range u.Days {
		got = append(got, day{time.Duration(d.Up) * time.Second, time.Duration(d.Down) * time.Second, time.Duration(d.Unknown) * time.Second})
	}
	if !slices.Equal(got, want) {
		s.T.Fatalf("%s: up, down and unknown by day are %v, want %v", id, got, want)
	}
}

func TestUptimeIsKeptByDay(t *testing.T) {
	withSite(t, func(t *testing.T, s site) {
		s.pass(6 * hour) // The time before a device is first seen is not counted.
		pump := s.Connect("pump")
		s.pass(10 * hour)
		pump.Reset()
		s.pass(9 * hour)
		s.Connect("pump")
		s.pass(49 * hour)
		s.expect("pump", day{10 * hour, 8 * hour}, day{23 * hour, hour}, day{24 * hour}, day{2 * hour})
	})
}

func TestTheGatewaysDowntimeIsUnknown(t *testing.T) {
	withSite(t, func(t *testing.T, s site) {
		s.Connect("hub").Bind("sleeper", `{"ttl":999999}`)
		s.pass(20 * hour)
		s.Restart(30 * hour)
		s.pass(hour)
		s.Connect("hub")
		s.pass(hour)
		first, second := day{20 * hour, 0, 4 * hour}, day{0, 0, 24 * hour}
		s.expect("hub", first, second, day{hour, hour, 2 * hour})
		s.expect("sleeper", first, second, day{2 * hour, 0, 2 * hour})
	})
}

func TestACrashLosesAtMostMinutesOfUptime(t *testing.T) {
	withSite(t, func(t *testing.T, s site) {
		s.Connect("pump")
		s.pass(2*hour + 4*time.Minute)
		s.Crash() // The gateway is down for an hour.
		s.expect("pump", day{2 * hour, 0, hour + 4*time.Minute})
	})
}

// A deadService gives no answer.
type deadService struct{}

func (deadService) IsReporting(context.Context, presence.Query) (bool, error) {
	return false, os.ErrDeadlineExceeded
}

func TestUndecidedTimeIsUnknown(t *testing.T) {
	withSite(t, func(t *testing.T, s site) {
		s.Connect("plc")
		s.Expect("plc", mqtttest.State{Bound: true, Reason: wire.StrategyError})
		s.pass(hour)
		s.expect("plc", day{0, 0, hour})
	}, sitetest.WithRule(config.Rule{Match: "*", Strategy: config.HTTP, URL: "http://127.0.0.1"}), func(s *sitetest.Site) { s.Service = deadService{} })
}

func TestADayOutlastsACrashAndAnArchiveThatCannotBeWritten(t *testing.T) {
	withSite(t, func(t *testing.T, s site) {
		s.Connect("pump")
		mqtttest.WriteFile(t, s.archive().Dir, "") // A file takes the folder's place.
		s.pass(25 * hour)
		whole := day{24 * hour}
		s.expect("pump", whole, day{hour})
		time.Sleep(time.Second) // The clock is committed by then.
		s.Crash()
		if err := os.Remove(s.archive().Dir); err != nil {
			t.Fatal(err)
		}
		s.pass(0)
		s.expect("pump", whole, day{hour, 0, hour + time.Second})
		if names, _ := s.archive().Files(); len(names) != 1 || len(s.Records.Periods.Finished()) > 0 {
			t.Fatalf("the archive has %q, and should have taken the day from the store", names)
		}
	})
}

func TestAClockThatIsNotSetEndsNoDay(t *testing.T) {
	withSite(t, func(t *testing.T, s site) {
		s.Connect("pump")
		s.pass(hour)
		s.ledger().Update(time.Unix(10, 0))
		time.Sleep(hour)
		s.expect("pump", day{2 * hour})
	})
}

func TestADayEndsWithTheChangesThatWaitedForACommit(t *testing.T) {
	withSite(t, func(t *testing.T, s site) {
		pump := s.Connect("pump")
		s.pass(23*hour + 50*time.Minute)
		s.Connect("other") // This commit keeps the next one back until after midnight.
		synctest.Wait()
		pump.Reset()
		s.pass(hour + 10*time.Minute)
		s.expect("pump", day{23*hour + 50*time.Minute, 10 * time.Minute}, day{0, hour})
	}, func(s *sitetest.Site) { s.Config.Storage.CommitInterval = hour })
}
