package embedded_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestCommitIntervalCapsTheCommitsOfNewSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Storage.CommitInterval = time.Second })
		before := s.Store.Stats().Commits
		var wg sync.WaitGroup
		for i := range 200 {
			c := s.ConnectWith(mqtttest.Options{ID: fmt.Sprint("mosq-", i)}.Resuming())
			wg.Go(func() { c.SubscribeTo("commands") })
			time.Sleep(100 * time.Millisecond)
		}
		wg.Wait()
		if n := s.Store.Stats().Commits - before; n > 21 {
			t.Errorf("%d commits in 20 s", n)
		}

		// Every subscription that was acknowledged is on disk all the same.
		s.Crash()
		last := s.ConnectWith(mqtttest.Options{ID: "mosq-199"}.Resuming())
		s.Tool().Tell("commands", "go")
		s.ExpectPayloads(last, "go")
	})
}

func TestSubackWaitsOutALongCommitInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Storage.CommitInterval = 20 * time.Second })
		session := mqtttest.Options{ID: "mosq-1"}.Resuming()
		s.ConnectWith(session).SubscribeTo("commands")
		s.Crash()
		mqtttest.Equal(t, "session present", s.ConnectWith(session).Connack.SessionPresent, true)
	})
}

func TestWillsAtAStopAreFencedAndHaveTheirGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithPresets, sitetest.WithRule(config.Rule{Match: "graced", OfflineGrace: time.Minute}))
		s.ConnectWith(mqtttest.Options{ID: "scada"}.WithWill("STATE/scada", "OFFLINE"))
		s.ConnectWith(mqtttest.Options{ID: "pump"}.WithWill("devices/pump/unbind", "pump"))
		s.Firmware("DVES_1", "tele/graced/LWT", "Online", "Offline")
		s.ConnectWith(mqtttest.Options{ID: "old-hub"}.WithWill("devices/valve/unbind", "valve")).Bind("valve", "")
		s.Connect("new-hub").Bind("valve", "")

		subscribers := map[string]*mqtttest.Client{
			"OFFLINE": s.Subscriber("STATE/#"), "pump": s.Subscriber("devices/#"), "Online": s.Subscriber("tele/#"),
		}
		s.Stop()
		for want, c := range subscribers {
			s.ExpectPayloads(c, want)
		}
	})
}

func TestDeviceThatSubscribesToAllPresenceFollowsWhatItMayRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithACL(""))
		s.LogIn("pump-2")
		all := mqtttest.Subscription{Filter: "presence/#", QoS: 1}
		w := s.Listener(1).WatchWith(mqtttest.As("pump-1"), all, mqtttest.Subscription{Filter: "presence/pump-1"})
		s.ExpectDevices(w, "pump-1")

		// Its own record stays watched for the wildcard when the other filter goes.
		w.Unsubscribe("presence/pump-1")
		w.Unbind("pump-1")
		w.Await("pump-1", mqtttest.Offline(wire.Unbound, ""))

		for _, line := range []string{"presence/pump-2", "presence/#"} {
			sitetest.WithACL("user pump-1\ntopic read " + line + "\n")(s)
			s.Reload()
			pump := s.LogIn("pump-2")
			w.Await("pump-2", online(""))
			pump.Disconnect()
			w.Await("pump-2", mqtttest.Offline(wire.Disconnected, ""))
		}
		s.LogIn("hub-1")
		s.ExpectDevices(w, "hub-1", "pump-1", "pump-2")
	})
}
