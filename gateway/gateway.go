package gateway

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/notify"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/quietlog"
	"example.com/rollcall/ordering"
	"example.com/rollcall/storage"
)

// A Gateway is a running gateway. Its methods are safe for concurrent use.
type Gateway struct {
	parts *parts
	log   *slog.Logger
	level slog.LevelVar
	close func() error

	// mu is held for a reload.
	mu sync.Mutex
	// cfg is the config in force. It shares no memory with a caller's.
	cfg Config
}

// Start opens the database, corrects what the last run left behind, and returns
// once clients are being served. What it logs is filtered by cfg.Log, and
// limited in rate. The logger must not be nil. The gateway keeps a copy of cfg.
func Start(cfg Config, log *slog.Logger) (*Gateway, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	g := &Gateway{cfg: config.Clone(cfg)}
	g.level.Set(config.ForLog(cfg))
	limited := quietlog.New(log.Handler(), &g.level)
	g.log = slog.New(limited)
	g.parts = newParts(g.cfg, g.log)
	g.close = sync.OnceValue(func() error {
		defer limited.Close()
		return g.parts.close()
	})
	if err := g.parts.open(); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	g.parts.serve()
	return g, nil
}

// Reload applies cfg and reads the files that it names afresh. It closes the
// connections that are no longer allowed, and no others. On an error nothing
// changes. The gateway keeps a copy of cfg.
//
// It applies Alerts, Auth, Deadman, Devices, Incidents, Log, Maintenance, Notify,
// Pool, Presence but for its Sources, and each
// listener's settings but for its address and type, and HTTP's certificate and
// hosts. Any other change takes a restart, and is logged as such.
func (g *Gateway) Reload(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	next := config.Reloadable(g.cfg, config.Clone(cfg))
	if err := next.Validate(); err != nil {
		return err
	}

	// The steps that can fail come first.
	policy, err := access.Load(config.ForAccess(next))
	if err != nil {
		return err
	}
	channels, err := notify.Load(config.ForNotify(next))
	if err != nil {
		return err
	}
	if err := g.parts.engine.ApplyConfig(config.ForEngine(next)); err != nil {
		return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	g.cfg = next
	g.parts.guard.Apply(policy)
	g.parts.ledger.Archive.SetZone(config.ForTimezone(next))
	g.parts.calendar.ApplyConfig(config.ForMaintenance(next))
	g.parts.notifier.ApplyConfig(channels)
	g.parts.incidents.ApplyConfig(config.ForIncidents(next))
	g.parts.server.ApplyConfig(next.Presence.FlapWindow)
	g.parts.sweeper.ApplyConfig(next.Presence.ForgetAfter)

	if sections := config.Differing(next, cfg); len(sections) > 0 {
		g.log.Warn("some changes take a restart", "in", sections)
	}
	g.log.Info("reloaded")
	g.level.Set(config.ForLog(next))
	return nil
}

// Close stops in order: it refuses new events, cancels evaluations, commits
// "shutdown" for the devices that depend on a connection, gives subscribers up
// to 5 s to read that and the uplink as long again, and closes. Later calls
// return the same result.
func (g *Gateway) Close() error { return g.close() }

// HTTPAddr returns the address of the dashboard and the API, or nil if they are off.
func (g *Gateway) HTTPAddr() net.Addr {
	if g.parts.ports.HTTP == nil {
		return nil
	}
	return g.parts.ports.HTTP.Addr()
}

// Addrs returns the listeners' addresses, in the order of the config.
func (g *Gateway) Addrs() []net.Addr {
	var addrs []net.Addr
	for _, l := range g.parts.ports.MQTT {
		addrs = append(addrs, l.Addr())
	}
	return addrs
}

// The errors of [Gateway.Forget].
var (
	ErrUnknownDevice = presence.ErrUnknownDevice
	ErrBound         = presence.ErrBound
	ErrListed        = presence.ErrListed
)

// Forget deletes the record of a device that is not bound, on the roster or blocked.
// Subscribers get an empty payload.
func (g *Gateway) Forget(id string) error {
	err := g.parts.engine.Forget(id)
	if errors.Is(err, presence.ErrStopped) {
		return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	return err
}

// Stats is a gateway's state at one moment. Its counters begin at [Start].
type Stats struct {
	Devices      int    // Devices counts all that are known, whether bound or not.
	StaleUnbinds uint64 // These were ignored, since their sender did not hold the device.
	Pool         ordering.Stats
	Broker       broker.Stats // The broker's Refusals include refused binds.
	Storage      storage.Stats
}

// Stats returns the gateway's counters.
func (g *Gateway) Stats() Stats {
	engine := g.parts.engine.Stats()
	return Stats{
		Devices: engine.Devices, StaleUnbinds: engine.StaleUnbinds, Pool: engine.Pool,
		Broker: g.parts.server.Broker().Stats(), Storage: g.parts.store.Stats(),
	}
}
