package records_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestRestartHidesNeitherASilenceNorWhenADeviceWasHeard(t *testing.T) {
	for name, restart := range map[string]func(*sitetest.Site){
		"stop":  func(s *sitetest.Site) { s.Restart(time.Hour) },
		"crash": (*sitetest.Site).Crash,
	} {
		sitetest.Run(t, name, func(t *testing.T) {
			s := sitetest.Start(t, sitetest.WithRule(config.Rule{Match: "quiet", Strategy: config.Heartbeat, Timeout: time.Minute}))
			time.Sleep(time.Second)
			heard := time.Now()
			s.Connect("quiet")
			s.Connect("lively")
			s.Tool().Bind("leased", `{"ttl":86400}`)
			time.Sleep(10 * time.Minute)
			silent := s.Record("quiet")

			restart(s)
			restart(s)
			r := s.Record("quiet")
			mqtttest.Equal(t, "state", r.State(), mqtttest.Offline(wire.Silent, ""))
			mqtttest.Equal(t, "since", r.Since, silent.Since)
			for _, id := range []string{"quiet", "leased", "lively"} {
				want := heard
				if id == "lively" && name == "crash" {
					want = time.Time{} // It may have been heard at any time up to the crash.
				}
				details, _ := s.Engine.Inspect(id)
				if got := s.Records.Table.LastHeard(id); !got.Equal(want) || details.Heard != 0 {
					t.Errorf("%s was last heard at %v, and at %v in this run; want %v", id, got, details.Heard, want)
				}
			}
		})
	}
}

func TestHubIsListedAsLostOnlyWhileItIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		expectLost := func(want int) {
			t.Helper()
			synctest.Wait()
			got := 0
			if _, hubs := s.Records.Table.Census(); len(hubs) > 0 {
				got = hubs[0].Devices
			}
			mqtttest.Equal(t, "devices of a lost hub", got, want)
		}
		hub := s.Connect("hub")
		for _, id := range []string{"heard", "gone", "left"} {
			hub.Bind(id, "")
		}
		hub.Unbind("left")
		hub.Reset()
		expectLost(2)

		s.Connect("stranger").Say("devices/gone/t")
		hub = s.Connect("hub")
		expectLost(0)
		hub.Say("devices/heard/t", "devices/left/t")
		mqtttest.Equal(t, "a device that its hub passes on again", s.Record("heard").State(), mqtttest.Online("hub"))
		mqtttest.Equal(t, "one that a stranger does", s.Record("gone").State(), mqtttest.Offline(wire.HubLost, "hub"))
		mqtttest.Equal(t, "one that was unbound", s.Record("left").State(), mqtttest.Offline(wire.Unbound, "hub"))
		hub.Reset()
		expectLost(2)
	})
}
