package gateway

import (
	"context"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// pass lets time go by with the chores running. A bubble begins at midnight.
func (r *rig) pass(d time.Duration) {
	c := startChores(r.fleet, r.ledger())
	defer c.close()
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) ledger() *ledger { return newLedger(r.fleet, r.cfg, slog.New(slog.DiscardHandler)) }

// expectUptime checks a device's up, down and unknown time on each day up to today.
func (r *rig) expectUptime(id string, days ...[3]time.Duration) {
	r.t.Helper()
	synctest.Wait()
	from := time.Now().Add(-time.Duration(len(days)-1) * uptime.Day)
	u, err := r.ledger().report(context.Background(), from, time.Now(), func(other string) bool { return other == id })
	r.must(err)
	var got [][3]time.Duration
	for _, d := range u.Days {
		got = append(got, [3]time.Duration{time.Duration(d.Up) * time.Second, time.Duration(d.Down) * time.Second, time.Duration(d.Unknown) * time.Second})
	}
	if !reflect.DeepEqual(got, days) {
		r.t.Fatalf("%s: up, down and unknown by day are %v, want %v", id, got, days)
	}
}

const hour = time.Hour

func TestUptimeIsKeptByDay(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.pass(6 * hour) // before it was first seen
		pump := r.connect("pump")
		r.pass(10 * hour)
		pump.Detach(broker.Lost)
		r.pass(9 * hour)
		r.connect("pump")
		r.pass(49 * hour)
		r.expectUptime("pump", [3]time.Duration{10 * hour, 8 * hour}, [3]time.Duration{23 * hour, hour},
			[3]time.Duration{24 * hour}, [3]time.Duration{2 * hour})
	})
}

func TestTheGatewaysDowntimeIsUnknown(t *testing.T) {
	inBubble(t, func(r *rig) {
		hub := r.connect("hub")
		r.publish(hub, "sleeper", "bind", `{"ttl":999999}`)
		r.pass(20 * hour)
		r.restart(30 * hour)
		r.pass(hour)
		r.connect("hub")
		r.pass(hour)
		first, second := [3]time.Duration{20 * hour, 0, 4 * hour}, [3]time.Duration{0, 0, 24 * hour}
		r.expectUptime("hub", first, second, [3]time.Duration{hour, hour, 2 * hour})
		r.expectUptime("sleeper", first, second, [3]time.Duration{2 * hour, 0, 2 * hour})
	})
}

func TestACrashLosesAtMostMinutesOfUptime(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.connect("pump")
		r.pass(2*hour + 4*time.Minute)
		r.crash() // for an hour
		r.expectUptime("pump", [3]time.Duration{2 * hour, 0, hour + 4*time.Minute})
	})
}

func TestUndecidedTimeIsUnknown(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.fleet.asker.client.Transport = silentService{}
		r.connect("plc")
		r.after(5*time.Second, "plc", wire.StrategyError)
		r.pass(hour)
		r.expectUptime("plc", [3]time.Duration{0, 0, hour})
	}, Rule{Match: "*", Strategy: HTTP, URL: "http://127.0.0.1"})
}

func TestTheLongGoneAreForgotten(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.cfg.Presence.ForgetAfter = 10 * hour
		r.must(r.fleet.reconfigure(r.cfg))
		r.connect("gone").Detach(broker.Lost)
		r.pass(9 * hour)
		r.restart(100 * hour) // which does not count
		r.connect("quiet")
		r.pass(hour / 2)
		r.after(0, "gone", wire.ConnectionLost)
		r.pass(12 * hour)
		r.after(0, "quiet", wire.Bound)
		if got, exists := r.record("gone"); exists {
			r.t.Fatalf("still there: %+v", got)
		}
	})
}

func TestCensusFollowsTheRecords(t *testing.T) {
	inBubble(t, func(r *rig) {
		hub := r.connect("hub")
		for _, id := range []string{"a", "b", "c", "d"} {
			r.publish(hub, id, "bind", "")
		}
		time.Sleep(hour)
		lost := time.Now().UTC()
		hub.Detach(broker.Lost)
		r.after(hour, "d", wire.HubLost)
		r.must(r.fleet.forget("a"))
		r.publish(r.connect("other"), "b", "bind", `{"ttl":9999}`)
		r.restart(0)
		synctest.Wait()

		var s report.Status
		r.fleet.fillStatus(&s)
		want := report.Census{Total: 5, Max: 250_000, Reporting: 1, NotReporting: 4,
			Reasons: map[wire.Reason]int{wire.HubLost: 2, wire.ConnectionLost: 1, wire.Shutdown: 1}}
		if !reflect.DeepEqual(s.Devices, want) || !reflect.DeepEqual(s.Outages, []report.Outage{{Hub: "hub", Devices: 2, Since: lost}}) {
			r.t.Fatalf("got %+v and %+v", s.Devices, s.Outages)
		}
	})
}

func TestADayOutlastsACrashAndAnArchiveThatCannotBeWritten(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.connect("pump")
		r.must(os.WriteFile(r.cfg.archive().Dir, nil, 0o600)) // in the folder's place
		r.pass(25 * hour)
		whole := [3]time.Duration{24 * hour}
		r.expectUptime("pump", whole, [3]time.Duration{hour})
		time.Sleep(time.Second) // for the clock's commit
		r.crash()
		r.must(os.Remove(r.cfg.archive().Dir))
		r.pass(0)
		r.expectUptime("pump", whole, [3]time.Duration{hour, 0, hour + time.Second})
		if names, _ := r.cfg.archive().Files(); len(names) != 1 || len(slices.Collect(r.fleet.days.From(""))) > 0 {
			r.t.Fatalf("the archive has %q, and should have taken the day from the store", names)
		}
	})
}

func TestAClockThatIsNotSetEndsNoDay(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.connect("pump")
		r.pass(hour)
		r.ledger().update(time.Unix(10, 0))
		time.Sleep(hour)
		r.expectUptime("pump", [3]time.Duration{2 * hour})
	})
}
