package embedded_test

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestReloadPasswords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		o := mqtttest.As("hub-1").Resuming()
		o.Will = &mqtttest.Will{Topic: "devices/hub-1/gone", QoS: 1}
		removed, changed, kept, viewer := s.ConnectWith(o), s.LogIn("pump-1"), s.LogIn("pump-2"), s.LogIn("viewer")
		removed.Bind("valve-1", "")
		viewer.SubscribeTo("devices/+/gone")
		leaveSession(s, mqtttest.As("auditor"), "alarms")
		for _, id := range []string{"hub-1", "pump-1", "pump-2"} {
			s.Expect(id, online(""))
		}
		s.Expect("valve-1", online("hub-1"))

		mqtttest.WriteFile(t, s.Config.Auth.PasswordFile, mqtttest.PasswordLines("pump-2", "pump-3", "viewer")+mqtttest.PasswordLine("pump-1", "new"))
		s.Reload()
		removed.ExpectDisconnect(mqtttest.CodeNotAuthorized)
		changed.ExpectDisconnect(mqtttest.CodeNotAuthorized)
		s.Expect("hub-1", offline(wire.Kicked, ""))
		s.Expect("valve-1", offline(wire.HubLost, "hub-1"))
		s.Expect("pump-1", offline(wire.Kicked, ""))
		s.ExpectNothing("pump-2")
		s.ExpectRefusals("bad_login", 2)
		kept.Say("devices/pump-2/gone")
		s.ExpectTopics(viewer, "devices/pump-2/gone") // The will of hub-1 was not published.

		s.ExpectRefused(mqtttest.As("hub-1"), mqtttest.CodeBadLogin)
		s.ExpectRefused(mqtttest.As("pump-1"), mqtttest.CodeBadLogin)
		s.ConnectWith(mqtttest.Options{ID: "pump-1", User: "pump-1", Password: []byte("new")})
		s.LogIn("pump-3")

		mqtttest.WriteFile(t, s.Config.Auth.PasswordFile, mqtttest.PasswordLines("hub-1", "auditor"))
		s.Reload()
		for _, user := range []string{"hub-1", "auditor"} {
			mqtttest.Equal(t, user+" has its session still", s.ConnectWith(mqtttest.As(user).Resuming()).Connack.SessionPresent, false)
		}
	})
}

func TestReloadedACLAppliesToSubscriptionsQueuesAndWills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithACL("user pump-1\ntopic plant/old\nuser pump-2\ntopic plant/old\n"))
		o := mqtttest.As("pump-1")
		o.Will = &mqtttest.Will{Topic: "plant/old", QoS: 1}
		leaveSession(s, mqtttest.As("pump-2"), "plant/old")
		c, root := s.ConnectWith(o), s.LogIn("root")
		c.SubscribeTo("plant/#")

		sitetest.WithACL("pattern plant/new\n")(s)
		s.Reload()
		c.ExpectMayNotPublish("plant/old")
		root.Say("plant/old")
		c.Say("plant/new")
		s.ExpectTopics(c, "plant/new")

		// The message that was queued before is not delivered, and the will is not published.
		resumed := s.ConnectWith(mqtttest.As("pump-2").Resuming())
		mqtttest.Equal(t, "Session Present", resumed.Connack.SessionPresent, true)
		resumed.SubscribeTo("plant/new")
		root.SubscribeTo("plant/#")
		s.ConnectWith(mqtttest.As("pump-1")).Say("plant/new") // This takeover makes the will due.
		s.ExpectTopics(resumed, "plant/new")
		s.ExpectTopics(root, "plant/new")
	})
}

func TestWillIsPublishedOnlyWhileItsClientHasTheRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins, sitetest.WithACL("pattern write gone/%u\n"))
		root := s.LogIn("root")
		root.SubscribeTo("gone/+")
		loses, keeps := s.ConnectWith(mqtttest.As("pump-1").WithWill("gone/pump-1", "x")), s.ConnectWith(mqtttest.As("pump-2").WithWill("gone/pump-2", "x"))

		sitetest.WithACL("user pump-2\ntopic write gone/pump-2\n")(s)
		s.Reload()
		loses.ExpectAlive()
		loses.Reset()
		keeps.Reset()
		s.ExpectTopics(root, "gone/pump-2")
	})
}

func TestReloadRoles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		hub, spare := s.LogIn("hub-1"), s.ConnectWith(mqtttest.AsClient("hub-2", "hub-spare"))
		for _, id := range []string{"valve-1", "valve-2"} {
			hub.Bind(id, "")
			s.Expect(id, online("hub-1"))
		}
		hubs := &s.Config.Auth.Users[0]
		hubs.Devices, hubs.Clients = []string{"valve-1", "fan-*"}, nil
		s.Reload()

		spare.ExpectDisconnect(mqtttest.CodeNotAuthorized)
		s.ExpectRefusals("not_authorized", 1)
		s.Expect("valve-2", offline(wire.Kicked, "hub-1"))
		s.Log.ExpectText(t, "client=hub-1 devices=1 first=valve-2")
		s.ExpectNothing("valve-1")
		hub.ExpectMayNotPublish("devices/valve-2/bind")
		hub.Bind("fan-1", "")
		s.Expect("fan-1", online("hub-1"))
	})
}

func TestReloadBringsTheRecordsThatMayNowBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		s.LogIn("pump-1")
		s.Expect("pump-1", online(""))
		w := s.WatchWith(mqtttest.As("hub-1"))
		w.Expect("hub-1", online(""))
		s.Config.Auth.Users[0].Devices = []string{"pump-*"}
		s.Reload()
		synctest.Wait()
		mqtttest.Equal(t, "records of pump-1", len(w.History("pump-1")), 1)
	})
}

func TestReloadClosesAToolThatBecomesADevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithLogins)
		c := s.LogIn("viewer")
		s.Config.Auth.Users = nil
		s.Reload()
		mqtttest.Equal(t, "reason code", c.WaitClosed().Code, mqtttest.CodeNotAuthorized)
	})
}

func TestReloadOfDeviceRulesKeepsTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		c := s.Connect("pump")
		s.Expect("pump", online(""))
		s.Config.Devices = []config.Rule{{Match: "pump", Strategy: config.Heartbeat, Timeout: time.Minute}}
		s.Reload()
		time.Sleep(time.Minute)
		s.Expect("pump", mqtttest.State{Bound: true, Reason: wire.Silent})
		s.Config.Devices = nil
		s.Reload()
		s.Expect("pump", online(""))
		c.ExpectAlive()
	})
}
