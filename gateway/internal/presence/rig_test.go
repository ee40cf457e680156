package presence

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/ordering"
)

const pump = "pump"

// A failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig is an engine with a store in memory and a scripted service. It must be
// used in a synctest bubble.
type rig struct {
	t       failer
	cfg     Config
	store   *memoryStore
	service *scriptedService
	log     *logHook
	engine  *Engine

	// links holds each peer's latest link of this run.
	links map[string]*Link
	// tools counts the tools that have connected.
	tools int
}

// An option changes the config that a rig starts with.
type option func(*Config)

func matching(glob string) selector.Selector { return selector.New("", glob) }

func withRule(rule Rule) option {
	return func(cfg *Config) { cfg.Rules = append(cfg.Rules, rule) }
}

// withService has the service decide for the ids that begin with "pump".
var withService = withRule(Rule{Devices: matching("pump*"), Strategy: External})

// withRig runs a test on a new rig, in time that the test controls.
func withRig(t *testing.T, test func(*rig), options ...option) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, options...)
		defer r.stop()
		test(r)
	})
}

func newRig(t failer, options ...option) *rig {
	r := &rig{t: t, store: newMemoryStore(), service: new(scriptedService), log: new(logHook)}
	r.cfg = Config{
		DefaultTTL: 5 * time.Minute, MaxDevices: 100_000, MaxAttributeBytes: 1 << 20,
		FlapWindow: time.Minute, Pool: ordering.DefaultConfig(), RetryRejectedAfter: time.Second,
	}
	for _, apply := range options {
		apply(&r.cfg)
	}
	r.start()
	return r
}

// open makes an engine from what the store holds, but leaves the run clock standing.
func (r *rig) open() {
	r.t.Helper()
	last := r.store.open()
	engine, err := New(r.cfg, Dependencies{Store: r.store, Service: r.service, Log: slog.New(r.log), Clock: r.clock()}, last)
	r.must(err)
	r.engine, r.links = engine, map[string]*Link{}
}

func (r *rig) clock() *timers.Clock { return r.store.clock }

func (r *rig) start() {
	r.t.Helper()
	r.open()
	r.clock().Start()
}

func (r *rig) stop() { r.engine.Close() }

// restart stops in order, and starts an hour later.
func (r *rig) restart() {
	r.t.Helper()
	r.stop()
	r.store.flush()
	time.Sleep(time.Hour)
	r.start()
}

// crash starts, an hour later, on what the store was bound to have written by now.
func (r *rig) crash() {
	r.t.Helper()
	synctest.Wait()
	survivor := r.store.afterCrash()
	r.stop()
	r.store = survivor
	time.Sleep(time.Hour)
	r.start()
}

func (r *rig) reload(options ...option) {
	r.t.Helper()
	r.cfg.Rules = slices.Clone(r.cfg.Rules)
	for _, apply := range options {
		apply(&r.cfg)
	}
	r.must(r.engine.ApplyConfig(r.cfg))
}

// attach opens a link, and then ends the one that it replaces, as a front end does.
func (r *rig) attach(peer Peer) *Link {
	r.t.Helper()
	l, err := r.engine.Attach(peer)
	r.must(err)
	if previous := r.links[peer.ID]; previous != nil {
		previous.End(wire.Kicked)
	}
	r.links[peer.ID] = l
	return l
}

func (r *rig) connect(id string) *Link {
	r.t.Helper()
	return r.attach(Peer{ID: id})
}

func (r *rig) tool() *Link {
	r.t.Helper()
	r.tools++
	return r.attach(Peer{ID: fmt.Sprint("tool-", r.tools), Tool: true})
}

func (r *rig) bind(l *Link, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		r.must(l.Bind(id, wire.Bind{}))
	}
}

func (r *rig) bindWith(l *Link, id string, attributes wire.Attributes) {
	r.t.Helper()
	r.must(l.Bind(id, wire.Bind{Attributes: attributes, SetAttributes: true}))
}

func (r *rig) lease(l *Link, id string, ttl time.Duration) {
	r.t.Helper()
	r.must(l.Bind(id, wire.Bind{TTL: ttl}))
}

func (r *rig) unbind(l *Link, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		r.must(l.Unbind(id))
	}
}

// settle waits until the engine can do no more without time or an answer, and
// then checks that each device's flags agree with its state.
func (r *rig) settle() {
	r.t.Helper()
	synctest.Wait()
	r.engine.mu.Lock()
	defer r.engine.mu.Unlock()
	if r.engine.stopped {
		return
	}
	for d := range r.engine.fleet.devices.all {
		id := d.id
		details, flags := newDetails(d, "", &r.engine.cfg), d.flags.Load()
		timed := details.Rule.Strategy == Heartbeat || details.Rule.TTL > 0 || details.Lease.TTL > 0
		if details.Handle.Present() != details.Status.Reporting || details.Handle.Forgotten() || flags&flagTimed != 0 != timed {
			r.t.Fatalf("%s has the flags %03b, but is %+v", id, flags, details)
		}
	}
}

// expect checks all the records that a device has been given since the last such
// check. Without any wanted, it checks that there are none.
func (r *rig) expect(id string, want ...Status) {
	r.t.Helper()
	r.expectEach([]string{id}, want...)
}

func (r *rig) expectEach(ids []string, want ...Status) {
	r.t.Helper()
	r.settle()
	for _, id := range ids {
		if got := r.store.takeUnread(id); !slices.Equal(got, want) {
			r.t.Fatalf("%s was given the records\n\t%+v, want\n\t%+v", id, got, want)
		}
	}
}

// expectNow checks a device's record, whatever came before it.
func (r *rig) expectNow(id string, want Status) {
	r.t.Helper()
	r.expectEachNow([]string{id}, want)
}

func (r *rig) expectEachNow(ids []string, want Status) {
	r.t.Helper()
	r.settle()
	for _, id := range ids {
		r.store.takeUnread(id)
		if got, exists := r.store.record(id); !exists || got.Status != want {
			r.t.Fatalf("%s has the record %+v (exists: %v), want %+v", id, got.Status, exists, want)
		}
	}
}

// after lets time pass, and then checks the reason in a device's record.
func (r *rig) after(wait time.Duration, id string, want wire.Reason) Record {
	r.t.Helper()
	time.Sleep(wait)
	r.settle()
	got, exists := r.store.record(id)
	if !exists || got.Reason != want || got.Reporting != (want == wire.Bound) {
		r.t.Fatalf("%v later %s has the record %+v (exists: %v), want the reason %s", wait, id, got, exists, want)
	}
	return got
}

// expectDevices checks which devices the engine knows, and which have a record.
func (r *rig) expectDevices(want ...string) {
	r.t.Helper()
	r.settle()
	slices.Sort(want)
	if got := r.store.ids(); !slices.Equal(got, want) {
		r.t.Fatalf("there are records of %q, want %q", got, want)
	}
	equal(r, "devices", r.engine.Stats().Devices, len(want))
}

// atNextUnlock has f called by whoever next releases the engine's lock, right after
// doing so. For work that is done in batches, that is between the first two.
func (r *rig) atNextUnlock(f func()) {
	synctest.Wait()
	m := &r.engine.mu
	m.mu.Lock()
	defer m.mu.Unlock()
	m.afterUnlock(f)
}

func (r *rig) must(err error) {
	r.t.Helper()
	r.expectError(err, nil)
}

func (r *rig) expectError(got, want error) {
	r.t.Helper()
	if !errors.Is(got, want) {
		r.t.Fatalf("got the error %v, want %v", got, want)
	}
}

func (r *rig) expectLimit(err error, want LimitError) {
	r.t.Helper()
	if got, ok := errors.AsType[*LimitError](err); !ok || *got != want {
		r.t.Fatalf("got the error %v, want %v", err, &want)
	}
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.t.Helper()
	if got != want {
		r.t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func online(via string) Status {
	return Status{Reporting: true, Bound: true, Reason: wire.Bound, Via: via}
}

func offline(reason wire.Reason, via string) Status { return Status{Reason: reason, Via: via} }

// boundBut returns the status of a device that is bound, but not reporting.
func boundBut(reason wire.Reason, via string) Status {
	return Status{Bound: true, Reason: reason, Via: via}
}

func with(s Status, attributes wire.Attributes) Status {
	s.Attributes = attributes
	return s
}

// numbered returns attributes that tell one change of a device from another.
func numbered(n int) wire.Attributes { return wire.Attributes(fmt.Sprintf(`{"n":%d}`, n)) }

// sized returns numbered attributes that take exactly size bytes.
func sized(n, size int) wire.Attributes {
	return wire.Attributes(fmt.Sprintf(`{"n":"%0*d"}`, size-len(`{"n":""}`), n))
}

func names(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, i)
	}
	return ids
}
