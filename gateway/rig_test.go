package gateway

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/web/metrics"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig is a fleet on a real store, without sockets, for tests that run in a
// synctest bubble and so control time.
type rig struct {
	t     failer
	cfg   Config
	store *storage.Store
	fleet *fleet
}

func newRig(t failer, dir string, rules ...Rule) *rig {
	r := &rig{t: t, cfg: DefaultConfig()}
	r.cfg.Storage.Path, r.cfg.Devices = filepath.Join(dir, "0", "presence.db"), rules
	r.start()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) start() {
	log := slog.New(slog.DiscardHandler)
	var err error
	r.store, err = storage.Open(storage.Config{Path: r.cfg.Storage.Path, Tables: tables(), Log: log})
	r.must(err)
	r.fleet, err = openFleet(r.cfg, r.store, metrics.New(), log)
	r.must(err)
}

func (r *rig) stop() {
	r.fleet.stop()
	r.must(r.store.Close())
}

// restart stops in order, and starts after a while.
func (r *rig) restart(down time.Duration) {
	r.stop()
	time.Sleep(down)
	r.start()
}

// crash starts on the files as they are now.
func (r *rig) crash() {
	synctest.Wait()
	dir := filepath.Dir(r.cfg.Storage.Path)
	r.must(os.CopyFS(dir+"x", os.DirFS(dir)))
	r.cfg.Storage.Path = filepath.Join(dir+"x", "presence.db")
	r.restart(time.Hour)
}

func (r *rig) connect(id string) broker.Peer {
	gate := &gate{ctx: context.Background(), fleet: r.fleet, listeners: []net.Listener{nil}}
	policy, err := loadPolicy(r.cfg)
	r.must(err)
	gate.policy.Store(policy)
	p, err := gate.Admit(broker.Client{ID: id, Conn: noConn{}})
	r.must(err)
	r.must(p.Attach())
	return p
}

type noConn struct{ net.Conn }

func (noConn) RemoteAddr() net.Addr { return &net.TCPAddr{} }

func (r *rig) publish(p broker.Peer, id, rest, payload string) {
	r.t.Helper()
	r.must(p.Publish(&broker.Message{Topic: wire.DeviceTopic(id, rest), Payload: []byte(payload)}))
}

// record returns what a subscriber would read once all is quiet.
func (r *rig) record(id string) (wire.Record, bool) {
	synctest.Wait()
	e := r.store.Table(recordsTable).Get(wire.PresenceTopic(id))
	if e == nil {
		return wire.Record{}, false
	}
	return publicRecord(e.Seq, e.Key, e.Value), true
}

// after lets time pass, and then checks a device's reason.
func (r *rig) after(d time.Duration, id string, want wire.Reason) wire.Record {
	r.t.Helper()
	time.Sleep(d)
	got, ok := r.record(id)
	if !ok || got.Reason != want || got.IsReporting != (want == wire.Bound) {
		r.t.Fatalf("%v later the record is %s, want reason %s", d, got.AppendJSON(nil), want)
	}
	return got
}
