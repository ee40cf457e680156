package embedded_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

func TestReconnectIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		old := s.Connect("pump")
		s.Expect("pump", online(""))
		s.Connect("pump")
		old.WaitClosed()
		s.ExpectNothing("pump")
	})
}

func TestNoUserTakesAClientIDFromAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		hub, screen := s.LogIn("hub-1"), s.ConnectWith(mqtttest.AsClient("viewer", "screen"))
		s.Expect("hub-1", online(""))
		for _, o := range []mqtttest.Options{mqtttest.AsClient("hub-2", "hub-1"), mqtttest.AsClient("root", "screen"), {ID: "screen"}} {
			s.ExpectRefused(o, mqtttest.CodeNotAuthorized)
		}
		s.ExpectRefusals("not_authorized", 3)
		hub.ExpectAlive()
		screen.ExpectAlive()

		s.LogIn("hub-1")
		hub.WaitClosed()
		s.ExpectNothing("hub-1")

		// An anonymous client gives way, or it could lock a user out.
		squatter := s.Connect("mosq-1")
		s.ConnectWith(mqtttest.AsClient("viewer", "mosq-1"))
		squatter.WaitClosed()
	})
}

// leaveSession leaves a session behind in which a message on topic waits.
func leaveSession(s *sitetest.Site, o mqtttest.Options, topic string) {
	s.T.Helper()
	c := s.ConnectWith(o.Resuming())
	c.SubscribeTo(topic)
	c.Disconnect()
	root := s.ConnectWith(mqtttest.AsClient("root", ""))
	root.Say(topic)
	root.Disconnect()
}

func TestNobodyInheritsAnotherUsersSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		leaveSession(s, mqtttest.AsClient("viewer", "screen"), "alarms")
		s.ExpectRefused(mqtttest.AsClient("auditor", "screen").Resuming(), mqtttest.CodeNotAuthorized)

		leaveSession(s, mqtttest.AsClient("viewer", "wall"), "alarms")
		mqtttest.Equal(t, "what waits for its own user", s.ConnectWith(mqtttest.AsClient("viewer", "wall").Resuming()).Next().Topic, "alarms")
	})
}

func TestAnonymousClientCannotEndAUsersSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		leaveSession(s, mqtttest.AsClient("viewer", "screen"), "alarms")
		s.ExpectRefused(mqtttest.Options{ID: "screen"}, mqtttest.CodeNotAuthorized)
		s.ExpectRefused(mqtttest.AsClient("auditor", "screen"), mqtttest.CodeNotAuthorized)
		mqtttest.Equal(t, "Session Present", s.ConnectWith(mqtttest.AsClient("viewer", "screen").Resuming()).Connack.SessionPresent, true)
	})
}

func TestDuplicateIDIsThreeTakeoversInAWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Presence = config.Default().Presence })
		takeOver := func(n int, gap time.Duration, wantFound uint64, wantListed bool) {
			t.Helper()
			for range n {
				time.Sleep(gap)
				s.Connect("d")
			}
			var status report.Status
			s.Server.FillStatus(&status)
			mqtttest.Equal(t, "duplicate ids found", status.Broker.DuplicateIDs, wantFound)
			mqtttest.Equal(t, "the id is listed", len(status.Duplicates) == 1, wantListed)
			mqtttest.Equal(t, "the id is a duplicate", s.Server.Duplicate("d") != nil, wantListed)
		}
		takeOver(10, 30*time.Second, 0, false)
		takeOver(1, 30*time.Second-1, 1, true)
		takeOver(100, 25*time.Second, 1, true)
		mqtttest.Equal(t, "the device is flapping", s.Record("d").Flapping, false)
		time.Sleep(time.Minute)
		takeOver(2, time.Second, 1, false)
		takeOver(1, time.Second, 2, true)
	})
}
