package outages_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const hour = time.Hour

// A site is a gateway's real parts, with an archive.
type site struct {
	*sitetest.Site
	ledger uptime.Ledger
	start  time.Time
}

// withSite runs a test in a bubble, which begins at midnight.
func withSite(t *testing.T, test func(*testing.T, *site), options ...sitetest.Option) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, log := &site{start: time.Now()}, slog.New(slog.DiscardHandler)
		s.Site = sitetest.Start(t, append(options, func(parts *sitetest.Site) {
			parts.BeforeEngine = func(r records.Records) func() {
				archive, err := outages.Open(config.ForOutages(parts.Config), r.Journal, log)
				if err != nil {
					t.Fatal(err)
				}
				none := func(_, _ time.Time) []report.Window { return nil }
				s.ledger = uptime.Ledger{Archive: archive, Windows: none, OldDays: config.ForUptime(parts.Config), Sheets: r.Periods, Log: log}
				return archive.Close
			}
		})...)
		test(t, s)
	})
}

func only(id string) outages.Choice {
	return outages.Choice{ID: id, Match: func(string, wire.Labels) bool { return true }}
}

// expectOutages checks a device's outages, newest first, with times since the site's first start.
func (s *site) expectOutages(id string, want ...string) {
	s.T.Helper()
	synctest.Wait()
	page, err := s.ledger.Archive.View(only(id)).List(s.T.Context(), outages.Listing{Limit: 100})
	var got []string
	for _, o := range page.Outages {
		end := ""
		if !o.End.IsZero() {
			end = o.End.Sub(s.start).Round(time.Second).String()
		}
		got = append(got, fmt.Sprint(o.Start.Sub(s.start).Round(time.Second), "-", end, " ", time.Duration(o.Seconds)*time.Second, " ", o.Reason, o.Via))
	}
	if err != nil || !slices.Equal(got, want) {
		s.T.Fatalf("%s has the outages %q and the error %v, want %q", id, got, err, want)
	}
}

// A day is a device's time up, down and unknown.
type day [3]time.Duration

func (s *site) expectDays(id string, want ...day) {
	s.T.Helper()
	synctest.Wait()
	u, err := s.ledger.Uptime(s.T.Context(), uptime.Query{From: s.start.UTC(), To: time.Now().UTC(), Zone: time.UTC, Devices: only(id)})
	var got []day
	for _, d := range u.Days {
		got = append(got, day{time.Duration(d.Up) * time.Second, time.Duration(d.Down) * time.Second, time.Duration(d.Unknown) * time.Second})
	}
	if err != nil || !slices.Equal(got, want) {
		s.T.Fatalf("%s: up, down and unknown by day are %v with the error %v, want %v", id, got, err, want)
	}
}

func TestAnOutageKeepsItsStartAndFirstReason(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		time.Sleep(6 * hour) // The time before a device is first seen is not counted.
		hub := s.Connect("hub")
		hub.Bind("pump", "")
		time.Sleep(10 * hour)
		hub.Reset()
		time.Sleep(2 * hour)
		s.Restart(4 * hour)
		time.Sleep(3 * hour)
		s.Connect("other") // This ends the first day's segment.
		s.expectOutages("pump", "16h0m0s- 5h0m0s hub_losthub")
		time.Sleep(hour)
		s.Connect("pump")
		time.Sleep(hour)
		s.expectOutages("pump", "16h0m0s-26h0m0s 6h0m0s hub_losthub")
		s.expectDays("pump", day{10 * hour, 4 * hour, 4 * hour}, day{hour, 2 * hour})
	})
}

func TestTheGatewaysDowntimeIsUnknown(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.Connect("hub").Bind("sleeper", `{"ttl":999999}`)
		time.Sleep(20 * hour)
		s.Restart(30 * hour)
		time.Sleep(hour)
		s.Connect("hub")
		time.Sleep(hour)
		first, second := day{20 * hour, 0, 4 * hour}, day{0, 0, 24 * hour}
		s.expectDays("hub", first, second, day{hour, hour, 2 * hour})
		s.expectDays("sleeper", first, second, day{2 * hour, 0, 2 * hour})
		s.expectOutages("hub", "20h0m0s-51h0m0s 1h0m0s shutdown")
		s.expectOutages("sleeper")
		stops := s.ledger.Archive.Stops(10)
		if len(stops) != 1 || stops[0].From.Sub(s.start).Round(time.Second) != 20*hour || stops[0].To.Sub(s.start).Round(time.Second) != 50*hour {
			t.Errorf("the stops are %v", stops)
		}
	})
}

func TestNoChangeIsMissedAfterACrash(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		for range 2 {
			pump := s.Connect("pump")
			time.Sleep(4 * time.Minute)
			pump.Reset()
			time.Sleep(time.Minute)
		}
		s.Connect("pump")
		time.Sleep(4 * time.Minute) // The run clock is saved every five minutes, so these are lost.
		s.Crash()                   // The gateway is down for an hour.
		time.Sleep(time.Minute)
		s.expectOutages("pump", "1h14m0s- 1m0s restart", "9m0s-10m0s 1m0s connection_lost", "4m0s-5m0s 1m0s connection_lost")
		s.expectDays("pump", day{8 * time.Minute, 3 * time.Minute, hour + 4*time.Minute})
	})
}

// A deadService gives no answer.
type deadService struct{}

func (deadService) IsReporting(context.Context, presence.Query) (bool, error) {
	return false, os.ErrDeadlineExceeded
}

func TestUndecidedTimeIsUnknown(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.Connect("plc")
		time.Sleep(hour)
		s.expectDays("plc", day{0, 0, hour})
		s.expectOutages("plc")
	}, sitetest.WithRule(config.Rule{Match: "*", Strategy: config.HTTP, URL: "http://127.0.0.1"}), func(s *sitetest.Site) { s.Service = deadService{} })
}

func TestADayEndsWithTheChangesThatWaitedForACommit(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		pump := s.Connect("pump")
		time.Sleep(23*hour + 50*time.Minute)
		s.Connect("other") // This commit keeps the next one back until after midnight.
		synctest.Wait()
		pump.Reset()
		time.Sleep(hour + 10*time.Minute)
		s.expectDays("pump", day{23*hour + 50*time.Minute, 10 * time.Minute}, day{0, hour})
	}, func(s *sitetest.Site) { s.Config.Storage.CommitInterval = hour })
}
