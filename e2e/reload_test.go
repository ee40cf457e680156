package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/wire"
)

func (s *site) editListener(i int) *gateway.Listener {
	s.cfg.Listeners = slices.Clone(s.cfg.Listeners)
	return &s.cfg.Listeners[i]
}

func (s *site) editHubs() *gateway.User {
	s.cfg.Auth.Users = slices.Clone(s.cfg.Auth.Users)
	return &s.cfg.Auth.Users[0]
}

func (c client) expectDisconnect(code byte) {
	c.t.Helper()
	if end := c.WaitClosed(); !end.Disconnect || end.Code != code {
		c.t.Errorf("the connection ended with %+v, want DISCONNECT %#02x", end, code)
	}
}

func TestReloadPasswords(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	o := resuming(as("hub-1"))
	o.Will = &mqtttest.Will{Topic: "devices/hub-1/gone", QoS: 1}
	removed, changed, kept, viewer := s.connectWith(o), s.logIn("pump-1"), s.logIn("pump-2"), s.logIn("viewer")
	removed.bind("valve-1", "")
	viewer.subscribeTo("devices/+/gone")
	s.leaveSession(as("auditor"), "alarms")
	for _, id := range []string{"hub-1", "pump-1", "pump-2"} {
		s.expect(id, online(""))
	}
	s.expect("valve-1", online("hub-1"))

	putFile(t, s.cfg.Auth.PasswordFile, passwordLines("pump-2", "pump-3", "viewer")+passwordLine("pump-1", "new"))
	s.reload()
	removed.expectDisconnect(codeNotAuthorized)
	changed.expectDisconnect(codeNotAuthorized)
	s.expect("hub-1", offline(wire.Kicked, ""))
	s.expect("valve-1", offline(wire.HubLost, "hub-1"))
	s.expect("pump-1", offline(wire.Kicked, ""))
	s.expectNothing("pump-2")
	s.expectRefusals("bad_login", 2)
	kept.say("devices/pump-2/gone")
	viewer.expectTopics("devices/pump-2/gone") // and no will

	s.expectRefused(as("hub-1"), codeBadLogin)
	s.expectRefused(as("pump-1"), codeBadLogin)
	s.connectWith(mqtttest.Options{ID: "pump-1", User: "pump-1", Password: []byte("new")})
	s.logIn("pump-3")

	putFile(t, s.cfg.Auth.PasswordFile, passwordLines(staff...))
	s.reload()
	for _, user := range []string{"hub-1", "auditor"} {
		equal(t, user+" has its session still", s.connectWith(resuming(as(user))).Connack.SessionPresent, false)
	}
}

func TestReloadACL(t *testing.T) {
	t.Parallel()
	s := guarded(t, withACL(t, "user pump-1\ntopic plant/old\nuser pump-2\ntopic plant/old\n"))
	o := as("pump-1")
	o.Will = &mqtttest.Will{Topic: "plant/old", QoS: 1}
	s.leaveSession(as("pump-2"), "plant/old")
	c, root := s.connectWith(o), s.logIn("root")
	c.subscribeTo("plant/#")

	putFile(t, s.cfg.Auth.ACLFile, ownACL+"pattern plant/new\n")
	s.reload()
	c.expectMayNotPublish("plant/old")
	root.say("plant/old")
	c.say("plant/new")
	c.expectTopics("plant/new")

	// Nor is what was queued before delivered, or the will published.
	resumed := s.connectWith(resuming(as("pump-2")))
	equal(t, "Session Present", resumed.Connack.SessionPresent, true)
	resumed.subscribeTo("plant/new")
	root.subscribeTo("plant/#")
	s.connectWith(as("pump-1")).say("plant/new") // a takeover, so the will is due by now
	resumed.expectTopics("plant/new")
	root.expectTopics("plant/new")
}

func TestReloadRoles(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	hub, spare := s.logIn("hub-1"), s.connectWith(asClient("hub-2", "hub-spare"))
	for _, id := range []string{"valve-1", "valve-2"} {
		hub.bind(id, "")
		s.expect(id, online("hub-1"))
	}
	hubs := s.editHubs()
	hubs.Devices, hubs.Clients = []string{"valve-1", "fan-*"}, nil
	s.reload()

	spare.expectDisconnect(codeNotAuthorized)
	s.expectRefusals("not_authorized", 1)
	s.expect("valve-2", offline(wire.HubLost, "hub-1"))
	s.expectNothing("valve-1")
	hub.expectMayNotPublish("devices/valve-2/bind")
	hub.bind("fan-1", "")
	s.expect("fan-1", online("hub-1"))
}

func TestReloadAllowAnonymousAndOrigins(t *testing.T) {
	t.Parallel()
	s := guarded(t, withListener(gateway.Listener{Type: "ws", AllowAnonymous: new(true)}, nil))
	const page = "https://hmi.plant.example"
	guest, user := s.door(2).connectWith(over(mqtttest.Options{}, "ws", nil, "")), s.door(2).connectWith(over(as("pump-1"), "ws", nil, ""))
	s.door(2).expectShutOut(over(as("viewer"), "ws", nil, page))

	l := s.editListener(2)
	l.AllowAnonymous, l.Origins = nil, []string{page}
	s.reload()
	guest.expectDisconnect(codeNotAuthorized)
	user.expectAlive()
	s.door(2).connectWith(over(as("viewer"), "ws", nil, page))
}

func TestReloadCertificates(t *testing.T) {
	t.Parallel()
	old, renewed, kept, dropped := testcert.NewCA(t), testcert.NewCA(t), testcert.NewCA(t), testcert.NewCA(t)
	both := putFile(t, t.TempDir()+"/ca.pem", fileText(t, kept.File)+fileText(t, dropped.File))
	s := start(t, withListener(gateway.Listener{Type: "tls", ClientCAFile: both}, old))
	device := func(id string, trusting, issuer *testcert.CA) mqtttest.Options {
		return over(mqtttest.Options{ID: id}, "tls", trusting.ClientConfig(issuer.Client(id)), "")
	}
	stays, goes := s.door(1).connectWith(device("stays", old, kept)), s.door(1).connectWith(device("goes", old, dropped))
	s.expect("goes", online(""))

	pair, l := renewed.Server(), s.cfg.Listeners[1]
	putFile(t, l.CertFile, fileText(t, pair.CertFile))
	putFile(t, l.KeyFile, fileText(t, pair.KeyFile))
	putFile(t, both, fileText(t, kept.File))
	s.reload()
	goes.expectDisconnect(codeNotAuthorized)
	s.expect("goes", offline(wire.Kicked, ""))
	stays.expectAlive()
	s.door(1).expectShutOut(device("goes", renewed, dropped))
	s.door(1).expectShutOut(device("late", old, kept))
	s.door(1).connectWith(device("late", renewed, kept))
}

func TestReloadDeviceRules(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.connect(pump)
	s.expect(pump, online(""))
	s.cfg.Devices = []gateway.Rule{{Match: pump, Strategy: gateway.Heartbeat, Timeout: 50 * time.Millisecond}}
	s.reload()
	s.expect(pump, mqtttest.State{Bound: true, Reason: wire.Silent})
	s.cfg.Devices = nil
	s.reload()
	s.expect(pump, online(""))
	c.expectAlive()
}

func TestReloadPoolAndLogLevel(t *testing.T) {
	t.Parallel()
	s := guarded(t, func(cfg *gateway.Config) { cfg.Log.Level = "error" })
	s.expectRefused(as("unlogged"), codeBadLogin)
	s.cfg.Log.Level, s.cfg.Pool.MinWorkers = "warn", 9
	s.reload()
	s.expectRefused(as("logged"), codeBadLogin)
	s.log.expectText(t, "client=logged")
	equal(t, "logged under the old level", strings.Contains(s.log.String(), "client=unlogged"), false)
	mqtttest.Eventually(t, "9 workers", func() bool { return s.gw.Stats().Pool.Workers == 9 })

	s.cfg.Pool.MinWorkers, s.cfg.Pool.MaxWorkers = 1, 1
	s.reload()
	mqtttest.Eventually(t, "1 worker", func() bool { return s.gw.Stats().Pool.Workers == 1 })
	s.settle()
}

func TestReloadNamesWhatTakesARestart(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.cfg.Limits.MaxConnections = 1
	s.reload()
	s.log.expectText(t, `msg="some changes take a restart" in=[limits]`)
	s.connect(pump)
}

func TestBadFileKeepsTheOldSettings(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	s := guarded(t, withACL(t, ""), withListener(gateway.Listener{Type: "tls"}, ca))
	c := s.logIn("pump-1")
	// What is right in a failed reload does not apply either.
	putFile(t, s.cfg.Auth.PasswordFile, passwordLines("pump-3"))
	for _, path := range []string{s.cfg.Auth.PasswordFile, s.cfg.Auth.ACLFile, s.cfg.Listeners[2].KeyFile} {
		good := fileText(t, path)
		for _, spoil := range []func() error{
			func() error { return os.WriteFile(path, []byte("pump-4:"+passwordOf("pump-4")), 0o600) },
			func() error { return os.Remove(path) },
		} {
			if err := spoil(); err != nil {
				t.Fatal(err)
			}
			err := s.gw.Reload(s.cfg)
			if err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), passwordOf("")) {
				t.Errorf("got %v, want an error that names %s and quotes none of it", err, path)
			}
			c.expectAlive()
			s.expectRefused(as("pump-3"), codeBadLogin)
			s.door(2).connectWith(over(as("pump-2"), "tls", ca.ClientConfig(), ""))
		}
		putFile(t, path, good)
	}
}

func TestReloadBringsTheRecordsThatMayNowBeRead(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	s.logIn("pump-1")
	s.expect("pump-1", online(""))
	w := mqtttest.Watch(t, s.addr, as("hub-1"))
	w.Expect("hub-1", online(""))
	s.editHubs().Devices = []string{"pump-*", marker}
	s.reload()
	s.settle(w)
	equal(t, "records of pump-1", len(w.History("pump-1")), 1)
}

func TestReloadClosesAToolThatBecomesADevice(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	c := s.logIn("viewer")
	s.cfg.Auth.Users = nil
	s.reload()
	equal(t, "reason code", c.WaitClosed().Code, codeNotAuthorized)
}
