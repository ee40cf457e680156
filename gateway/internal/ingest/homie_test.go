package ingest_test

import (
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func homieState(id string) string { return "homie/5/" + id + "/$state" }

func announceChild(c *mqtttest.Client, id, root string) {
	c.Retain(homieState(id), "init")
	c.Retain("homie/5/"+id+"/$description", `{"homie":"5.0","version":1,"root":"`+root+`"}`)
	c.Retain(homieState(id), "ready")
}

// homieTree connects the device "root", and waits until "child" is online behind it.
func homieTree(s *sitetest.Site) *mqtttest.Client {
	c := s.Firmware("c", homieState("root"), "ready", "lost")
	announceChild(c, "child", "root")
	s.Await("child", online("root"))
	return c
}

func TestOnlyALostHomieRootMakesItsChildrenLost(t *testing.T) {
	for name, tt := range map[string]struct {
		rootSays, childReads string
		rootTTL              time.Duration
	}{
		"lost":                   {"lost", "lost", 0},
		"disconnected":           {"disconnected", "ready", 0},
		"sleeping":               {"sleeping", "ready", 0},
		"sleeping under a lease": {"sleeping", "ready", time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			withPresets(t, func(s *sitetest.Site) {
				c := homieTree(s)
				c.Retain(homieState("root"), tt.rootSays)
				c.Disconnect()
				s.Await("child", offline(wire.HubLost, "root"))
				s.ExpectRetained(homieState("child"), tt.childReads)
				s.Restart(time.Minute)
				s.ExpectRetained(homieState("child"), tt.childReads)

				c = s.Firmware("c", homieState("root"), "ready", "lost")
				s.Await("child", online("root"))
				s.ExpectRetained(homieState("child"), "ready")
				c.Reset()
				s.ExpectRetained(homieState("child"), "lost")
			}, sitetest.WithRule(config.Rule{Match: "root", TTL: tt.rootTTL}))
		})
	}
}

func TestBridgeBringsTheStateOfASleepingRootsChild(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		edge := connectBridge(s)
		edge.Retain(homieState("root"), "sleeping")
		edge.Retain("homie/5/child/$description", `{"root":"root"}`)
		edge.Retain(homieState("child"), "ready")
		s.Expect("child", offline(wire.HubLost, "root"))
		s.ExpectRetained(homieState("child"), "ready")
	})
}

func TestEmptyStateRemovesAHomieDevice(t *testing.T) {
	t.Run("a root", func(t *testing.T) {
		withPresets(t, func(s *sitetest.Site) {
			homieTree(s).Retain(homieState("root"), "")
			s.Await("root", offline(wire.Unbound, ""))
			s.Await("child", offline(wire.HubLost, "root"))
			time.Sleep(time.Minute)
			s.ExpectRetained(homieState("root"), "")
			s.ExpectRetained(homieState("child"), "ready")
		})
	})
	t.Run("a root behind a bridge", func(t *testing.T) {
		withPresets(t, func(s *sitetest.Site) {
			edge := connectBridge(s)
			edge.Retain(homieState("root"), "ready")
			announceChild(edge, "child", "root")
			edge.Retain(homieState("root"), "")
			s.Await("root", offline(wire.Unbound, "edge"))
			s.Await("child", offline(wire.HubLost, "root"))
		})
	})
	t.Run("children", func(t *testing.T) {
		withPresets(t, func(s *sitetest.Site) {
			root, own := homieTree(s), s.Connect("own")
			announceChild(own, "own", "root")
			root.Retain(homieState("child"), "")
			own.Retain(homieState("own"), "")
			for _, id := range []string{"child", "own"} {
				s.ExpectRetained(homieState(id), "")
				mqtttest.Equal(t, id, s.Record(id).Reason, wire.Unbound)
			}
			mqtttest.Equal(t, "root", s.Record("root").State(), online(""))
		})
	})
	t.Run("but not from a stranger", func(t *testing.T) {
		withPresets(t, func(s *sitetest.Site) {
			homieTree(s)
			s.Await("root", online(""))
			s.Connect("stranger").Retain(homieState("root"), "")
			s.Tool().Retain(homieState("root"), "")
			s.ExpectNothing("root", "child")
		})
	})
}

func TestHomieDeviceNamesOnlyARootThatItsSenderMayBind(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		s.LogIn("pump-1").Retain(homieState("pump-1"), "ready")
		hub := s.LogIn("hub-1")
		announceChild(hub, "valve-1", "pump-1")
		announceChild(hub, "valve-2", "valve-0")
		s.Await("valve-2", online("valve-0"))
		mqtttest.Equal(t, "valve-1", s.Record("valve-1").State(), online("hub-1"))

		// The refused description is retained all the same, and is read again at the start.
		s.Restart(time.Minute)
		s.LogIn("hub-1").Retain(homieState("valve-1"), "ready")
		s.Await("valve-1", online("hub-1"))
	}, sitetest.WithLogins)
}
