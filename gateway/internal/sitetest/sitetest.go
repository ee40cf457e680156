// Package sitetest joins the gateway's real parts inside a testing/synctest bubble,
// so that a test of one part can use MQTT clients, files and restarts, and yet
// control time. There is no HTTP, uplink, uptime or retention, and no socket.
//
// Commits have no interval, so after [synctest.Wait] every event so far has been
// evaluated, stored and delivered. The checks of a [Site] wait so themselves.
//
// The parts' own tests use this package from external test packages, since it imports them.
package sitetest

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/embedded"
	"example.com/rollcall/gateway/internal/hass"
	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/roster"
	"example.com/rollcall/gateway/internal/statustopics"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/storage"
)

// A Site is a gateway's parts, joined as package gateway joins them.
type Site struct {
	// Endpoint is the first listener.
	mqtttest.Endpoint

	// Config may be changed for the next Start or Reload.
	Config config.Config
	// Service is asked about the devices whose strategy is external, from the next Start on.
	Service presence.Service
	Log     *mqtttest.Log

	// BeforeEngine, if set, is called at each start before any record changes. What it returns
	// is called at a stop, once the last records are committed.
	BeforeEngine func(records.Records) (stop func())

	// Live has watched presence/# since the last start. It is the site's only connection of its own.
	Live *mqtttest.Watcher

	// Each start makes these parts anew.
	Store   *storage.Store
	Records records.Records
	Engine  *presence.Engine
	Roster  *roster.Roster
	Ingest  *ingest.Ingest
	Guard   *access.Guard
	Server  *embedded.Server

	Corrector *statustopics.Corrector

	listeners []*mqtttest.Listener
	// stopFollowers holds a function for each follower of the records.
	stopFollowers []func()
	running       bool
}

// An Option changes a site before its first start.
type Option func(*Site)

// Start starts a site, which is stopped when the test ends. Call it inside a bubble.
func Start(t *testing.T, options ...Option) *Site {
	t.Helper()
	s := &Site{Endpoint: mqtttest.Endpoint{T: t}, Config: config.Default(), Log: mqtttest.NewLog(t)}
	s.Config.Listeners = []config.Listener{{Address: "127.0.0.1:0", Type: "tcp"}}
	s.Config.HTTP.Address = ""
	s.Config.Storage = config.StorageConfig{Path: filepath.Join(t.TempDir(), "presence.db")}
	s.Config.Presence.FlapCount = 0 // Most tests change a device faster than any real one changes.
	for _, option := range options {
		option(s)
	}
	t.Cleanup(s.Stop)
	s.Start()
	return s
}

// Run runs a subtest in a bubble of its own.
func Run(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// EachVersion calls [Run] for each version of MQTT.
func EachVersion(t *testing.T, test func(*testing.T, mqtttest.Version)) {
	t.Helper()
	for _, v := range []mqtttest.Version{mqtttest.V31, mqtttest.V311, mqtttest.V5} {
		Run(t, v.String(), func(t *testing.T) { test(t, v) })
	}
}

func (s *Site) must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Start starts the site again after Stop.
func (s *Site) Start() {
	s.T.Helper()
	s.must(s.Config.Validate())
	cfg := config.Clone(s.Config)
	log := slog.New(slog.NewTextHandler(s.Log, &slog.HandlerOptions{Level: config.ForLog(cfg)}))
	s.openEngine(cfg, log)
	s.openServer(cfg, log)
	s.startAnnouncer(config.ForHomeAssistant(cfg), log)
	s.running = true

	s.Records.Clock.Start()
	s.Server.Serve()
	s.Endpoint = s.Listener(0)
	s.Live = s.Watch()
}

func (s *Site) openEngine(cfg config.Config, log *slog.Logger) {
	s.T.Helper()
	store, err := storage.Open(storage.Config{
		Path: cfg.Storage.Path, CommitInterval: cfg.Storage.CommitInterval,
		Tables: slices.Concat(records.Tables(), roster.Tables(), embedded.Tables()), Log: log,
	})
	s.must(err)
	opened, last, err := records.Open(store)
	s.must(err)
	s.stopFollowers = nil
	if s.BeforeEngine != nil {
		s.stopFollowers = append(s.stopFollowers, s.BeforeEngine(opened))
	}
	engine, err := presence.New(config.ForEngine(cfg), presence.Dependencies{
		Store: opened.Writer, Clock: opened.Clock, Service: s.Service, Log: log,
	}, last)
	s.must(err)
	s.Roster, err = roster.Open(roster.Config{Store: store, Records: opened.Table, Engine: engine, Log: log})
	s.must(err)
	opened.Table.CommitOrWithhold()
	s.Store, s.Records, s.Engine = store, opened, engine
}

func (s *Site) openServer(cfg config.Config, log *slog.Logger) {
	s.T.Helper()
	policy, err := access.Load(config.ForAccess(cfg))
	s.must(err)
	set, err := config.ForSources(cfg)
	s.must(err)
	s.Guard, s.Ingest, s.listeners = access.NewGuard(policy), ingest.New(s.Engine, set, log), nil
	var listeners []net.Listener
	for range cfg.Listeners {
		l := mqtttest.NewListener()
		s.listeners, listeners = append(s.listeners, l), append(listeners, l)
	}

	s.Corrector = statustopics.New(statustopics.Config{Records: s.Records.Table, Sources: set, Statuses: s.Ingest.Statuses(), Log: log})
	s.Server, err = embedded.New(embedded.Config{
		Engine: s.Engine, Ingest: s.Ingest, Guard: s.Guard, Listeners: listeners,
		Store: s.Store, Records: s.Records.Table, QueueDir: config.ForQueues(cfg),
		Limits: config.ForBroker(cfg), TakeoverWindow: cfg.Presence.FlapWindow,
		Observe: s.Corrector.Observe, Log: log,
	})
	s.must(err)
	s.Corrector.Start(s.Server.Broker())
	s.stopFollowers = append(s.stopFollowers, s.Corrector.Close)
}

func (s *Site) startAnnouncer(discovery hass.Discovery, log *slog.Logger) {
	announcer := hass.Announcer{Discovery: discovery, Records: s.Records.Table, Broker: s.Server.Broker(), Log: log}
	if discovery.On {
		s.stopFollowers = append(s.stopFollowers, s.Records.Table.Subscribe(announcer).Close)
	} else {
		announcer.Reconcile()
	}
}

// Listener returns a listener by its place in the config. Whatever its type, it
// carries plain MQTT.
func (s *Site) Listener(i int) mqtttest.Endpoint {
	return mqtttest.Endpoint{T: s.T, Dial: s.listeners[i].Dial}
}

// Stop stops the site in order, if it is running.
func (s *Site) Stop() {
	s.T.Helper()
	if !s.running {
		return
	}
	s.running = false
	for _, l := range s.listeners {
		_ = l.Close()
	}
	s.Engine.Close()
	_ = s.Store.Sync() // If this fails, so does closing the store.
	for _, stop := range s.stopFollowers {
		stop()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s.Server.Close(ctx)
	s.must(s.Store.Close())
}

// Restart stops the site in order, and starts it after it has been down for a while.
func (s *Site) Restart(down time.Duration) {
	s.T.Helper()
	s.Stop()
	time.Sleep(down)
	s.Start()
}

// Crash starts the site an hour later on a copy of its files as they are now, so
// the new run finds nothing of what a stop writes.
func (s *Site) Crash() {
	s.T.Helper()
	synctest.Wait()
	dir, name := filepath.Split(s.Config.Storage.Path)
	copied := s.T.TempDir()
	s.must(os.CopyFS(copied, os.DirFS(dir)))
	s.Config.Storage.Path = filepath.Join(copied, name)
	s.Restart(time.Hour)
}

// Reload gives the parts their settings from s.Config, and reads the files that it
// names afresh. The listeners must be those of the last start.
func (s *Site) Reload() {
	s.T.Helper()
	s.must(s.Config.Validate())
	cfg := config.Clone(s.Config)
	policy, err := access.Load(config.ForAccess(cfg))
	s.must(err)
	s.must(s.Engine.ApplyConfig(config.ForEngine(cfg)))
	s.Guard.Apply(policy)
	s.Server.ApplyConfig(cfg.Presence.FlapWindow)
}
