package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/version"
	"example.com/rollcall/internal/wire"
)

// recentHistory is how many records a device's explanation comes with.
const recentHistory = 20

// api is the gateway as the HTTP API sees it.
type api struct{ *Gateway }

func (a api) Health() error            { return a.store.Stats().Err }
func (a api) Trend() []report.Sample   { return a.chores.samples() }
func (a api) Sync() error              { return a.store.Sync() }
func (a api) Backup(w io.Writer) error { return writeBackup(w, a.store, a.ledger.archive) }

func (a api) Withheld() bool { return a.fleet.records.Withheld() }

func (a api) Status() report.Status {
	mqtt, store := a.broker.Stats(), a.store.Stats()
	now := time.Now()
	s := report.Status{
		Version: version.String(), StoreID: a.store.ID(),
		Started: reportTime(now.Add(-now.Sub(a.started))), Now: reportTime(now), // the date may have been set since
		Broker: report.Broker{
			Connections: mqtt.Connections, MaxConnections: a.initial.Limits.MaxConnections, Sessions: mqtt.Sessions,
			Received: mqtt.Received, Sent: mqtt.Sent, Dropped: mqtt.Dropped, SubscriberLag: a.broker.Lag(),
		},
		Storage: report.Storage{Seq: store.Seq, Bytes: store.FileSize, Commits: store.Commits, Failures: store.Failures, Backlog: store.Backlog},
	}
	if store.Err != nil {
		s.Problem = store.Err.Error()
	}
	for _, kind := range []broker.Refusal{maxDevices, maxAttributeBytes} {
		mqtt.Refusals[kind] += 0 // listed before the first
	}
	for _, kind := range slices.Sorted(maps.Keys(mqtt.Refusals)) {
		s.Broker.Refusals = append(s.Broker.Refusals, report.Refusal{Kind: string(kind), Count: mqtt.Refusals[kind]})
	}
	for i, addr := range a.Addrs() {
		anonymous := a.gate.policy.Load().doors[i].anonymous
		s.Listeners = append(s.Listeners, report.Listener{Type: a.initial.Listeners[i].kind(), Address: addr.String(), Anonymous: anonymous})
	}
	if a.uplink != nil {
		s.Uplink = new(a.uplink.Status())
	}
	a.fleet.fillStatus(&s)
	return s
}

func (a api) Records(after string) iter.Seq[wire.Record] {
	return func(yield func(wire.Record) bool) {
		for e := range a.fleet.records.From(wire.PresenceTopic(after) + "\x00") {
			if !yield(publicRecord(e.Seq, e.Key, e.Value)) {
				return
			}
		}
	}
}

func (a api) Device(ctx context.Context, id string) (report.Device, error) {
	history, err := a.History(ctx, id, recentHistory)
	if err != nil {
		return report.Device{}, err
	}
	device, ok := a.fleet.explain(history[0])
	if !ok {
		return report.Device{}, httpapi.ErrUnknownDevice
	}
	device.History = history
	return device, nil
}

func (a api) History(ctx context.Context, id string, limit int) (records []wire.Record, err error) {
	entries, err := a.fleet.records.History(ctx, wire.PresenceTopic(id), limit)
	if len(entries) == 0 {
		return nil, cmp.Or(err, httpapi.ErrUnknownDevice)
	}
	for _, e := range entries {
		records = append(records, publicRecord(e.Seq, e.Key, e.Value))
	}
	return records, err
}

func (a api) Forget(id string) error {
	switch err := a.fleet.forget(id); {
	case errors.Is(err, ErrUnknownDevice):
		return httpapi.ErrUnknownDevice
	case errors.Is(err, ErrBound):
		return httpapi.ErrBound
	case err != nil:
		return fmt.Errorf("%w: the gateway is stopping", httpapi.ErrUnavailable)
	}
	return nil
}

func (a api) Uptime(ctx context.Context, from, to time.Time, match func(id string) bool) (report.Uptime, error) {
	return a.ledger.report(ctx, from, to, match)
}
