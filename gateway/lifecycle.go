package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/quietlog"
	"example.com/rollcall/gateway/internal/web/dashboard"
	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/gateway/internal/web/metrics"
	"example.com/rollcall/storage"
)

// Start opens the database, corrects what the last run left behind, and returns
// once clients are being served. What it logs is filtered by cfg.Log, and
// limited in rate. The logger must not be nil.
func Start(cfg Config, log *slog.Logger) (*Gateway, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	g := &Gateway{initial: cfg, cfg: cfg, started: time.Now()}
	g.setLevel(cfg.Log)
	g.quiet = quietlog.New(log.Handler(), &g.level)
	g.log = slog.New(g.quiet)
	g.close = sync.OnceValue(g.stop)
	m := metrics.New()
	if err := g.open(cfg, m); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	g.serve(cfg, m)
	return g, nil
}

// open does all of a start that can fail. No client is served yet.
func (g *Gateway) open(cfg Config, m *metrics.Metrics) (err error) {
	// The ports first: that fails quickly, and leaves the database alone.
	if g.gate, err = openGate(cfg); err != nil {
		return err
	}
	store := cfg.store(g.log)
	store.OnCommit = m.ObserveCommit
	if g.store, err = storage.Open(store); err != nil {
		return err
	}
	if g.uplink, err = openUplink(cfg, g.store, g.log); err != nil {
		return err
	}
	if g.fleet, err = openFleet(cfg, g.store, m, g.log); err != nil {
		return err
	}
	g.gate.fleet = g.fleet
	g.mirror = newMirror(g.fleet, cfg.HomeAssistant, g.log)
	g.broker, err = broker.New(broker.Config{
		Handler:  g.gate,
		Feed:     presenceFeed{source{g.store.Table(recordsTable)}},
		Retained: source{g.store.Table(retainedTable)},
		Sessions: syncedSource{source{g.store.Table(sessionsTable)}, g.store},
		Observe:  g.observe,
		Limits:   broker.Limits(cfg.Limits),
		Log:      g.log,
	})
	return err
}

// serve corrects the retained messages, and only then lets clients in.
func (g *Gateway) serve(cfg Config, m *metrics.Metrics) {
	g.mirror.start(g.broker, len(cfg.Presence.Sources)+len(cfg.Sources) > 0)
	g.ledger = newLedger(g.fleet, cfg, g.log)
	g.chores = startChores(g.fleet, g.ledger)
	g.log.Info("storing", "path", cfg.Storage.Path, "devices", g.Stats().Devices)
	for i, l := range g.gate.listeners {
		g.broker.Serve(l)
		g.log.Info("listening", "type", cfg.Listeners[i].kind(), "address", l.Addr().String())
	}
	if g.uplink != nil {
		g.uplink.Start(g.deliver)
	}
	if g.gate.http != nil {
		g.serveHTTP(m)
	}
}

func (g *Gateway) serveHTTP(m *metrics.Metrics) {
	g.http = httpapi.Serve(g.gate.http, httpapi.Config{
		Backend: api{g}, Metrics: m.Handler(api{g}.Status), Dashboard: dashboard.Handler(), Log: g.log,
		Hosts: func() []string { return g.gate.policy.Load().httpHosts },
	})
	u := url.URL{Scheme: "http", Host: g.HTTPAddr().String()}
	if g.initial.HTTP.CertFile != "" {
		u.Scheme = "https"
	}
	g.log.Info("serving the dashboard and the API", "url", u.String())
}

// drainTime is how long subscribers get, at a stop, to read their last records.
const drainTime = 5 * time.Second

// Close stops in order: it refuses new events, cancels evaluations, commits
// "shutdown" for the devices that depend on a connection, gives subscribers up
// to 5 s to read that and the uplink as long again, and closes. Later calls
// return the same result.
func (g *Gateway) Close() error { return g.close() }

// stop also undoes a start that got only part of the way.
func (g *Gateway) stop() error {
	defer g.quiet.Close()
	if g.http != nil {
		g.http.Close()
	}
	if g.gate != nil {
		g.gate.close()
	}
	if g.chores != nil {
		g.chores.close()
	}
	if g.fleet != nil {
		g.fleet.stop()
		_ = g.store.Sync() // if it fails, so does Close below
		g.mirror.close()
	}
	if g.broker != nil {
		ctx, cancel := context.WithTimeout(context.Background(), drainTime)
		defer cancel()
		g.broker.Close(ctx)
	}
	if g.uplink != nil {
		g.uplink.Close()
	}
	if g.store == nil {
		return nil
	}
	return g.store.Close()
}

// observe sees each message that the site's clients publish.
func (g *Gateway) observe(m *broker.Message) {
	if g.mirror.observe(m); g.uplink != nil {
		g.uplink.Observe(m.Topic, m.Payload, m.Retain)
	}
}
