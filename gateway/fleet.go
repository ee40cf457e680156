package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/gateway/internal/web/metrics"
	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/ordering"
	"example.com/rollcall/storage"
)

// The limits that the gateway adds to the broker's.
const (
	maxDevices        broker.Refusal = "max_devices"
	maxAttributeBytes broker.Refusal = "max_attribute_bytes"
)

var errStopping = fmt.Errorf("%w: the gateway is stopping", broker.ErrUnavailable)

// A fleet is the devices and their bindings. Its mutex is what puts events in
// order: under it an event changes the bindings, gets its number and enters the
// pool, and under it a result is handed to the store. Neither of those waits.
type fleet struct {
	log     *slog.Logger
	records *storage.Table
	holds   *storage.Table
	state   *storage.Table
	days    *storage.Table
	pool    *ordering.Pool[string, event] // keyed by presence topic
	asker   *asker
	sources *sources.Set
	metrics *metrics.Metrics
	cancel  context.CancelFunc // ends the asker's requests

	mu            sync.Mutex
	cfg           Config
	stopped       bool
	devices       map[string]*device      // by id
	peers         map[string]*peer        // by client id: the connection that owns it
	contested     map[string]*peer        // those of peers whose client id is, or was, a duplicate
	statusTopics  map[string]*statusTopic // by id
	lastPeer      uint64
	backlog       []*device // owed an evaluation, or were; each at most once
	rejecting     bool      // the pool has rejected, and has not had room since
	attributes    int       // bytes, over all devices
	queued        int       // bytes of attributes that events in the pool have brought
	timers        *timers.Queue[*device]
	clock         runClock
	staleUnbinds  uint64
	duplicateIDs  uint64
	rejectedBytes uint64 // events rejected for their attributes
	period        uptime.Period
	census        census
	tools         []visit // newest first
}

// openFleet loads the devices. It returns once no record that can be read
// claims a connection of an earlier run.
func openFleet(cfg Config, store *storage.Store, m *metrics.Metrics, log *slog.Logger) (*fleet, error) {
	set, err := sources.New(cfg.Presence.Sources, cfg.customSources())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	f := &fleet{
		cfg: cfg, log: log, cancel: cancel, asker: newAsker(ctx, cfg.Pool.MaxWorkers, log),
		records: store.Table(recordsTable), holds: store.Table(holdsTable), state: store.Table(stateTable), days: store.Table(daysTable),
		metrics: m, census: census{outages: map[string]outage{}},
		sources: set, peers: map[string]*peer{}, contested: map[string]*peer{}, statusTopics: map[string]*statusTopic{},
	}
	waiting, err := f.restore()
	if err == nil && store.Sync() != nil {
		// Ordinary traffic need not wait for the disk, but these records are wrong.
		f.records.Withhold()
	}
	if err == nil {
		f.pool, err = ordering.New(f.poolConfig(cfg.Pool), f.evaluate)
	}
	if err != nil {
		return nil, fmt.Errorf("restore devices from %s: %w", cfg.Storage.Path, err)
	}
	f.resume(waiting)
	return f, nil
}

func (f *fleet) poolConfig(p PoolConfig) ordering.Config {
	return ordering.Config{
		MinWorkers: p.MinWorkers, MaxWorkers: p.MaxWorkers,
		MaxQueued: p.MaxQueued, MaxBlocked: p.MaxBlocked, MaxBlockedPerKey: p.MaxBlockedPerDevice,
		GrowAfter: p.GrowAfter, IdleTimeout: p.IdleTimeout,
		OnPanic: func(value any, stack []byte) {
			f.log.Error("an evaluation panicked", "panic", value, "stack", string(stack))
		},
	}
}

// defaultRule applies where no rule of the config does.
var defaultRule = Rule{Match: "*", Strategy: AlwaysOn}

func (f *fleet) ruleFor(id string) *Rule {
	for i := range f.cfg.Devices {
		if rule := &f.cfg.Devices[i]; glob.Match(rule.Match, id) {
			return rule
		}
	}
	return &defaultRule
}

func (f *fleet) addLocked(topic string) *device {
	d := &device{topic: topic, loss: wire.Unbound}
	id := d.id() // shares the topic's memory
	d.rule, f.devices[id] = f.ruleFor(id), d
	return d
}

// deviceForLocked returns the device that b is about to bind, if there is room
// for it and for its attributes.
func (f *fleet) deviceForLocked(id string, b wire.Bind) (*device, error) {
	d, growth := f.devices[id], len(b.Attributes)
	if d != nil {
		growth -= len(d.attributes)
	}
	switch limits := &f.cfg.Presence; {
	case d == nil && len(f.devices) >= limits.MaxDevices:
		return nil, &broker.LimitError{Setting: maxDevices, Limit: limits.MaxDevices}
	case growth > 0 && f.attributes+growth > limits.MaxAttributeBytes:
		return nil, &broker.LimitError{Setting: maxAttributeBytes, Limit: limits.MaxAttributeBytes}
	case d == nil:
		d = f.addLocked(wire.PresenceTopic(id))
	}
	return d, nil
}

func (f *fleet) setAttributesLocked(d *device, attributes wire.Attributes) {
	if attributes != d.attributes {
		f.attributes += len(attributes) - len(d.attributes)
		d.attributes, d.changed = attributes, true
	}
}

func (f *fleet) knows(id string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.devices[id] != nil
}

func (f *fleet) forget(id string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.forgetLocked(id)
}

func (f *fleet) forgetLocked(id string) error {
	switch d := f.devices[id]; {
	case f.stopped:
		return errStopping
	case d == nil:
		return fmt.Errorf("forget %q: %w", id, ErrUnknownDevice)
	case d.status().bound:
		return fmt.Errorf("forget %q: %w", id, ErrBound)
	default:
		d.applied = d.number() // so that no evaluation under way brings it back
		f.setAttributesLocked(d, "")
		if d.deadlines != nil {
			f.timers.Stop(&d.deadlines.timer)
		}
		if d.stored != "" {
			f.census.add(d.record(), -1)
		}
		delete(f.devices, id)
		delete(f.statusTopics, id)
		f.records.Delete(d.topic)
		return nil
	}
}

// putLocked stores s as d's record, unless that is what it says already.
func (f *fleet) putLocked(d *device, s status) {
	old := d.record()
	if d.stored != "" && s == old.status {
		return
	}
	r := record{status: s, loss: d.loss, since: old.since, time: time.Now().UnixMilli()}
	if d.stored == "" || s.reporting != old.reporting {
		r.since = r.time
	}
	if now := f.nowLocked().Truncate(time.Millisecond); d.stored == "" {
		r.tally = tally{at: max(now, f.period.Start), firstSeen: r.time / 1000}
	} else {
		r.tally = old.tallyAt(now, f.period.Start)
		f.census.add(old, -1)
	}
	f.census.add(r, +1)
	d.stored = r.encode()
	if s.attributes != "" && s.attributes == d.attributes {
		d.attributes = d.record().attributes // one copy in memory, not two
	}
	f.records.Put(d.topic, d.stored)
}
