package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
	"example.com/rollcall/internal/wire"
)

func TestReloadReachesEveryPart(t *testing.T) {
	t.Parallel()
	s := startWithLogins(t, func(cfg *gateway.Config) { cfg.Log.Level = "error" })
	kept, removed := s.logIn("pump-1"), s.logIn("pump-2")
	s.expect("pump-1", online(""))
	s.ExpectRefused(mqtttest.As("unlogged"), mqtttest.CodeBadLogin)

	mqtttest.WriteFile(t, s.cfg.Auth.PasswordFile, mqtttest.PasswordLines("pump-1", "pump-3"))
	s.cfg.Devices = []gateway.Rule{{Match: "pump-1", Strategy: gateway.Heartbeat, Timeout: time.Millisecond}}
	s.cfg.Log.Level, s.cfg.Pool.MinWorkers = "warn", 9
	s.reload()
	removed.ExpectDisconnect(mqtttest.CodeNotAuthorized)
	s.logIn("pump-3")
	s.expect("pump-1", mqtttest.State{Bound: true, Reason: wire.Silent})
	kept.ExpectAlive()
	mqtttest.Eventually(t, "9 workers", func() bool { return s.gw.Stats().Pool.Workers == 9 })
	s.ExpectRefused(mqtttest.As("logged"), mqtttest.CodeBadLogin)
	s.log.ExpectText(t, "client=logged")
	mqtttest.Equal(t, "logged under the old level", strings.Contains(s.log.String(), "client=unlogged"), false)

	// The pool also shrinks. A new limit is named in the log, and does not apply.
	s.cfg.Pool.MinWorkers, s.cfg.Pool.MaxWorkers, s.cfg.Limits.MaxConnections = 1, 1, 1
	s.reload()
	mqtttest.Eventually(t, "1 worker", func() bool { return s.gw.Stats().Pool.Workers == 1 })
	s.log.ExpectText(t, `msg="some changes take a restart" in=[limits]`)
	s.Connect("guest")
	s.expect("guest", online(""))
}

func TestReloadAllowAnonymousAndOrigins(t *testing.T) {
	t.Parallel()
	s := startWithLogins(t, withListener(gateway.Listener{Type: "ws", AllowAnonymous: new(true)}, nil))
	const page = "https://hmi.plant.example"
	guest, user := s.listener(2).ConnectWith(over(mqtttest.Options{}, "ws", nil, "")), s.listener(2).ConnectWith(over(mqtttest.As("pump-1"), "ws", nil, ""))
	s.listener(2).expectShutOut(over(mqtttest.As("viewer"), "ws", nil, page))

	l := &s.cfg.Listeners[2]
	l.AllowAnonymous, l.Origins = nil, []string{page}
	s.reload()
	guest.ExpectDisconnect(mqtttest.CodeNotAuthorized)
	user.ExpectAlive()
	s.listener(2).ConnectWith(over(mqtttest.As("viewer"), "ws", nil, page))
}

func TestReloadCertificates(t *testing.T) {
	t.Parallel()
	old, renewed, kept, dropped := testcert.NewCA(t), testcert.NewCA(t), testcert.NewCA(t), testcert.NewCA(t)
	both := mqtttest.WriteFile(t, t.TempDir()+"/ca.pem", fileText(t, kept.File)+fileText(t, dropped.File))
	s := start(t, withListener(gateway.Listener{Type: "tls", ClientCAFile: both}, old))
	device := func(id string, trusting, issuer *testcert.CA) mqtttest.Options {
		return over(mqtttest.Options{ID: id}, "tls", trusting.ClientConfig(issuer.Client(id)), "")
	}
	stays, goes := s.listener(1).ConnectWith(device("stays", old, kept)), s.listener(1).ConnectWith(device("goes", old, dropped))
	s.expect("goes", online(""))

	pair, l := renewed.Server(), s.cfg.Listeners[1]
	mqtttest.WriteFile(t, l.CertFile, fileText(t, pair.CertFile))
	mqtttest.WriteFile(t, l.KeyFile, fileText(t, pair.KeyFile))
	mqtttest.WriteFile(t, both, fileText(t, kept.File))
	s.reload()
	goes.ExpectDisconnect(mqtttest.CodeNotAuthorized)
	s.expect("goes", offline(wire.Kicked, ""))
	stays.ExpectAlive()
	s.listener(1).expectShutOut(device("goes", renewed, dropped))
	s.listener(1).expectShutOut(device("late", old, kept))
	s.listener(1).ConnectWith(device("late", renewed, kept))
}

func TestBadFileKeepsTheOldSettings(t *testing.T) {
	t.Parallel()
	ca := testcert.NewCA(t)
	s := startWithLogins(t, withACL(t, ""), withListener(gateway.Listener{Type: "tls"}, ca))
	c := s.logIn("pump-1")
	// This change is valid, but a reload that fails applies none.
	mqtttest.WriteFile(t, s.cfg.Auth.PasswordFile, mqtttest.PasswordLines("pump-3"))
	for _, path := range []string{s.cfg.Auth.PasswordFile, s.cfg.Auth.ACLFile, s.cfg.Listeners[2].KeyFile} {
		good := fileText(t, path)
		for _, spoil := range []func() error{
			func() error { return os.WriteFile(path, []byte("pump-4:"+mqtttest.PasswordOf("pump-4")), 0o600) },
			func() error { return os.Remove(path) },
		} {
			if err := spoil(); err != nil {
				t.Fatal(err)
			}
			err := s.gw.Reload(s.cfg)
			if err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), mqtttest.PasswordOf("")) {
				t.Errorf("got %v, want an error that names %s and quotes none of it", err, path)
			}
			c.ExpectAlive()
			s.ExpectRefused(mqtttest.As("pump-3"), mqtttest.CodeBadLogin)
			s.listener(2).ConnectWith(over(mqtttest.As("pump-2"), "tls", ca.ClientConfig(), ""))
		}
		mqtttest.WriteFile(t, path, good)
	}
}
