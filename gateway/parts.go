package gateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/embedded"
	"example.com/rollcall/gateway/internal/hass"
	"example.com/rollcall/gateway/internal/httpstrategy"
	"example.com/rollcall/gateway/internal/incidents"
	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/maintenance"
	"example.com/rollcall/gateway/internal/notify"
	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/remote"
	"example.com/rollcall/gateway/internal/retention"
	"example.com/rollcall/gateway/internal/roster"
	"example.com/rollcall/gateway/internal/statustopics"
	"example.com/rollcall/gateway/internal/uplink"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/gateway/internal/web"
	"example.com/rollcall/gateway/internal/web/metrics"
	"example.com/rollcall/storage"
)

// drainTime is how long subscribers get, at a stop, to read their last records.
const drainTime = 5 * time.Second

// parts builds the gateway's parts, joins them, and takes them apart again.
type parts struct {
	// cfg is the config at the start. Use it only for settings that no reload changes.
	cfg     Config
	log     *slog.Logger
	started time.Time
	metrics *metrics.Metrics

	guard     *access.Guard
	ports     *access.Ports
	store     *storage.Store
	records   records.Records
	engine    *presence.Engine
	roster    *roster.Roster
	calendar  *maintenance.Calendar
	incidents *incidents.Tracker
	ledger    *uptime.Ledger
	ingest    *ingest.Ingest
	server    *embedded.Server
	sweeper   *retention.Sweeper
	notifier  *notify.Notifier

	// corrector is nil without a source, and uplink while that is off.
	corrector *statustopics.Corrector
	uplink    *uplink.Uplink

	remotes []*remote.Remote
	// ownSites is nil unless the source "sites" is on for the gateway's own broker.
	ownSites *ingest.Sites

	// At a stop, the functions of beforeEngine are called, last first, before the engine is closed.
	// Those of afterEngine are called once its last records are committed.
	beforeEngine, afterEngine []func()
}

func newParts(cfg Config, log *slog.Logger) *parts {
	return &parts{cfg: cfg, log: log, started: time.Now(), metrics: metrics.New()}
}

func storeConfig(cfg Config, log *slog.Logger) storage.Config {
	return storage.Config{
		Path: cfg.Storage.Path, CommitInterval: cfg.Storage.CommitInterval,
		Tables: slices.Concat(records.Tables(), roster.Tables(), maintenance.Tables(), incidents.Tables(), embedded.Tables()), Log: log,
	}
}

// open does all of a start that can fail. No client is served yet.
func (p *parts) open() error {
	// The ports come first: that fails quickly, and leaves the database alone.
	for _, step := range []func() error{p.openPorts, p.openStore, p.openNotifier, p.openEngine, p.openIncidents, p.openServer, p.openRemotes} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (p *parts) openPorts() error {
	policy, err := access.Load(config.ForAccess(p.cfg))
	if err != nil {
		return err
	}
	p.guard = access.NewGuard(policy)
	p.ports, err = access.Listen(p.guard)
	return err
}

func (p *parts) openStore() (err error) {
	cfg := storeConfig(p.cfg, p.log)
	cfg.OnCommit = p.metrics.ObserveCommit
	p.store, err = storage.Open(cfg)
	if err != nil {
		return err
	}
	p.calendar, err = maintenance.Open(p.store, config.ForMaintenance(p.cfg))
	return err
}

// openEngine restores the devices. Once it returns, no readable record shows a device as
// bound by a connection of an earlier run, except during a grace.
func (p *parts) openEngine() error {
	opened, last, err := records.Open(p.store)
	if err != nil {
		return fmt.Errorf("restore devices from %s: %w", p.cfg.Storage.Path, err)
	}
	p.records = opened
	if err := p.openLedger(); err != nil {
		return err
	}
	// The uplink has to see the records before this run changes any.
	if cfg := config.ForUplink(p.cfg); len(cfg.URLs) > 0 {
		cfg.StoreID, cfg.Records, cfg.Log = p.store.ID(), p.records.Table, p.log
		p.uplink, err = uplink.Open(cfg)
		if err != nil {
			return err
		}
	}

	service := httpstrategy.New(p.cfg.Pool.MaxWorkers)
	p.afterEngine = append(p.afterEngine, service.Close)
	p.engine, err = presence.New(config.ForEngine(p.cfg), presence.Dependencies{
		Store: p.records.Writer, Clock: p.records.Clock, Service: service, Log: p.log, OnEvaluation: p.metrics.ObserveEvaluation,
	}, last)
	if err != nil {
		return err
	}
	p.roster, err = roster.Open(roster.Config{Store: p.store, Records: p.records.Table, Engine: p.engine, Log: p.log})
	if err != nil {
		return err
	}
	p.records.Table.CommitOrWithhold()
	return nil
}

// openLedger must run before the engine changes any record, since it finishes the last run's accounts.
func (p *parts) openLedger() error {
	p.records.Periods.Finish(uptime.NewSheet)
	archive, err := outages.Open(config.ForOutages(p.cfg), p.records.Journal, p.log)
	if err != nil {
		return err
	}
	p.afterEngine = append(p.afterEngine, archive.Close)
	p.ledger = &uptime.Ledger{
		Archive: archive, Windows: p.calendar.Between, OldDays: config.ForUptime(p.cfg), Sheets: p.records.Periods, Log: p.log,
	}
	return nil
}

func (p *parts) openServer() error {
	set, err := config.ForSources(p.cfg)
	if err != nil {
		return err
	}
	p.ingest = ingest.New(p.engine, set, p.log)
	if !set.Empty() {
		p.corrector = statustopics.New(statustopics.Config{Records: p.records.Table, Sources: set, Statuses: p.ingest.Statuses(), Log: p.log})
	}
	p.server, err = embedded.New(embedded.Config{
		Engine: p.engine, Ingest: p.ingest, Guard: p.guard, Listeners: p.ports.MQTT,
		Store: p.store, Records: p.records.Table, QueueDir: config.ForQueues(p.cfg),
		Limits: config.ForBroker(p.cfg), TakeoverWindow: p.cfg.Presence.FlapWindow,
		Observe: p.observe, CatchingUp: p.records.Clock.CatchingUp, Log: p.log,
	})
	return err
}

// observe is told of each message that is published at the site.
func (p *parts) observe(m *broker.Message) {
	p.observeSites(m)
	if p.corrector != nil {
		p.corrector.Observe(m)
	}
	if p.uplink != nil {
		p.uplink.Observe(m)
	}
}

// serve corrects the retained messages, and only then lets clients in.
func (p *parts) serve() {
	p.startFollowers()
	p.sweeper = retention.New(p.cfg.Presence.ForgetAfter, p.records, p.engine, p.log)
	p.beforeEngine = append(p.beforeEngine, every(choreInterval, p.ledger.Update, p.sweeper.Update))
	p.log.Info("storing", "path", p.cfg.Storage.Path, "devices", p.engine.Stats().Devices)

	// Graces and leases count only from here, where devices can first come back.
	p.afterEngine = append(p.afterEngine, p.records.Clock.Watch(func(d time.Duration) {
		p.log.Warn("the gateway was stalled; that time counts against no device", "for", d.Round(time.Millisecond))
	}))
	p.server.Serve()
	p.startRemotes()
	if p.uplink != nil {
		p.uplink.Start(p.server.Deliver)
	}
	p.notifier.Start()
	p.incidents.Start()
	if p.ports.HTTP != nil {
		p.serveHTTP()
	}
}

func (p *parts) startFollowers() {
	if p.corrector != nil {
		p.corrector.Start(p.server.Broker())
		p.afterEngine = append(p.afterEngine, p.corrector.Close)
	}
	announcer := hass.Announcer{Discovery: config.ForHomeAssistant(p.cfg), Records: p.records.Table, Broker: p.server.Broker(), Log: p.log}
	if announcer.Discovery.On {
		p.afterEngine = append(p.afterEngine, p.records.Table.Subscribe(announcer).Close)
	} else {
		announcer.Reconcile()
	}
}

func (p *parts) serveHTTP() {
	cfg := web.Config{
		Incidents: p.incidents, Calendar: p.calendar,
		Started: p.started, Guard: p.guard, Store: p.store, Records: p.records, Engine: p.engine, Roster: p.roster,
		Ledger: p.ledger, Metrics: p.metrics, Clients: p.server, StatusTopic: p.ingest.Statuses().Topic,
		Notifier:        p.notifier,
		Remotes:         p.remoteStatuses,
		Sites:           p.sites,
		UnknownPayloads: p.ingest.UnknownPayloads(),
		Backup:          func(w io.Writer) error { return writeBackup(w, p.store, p.ledger) },
		Log:             p.log,
	}
	if p.uplink != nil {
		cfg.Uplink = p.uplink.Status
	}
	p.beforeEngine = append(p.beforeEngine, web.Serve(p.ports.HTTP, cfg))
}

// close also undoes a start that got only part of the way.
func (p *parts) close() error {
	for _, stop := range slices.Backward(p.beforeEngine) {
		stop()
	}
	if p.ports != nil {
		p.ports.Close()
	}
	if p.engine != nil {
		p.engine.Close()
		_ = p.store.Sync() // If this fails, so does closing the store.
	}
	for _, stop := range p.afterEngine {
		stop()
	}
	if p.notifier != nil {
		p.notifier.Close()
	}
	if p.server != nil {
		ctx, cancel := context.WithTimeout(context.Background(), drainTime)
		defer cancel()
		p.server.Close(ctx)
	}
	if p.uplink != nil {
		p.uplink.Close()
	}
	if p.store == nil {
		return nil
	}
	return p.store.Close()
}
