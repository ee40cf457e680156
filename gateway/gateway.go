// Package gateway is an MQTT broker that knows which devices are there. It turns
// connects, disconnects, binds and unbinds into a stored record per device, and
// publishes it as a retained message on presence/<id>.
//
// # Guarantees
//
//   - Ordered: one device's events are evaluated one at a time, in arrival order.
//   - Fenced: the end of an older connection never undoes a newer bind.
//   - Durable first: a record is on disk before any subscriber sees it, and seq
//     never goes back.
//   - Complete: a subscriber that goes on reading ends with the current record
//     of every device that it asked for.
//   - Bounded: under overload, rejected devices read as not reporting, and heal.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"sync"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/dashboard"
	"example.com/rollcall/internal/httpapi"
	"example.com/rollcall/internal/metrics"
	"example.com/rollcall/internal/quietlog"
	"example.com/rollcall/internal/uplink"
	"example.com/rollcall/ordering"
	"example.com/rollcall/storage"
)

// drainTime is how long subscribers get, at a stop, to read their last records.
const drainTime = 5 * time.Second

// A Gateway is a running gateway. Its methods are safe for concurrent use.
type Gateway struct {
	initial Config // for what no reload changes
	started time.Time
	log     *slog.Logger
	level   slog.LevelVar
	quiet   *quietlog.Handler
	gate    *gate
	store   *storage.Store
	fleet   *fleet
	mirror  *mirror
	broker  *broker.Broker
	ledger  *ledger
	chores  *chores
	http    *httpapi.Server // nil if it is off
	uplink  *uplink.Uplink  // likewise
	close   func() error

	reloading sync.Mutex
	cfg       Config // in force; guarded by reloading
}

// Stats is a gateway's state at one moment. Its counters begin at [Start].
type Stats struct {
	Devices      int
	StaleUnbinds uint64 // ignored, since their sender did not hold the device
	RefusedBinds uint64
	Pool         ordering.Stats
	Broker       broker.Stats
	Storage      storage.Stats
}

// Start opens the database, corrects what the last run left behind, and returns
// once clients are being served. What it logs is filtered by cfg.Log, and
// limited in rate.
func Start(cfg Config, log *slog.Logger) (*Gateway, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	g := &Gateway{initial: cfg, cfg: cfg, started: time.Now()}
	g.setLevel(cfg.Log)
	g.quiet = quietlog.New(log.Handler(), &g.level)
	g.log = slog.New(g.quiet)
	g.close = sync.OnceValue(g.stop)
	if err := g.start(cfg); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (g *Gateway) start(cfg Config) (err error) {
	// The ports first: that fails quickly, and leaves the database alone.
	if g.gate, err = openGate(cfg); err != nil {
		return err
	}
	m, store := metrics.New(), cfg.store(g.log)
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
	if err != nil {
		return err
	}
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
	return nil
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

// HTTPAddr returns the address of the dashboard and the API, or nil if they are off.
func (g *Gateway) HTTPAddr() net.Addr {
	if g.gate.http == nil {
		return nil
	}
	return g.gate.http.Addr()
}

// Addrs returns the listeners' addresses, in the order of the config.
func (g *Gateway) Addrs() []net.Addr {
	addrs := make([]net.Addr, len(g.gate.listeners))
	for i, l := range g.gate.listeners {
		addrs[i] = l.Addr()
	}
	return addrs
}

// The errors of [Gateway.Forget].
var (
	ErrUnknownDevice = errors.New("no such device")
	ErrBound         = errors.New("device is bound")
)

// Forget deletes the record of a device that is not bound. Subscribers get an
// empty payload.
func (g *Gateway) Forget(id string) error { return g.fleet.forget(id) }

// Stats returns the gateway's counters.
func (g *Gateway) Stats() Stats {
	stats := Stats{Pool: g.fleet.pool.Stats(), Broker: g.broker.Stats(), Storage: g.store.Stats()}
	g.fleet.mu.Lock()
	defer g.fleet.mu.Unlock()
	stats.Devices, stats.StaleUnbinds, stats.RefusedBinds = len(g.fleet.devices), g.fleet.staleUnbinds, g.fleet.refusedBinds.Load()
	return stats
}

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
