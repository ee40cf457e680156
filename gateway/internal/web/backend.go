package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/version"
	"example.com/rollcall/internal/wire"
)

// recentHistory is how many records a device's explanation comes with.
const recentHistory = 20

// A backend is the gateway as an [httpapi.Backend].
type backend struct{ cfg Config }

func (b backend) NeedsLogin() bool          { return b.cfg.Guard.Policy().Accounts.HasPasswords() }
func (b backend) Reloaded() <-chan struct{} { return b.cfg.Guard.Policy().Replaced() }
func (b backend) Health() error             { return cmp.Or(b.cfg.Store.Stats().Err, b.cfg.Clients.QueueError()) }
func (b backend) Withheld() bool            { return b.cfg.Records.Table.Withheld() }
func (b backend) Backup(w io.Writer) error  { return b.cfg.Backup(w) }

func (b backend) Labels(id string) wire.Labels               { return b.cfg.Records.Table.Labels(id) }
func (b backend) Sync(ctx context.Context) error             { return b.cfg.Store.AwaitCommit(ctx) }
func (b backend) Records(after string) iter.Seq[wire.Record] { return b.cfg.Records.Table.After(after) }
func (b backend) Follow(after uint64) httpapi.Stream         { return newStream(b.cfg.Records.Table, after) }

func (b backend) LogIn(ctx context.Context, user, password, from string) (httpapi.Viewer, error) {
	guard := b.cfg.Guard
	login, err := guard.Verify(ctx, guard.Policy(), user, []byte(password), from)
	if errors.Is(err, accounts.ErrBadLogin) {
		return nil, httpapi.ErrBadLogin
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", httpapi.ErrUnavailable, err)
	}
	v := &viewer{guard: guard, login: login}
	if !v.Welcome() {
		return nil, httpapi.ErrForbidden
	}
	return v, nil
}

func (b backend) Status() report.Status {
	store, engine, now := b.cfg.Store.Stats(), b.cfg.Engine.Stats(), time.Now()
	census, lostHubs := b.cfg.Records.Table.Census()
	s := report.Status{
		Version: version.String(), StoreID: b.cfg.Store.ID(), Now: report.Time(now),
		// The start is counted back from now, since the date may have been set meanwhile.
		Started: report.Time(now.Add(-now.Sub(b.cfg.Started))),
		Devices: census,
		Outages: lostHubs[:min(len(lostHubs), report.MaxListed)],
		Pool:    poolStatus(engine, b.cfg.Records.Clock),
		Storage: report.Storage{Seq: store.Seq, Bytes: store.FileSize, Commits: store.Commits, Failures: store.Failures, Backlog: store.Backlog},
	}
	s.OutageArchive = new(b.cfg.Ledger.Archive.Status())
	b.cfg.Clients.FillStatus(&s)
	b.cfg.UnknownPayloads.FillStatus(&s)
	b.cfg.Notifier.FillStatus(&s)
	s.Incidents = b.cfg.Incidents.Counts(nil)
	b.fillRemotes(&s)
	s.Devices.Max, s.Broker.StaleUnbinds = engine.Config.MaxDevices, engine.StaleUnbinds
	if err := b.Health(); err != nil {
		s.Problem = err.Error()
	}
	if b.cfg.Uplink != nil {
		s.Uplink = new(b.cfg.Uplink())
	}
	return s
}

// StatusOf starts from nothing, so that a new field of the status cannot leak.
func (b backend) StatusOf(match httpapi.Match) report.Status {
	all := b.Status()
	census, lostHubs := b.cfg.Records.Table.CensusOf(match)
	s := report.Status{
		Version: all.Version, StoreID: all.StoreID, Started: all.Started, Now: all.Now,
		Devices: census, Outages: lostHubs[:min(len(lostHubs), report.MaxListed)],
		// The caller keeps only those of these that it may name.
		Duplicates: all.Duplicates, UnknownPayloads: all.UnknownPayloads,
		Listeners: []report.Listener{}, Broker: report.Broker{Refusals: []report.Refusal{}},
	}
	s.Incidents = b.cfg.Incidents.Counts(match)
	if all.Problem != "" {
		s.Problem = "its disk cannot be written"
	}
	return s
}

func (b backend) Device(ctx context.Context, id string, mayName func(id string) bool) (report.Device, error) {
	history, err := b.History(ctx, id, recentHistory)
	if err != nil {
		return report.Device{}, err
	}
	details, known := b.cfg.Engine.Inspect(id)
	if !known {
		return report.Device{}, httpapi.ErrUnknownDevice
	}
	x := explanation{record: history[0], details: details, limits: b.cfg.Engine.Stats().Config, clock: b.cfg.Records.Clock}
	if hub, known := b.cfg.Engine.Inspect(x.record.Via); known {
		x.hubConnected = hub.Direct != nil || hub.Holder != nil
	}
	x.storedHeard, x.mayName = b.cfg.Records.Table.LastHeard(id), mayName
	clientID := id
	if details.Direct != nil {
		clientID = details.Direct.Client
	}
	x.duplicate = b.cfg.Clients.Duplicate(clientID)

	device := x.report()
	device.StatusTopic, device.UnknownPayload, device.History = b.cfg.StatusTopic(id), b.cfg.UnknownPayloads.Of(id), history
	device.Stops = b.cfg.Ledger.Archive.Stops(recentHistory)
	return device, nil
}

func (b backend) History(ctx context.Context, id string, limit int) ([]wire.Record, error) {
	history, err := b.cfg.Records.Table.History(ctx, id, limit)
	if len(history) == 0 {
		return nil, cmp.Or(err, httpapi.ErrUnknownDevice)
	}
	return history, err
}
