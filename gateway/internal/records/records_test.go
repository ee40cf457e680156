package records_test

import (
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

func withSite(t *testing.T, test func(*testing.T, *sitetest.Site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, sitetest.Start(t)) })
}

func TestCensusFollowsTheRecords(t *testing.T) {
	withSite(t, func(t *testing.T, s *sitetest.Site) {
		hub := s.Connect("hub")
		for _, id := range []string{"a", "b", "c", "d"} {
			hub.Bind(id, "")
		}
		time.Sleep(time.Hour)
		lost := time.Now().UTC()
		hub.Reset()
		time.Sleep(time.Hour)
		mqtttest.Equal(t, "reason", s.Record("d").Reason, wire.HubLost)
		if err := s.Engine.Forget("a"); err != nil {
			t.Fatal(err)
		}
		s.Connect("other").Bind("b", `{"ttl":9999}`)
		s.Restart(0)
		synctest.Wait()

		want := report.Census{Total: 5, Reporting: 1, NotReporting: 4,
			Reasons: map[wire.Reason]int{wire.HubLost: 2, wire.ConnectionLost: 1, wire.Shutdown: 1}}
		got, hubs := s.Records.Table.Census()
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(hubs, []report.Outage{{Hub: "hub", Devices: 2, Since: lost}}) {
			t.Fatalf("got %+v and %+v", got, hubs)
		}
	})
}

func TestWithheldRecordsCountAsNotReporting(t *testing.T) {
	withSite(t, func(t *testing.T, s *sitetest.Site) {
		s.Connect("pump")
		synctest.Wait()
		s.Records.Table.Entries().Withhold()
		want := report.Census{Total: 1, NotReporting: 1, Reasons: map[wire.Reason]int{wire.Restart: 1}}
		if got, _ := s.Records.Table.Census(); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestLeaseKeepsItsRemainingTimeOverACrash(t *testing.T) {
	withSite(t, func(t *testing.T, s *sitetest.Site) {
		after := func(seconds int, id string, want wire.Reason) {
			t.Helper()
			time.Sleep(time.Duration(seconds) * time.Second)
			mqtttest.Equal(t, "reason of "+id, s.Record(id).Reason, want)
		}
		hub := s.Connect("hub")
		hub.Bind("early", `{"ttl":1000}`)
		hub.Bind("renewed", `{"ttl":1000}`)
		time.Sleep(700 * time.Second)
		hub.Say("devices/renewed/temperature")
		time.Sleep(time.Second)

		// A crash may move a lease's end by a quarter of its ttl either way.
		s.Crash()
		after(0, "hub", wire.Restart)
		after(299-250, "early", wire.Bound)
		after(500, "early", wire.LeaseExpired)
		after(200, "renewed", wire.Bound)
		after(500, "renewed", wire.LeaseExpired)
	})
}

func TestRenewalsCauseFewCommits(t *testing.T) {
	withSite(t, func(t *testing.T, s *sitetest.Site) {
		hub := s.Connect("hub")
		for i := range 3600 {
			hub.Bind(fmt.Sprint(i%20), `{"ttl":3600}`)
			time.Sleep(time.Second)
		}
		if n := s.Store.Stats().Commits; n > 50 {
			t.Fatalf("%d commits for 20 binds and an hour of renewals", n)
		}
	})
}

// A copier is a follower that keeps the reason of each device.
type copier struct {
	site       *sitetest.Site
	reasons    map[string]wire.Reason
	reconciles int
	// resume holds Apply back until it is closed.
	resume chan struct{}
}

func (c *copier) Reconcile() {
	c.reconciles++
	c.reasons = map[string]wire.Reason{}
	for r := range c.site.Records.Table.After("") {
		c.reasons[r.Device] = r.Reason
	}
}

func (c *copier) Apply(change report.Change) {
	<-c.resume
	c.reasons[change.Device] = change.Reason
	if change.Forgotten {
		delete(c.reasons, change.Device)
	}
}

func TestSubscriptionEndsWithTheCurrentRecords(t *testing.T) {
	withSite(t, func(t *testing.T, s *sitetest.Site) {
		s.Live.Disconnect()
		s.Connect("first")
		synctest.Wait()
		c := &copier{site: s, resume: make(chan struct{})}
		subscription := s.Records.Table.Subscribe(c)
		mqtttest.Equal(t, "devices after the first pass", len(c.reasons), 1)

		// The follower stalls on one change, while more deletions pass than the table keeps.
		s.Connect("second").Disconnect()
		synctest.Wait()
		for i := range 30_000 {
			s.Records.Table.Entries().Delete(wire.PresenceTopic(fmt.Sprint(i)))
		}
		if err := s.Engine.Forget("second"); err != nil {
			t.Fatal(err)
		}
		s.Connect("third")
		synctest.Wait()
		close(c.resume)
		subscription.Close()

		mqtttest.Equal(t, "passes", c.reconciles, 2)
		want := map[string]wire.Reason{"first": wire.Bound, "third": wire.Bound}
		if !reflect.DeepEqual(c.reasons, want) {
			t.Errorf("the follower has %v, want %v", c.reasons, want)
		}
	})
}
