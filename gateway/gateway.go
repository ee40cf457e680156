package gateway

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/quietlog"
	"example.com/rollcall/gateway/internal/uplink"
	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/ordering"
	"example.com/rollcall/storage"
)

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
	Devices      int    // known, whether bound or not
	StaleUnbinds uint64 // ignored, since their sender did not hold the device
	Pool         ordering.Stats
	Broker       broker.Stats // its Refusals include refused binds
	Storage      storage.Stats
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
	stats.Devices, stats.StaleUnbinds = len(g.fleet.devices), g.fleet.staleUnbinds
	return stats
}
