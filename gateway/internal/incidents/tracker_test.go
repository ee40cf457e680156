package incidents

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/maintenance"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// An outbox is a notifier that only takes note.
type outbox struct {
	mu      sync.Mutex
	entries []string // Each is a type and a key.
	syncErr error
	// onEnqueue, if set, is called with each key.
	onEnqueue func(key string)
}

func (o *outbox) Enqueue(_, key string, n report.Notification) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.entries = append(o.entries, string(n.Type)+" "+key)
	if o.onEnqueue != nil {
		o.onEnqueue(key)
	}
}

func (o *outbox) Sync(context.Context) error { return o.syncErr }
func (o *outbox) Err() error                 { return nil }

func (o *outbox) all() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.entries)
}

// A run is a tracker over a real store, whose records the test writes as the engine would.
type run struct {
	*Tracker
	store   *storage.Store
	records records.Records
	slots   map[string]presence.Slot
	stop    func()
}

func startRun(t *testing.T, dir string, o *outbox) *run {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	log := slog.New(slog.DiscardHandler)
	store, err := storage.Open(storage.Config{
		Path: filepath.Join(dir, "db"), CommitInterval: time.Second, Log: log,
		Tables: slices.Concat(records.Tables(), maintenance.Tables(), Tables()),
	})
	check(err)
	r := &run{store: store, slots: map[string]presence.Slot{}}
	opened, last, err := records.Open(store)
	check(err)
	for d := range last.Devices {
		r.slots[d.ID] = d.Slot
	}
	calendar, err := maintenance.Open(store, maintenance.Settings{})
	check(err)
	r.records = opened
	r.Tracker, err = Open(Config{Store: store, Records: opened, Calendar: calendar, Notifier: o, Log: log},
		Settings{Rules: []Rule{rule("*", "ops")}, MassAbove: 10, MassWindow: minute})
	check(err)
	opened.Clock.Start()
	r.Start()
	r.stop = sync.OnceFunc(func() {
		r.Close()
		check(store.Close())
	})
	t.Cleanup(r.stop)
	return r
}

func (r *run) set(status presence.Status, ids ...string) {
	for _, id := range ids {
		slot, known := r.slots[id]
		if !known {
			_, slot = r.records.Writer.NewSlot(id)
		}
		r.slots[id] = r.records.Writer.Save(slot, presence.Result{Status: status})
	}
}

var (
	present = presence.Status{Reporting: true, Bound: true}
	lost    = presence.Status{Reason: wire.ConnectionLost}
)

// A login sees the devices that fit a glob.
type login struct {
	glob     string
	confined bool
}

func (l login) Sees(id string, _ wire.Labels) bool { return selector.New("", l.glob).MatchesID(id) }
func (l login) Confined() bool                     { return l.confined }

func TestCrashLosesNoNotificationAndRepeatsNoneUnderANewKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, first := t.TempDir(), &outbox{syncErr: errors.New("the notifier's disk is full")}
		r := startRun(t, dir, first)
		first.onEnqueue = func(key string) {
			if e := r.store.Table(headersTable).Get("00000000000000000001"); e == nil || !strings.Contains(e.Value, key) {
				t.Errorf("%s was enqueued before it was committed", key)
			}
		}
		r.set(lost, "pump")
		time.Sleep(2 * minute)
		if _, err := r.Acknowledge(1, "ann", login{}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(minute)
		r.stop()
		equal(t, len(first.all()), 2)

		second := &outbox{}
		r = startRun(t, dir, second)
		time.Sleep(2 * minute)
		r.stop()
		equal(t, strings.Join(second.all(), ", "), strings.Join(first.all(), ", "))

		third := &outbox{}
		r = startRun(t, dir, third)
		time.Sleep(2 * minute)
		equal(t, len(third.all()), 0)
		r.set(present, "pump")
		time.Sleep(minute)
		in, _ := r.Get(1, login{})
		if got := third.all(); len(got) != 1 || in.State != report.Resolved || in.AcknowledgedBy != "ann" {
			t.Errorf("got %q, and %+v", got, in)
		}
	})
}

func TestReturnThatWaitsForItsCommitIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := &outbox{}
		r := startRun(t, t.TempDir(), o)
		r.set(present, "pump")
		time.Sleep(10*time.Second + time.Millisecond)
		r.set(lost, "pump")
		time.Sleep(minute - 200*time.Millisecond)
		r.set(present, "other") // The next commit is a second after this one.
		time.Sleep(100 * time.Millisecond)
		r.set(present, "pump")
		time.Sleep(minute)
		equal(t, len(o.all()), 0)
	})
}

func TestQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRun(t, t.TempDir(), &outbox{})
		r.set(lost, "hub")
		r.set(presence.Status{Reason: wire.HubLost, Via: "hub"}, "pump", "valve")
		time.Sleep(5 * minute)
		between := time.Now()
		r.set(lost, "fan", "lamp")
		r.set(present, "pump")
		time.Sleep(5 * minute)
		r.records.Writer.Delete(r.slots["fan"])
		time.Sleep(5 * minute)

		pumps := login{"pump", true}
		for _, c := range []struct {
			query Query
			login login
			want  []uint64
		}{
			{Query{}, login{}, []uint64{3, 2, 1}},
			{Query{State: report.Unresolved}, login{}, []uint64{3, 1}},
			{Query{State: report.Resolved}, login{}, []uint64{2}},
			{Query{To: between}, login{}, []uint64{1}},
			{Query{From: time.Now()}, login{}, []uint64{3, 1}},
			{Query{Before: 3}, login{}, []uint64{2, 1}},
			{Query{Devices: selector.New("", "pump", "fan")}, login{}, []uint64{2, 1}},
			{Query{State: report.Resolved}, pumps, []uint64{1}},
			{Query{State: report.Open}, pumps, nil},
			{Query{Devices: selector.New("", "valve")}, pumps, nil},
			{Query{}, login{"lamp", false}, []uint64{3}},
		} {
			c.query.Limit = 10
			page, _ := r.List(t.Context(), c.query, c.login)
			var got []uint64
			for _, in := range page.Incidents {
				got = append(got, in.ID)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%+v as %v: got %v, want %v", c.query, c.login, got, c.want)
			}
		}
		page, _ := r.List(t.Context(), Query{Limit: 2}, login{})
		equal(t, page.Next, 2)
		equal(t, r.Counts(nil), report.IncidentCounts{Open: 2, Devices: 3})
		equal(t, r.Counts(pumps.Sees), report.IncidentCounts{})
		_, err := r.Acknowledge(2, "ann", login{})
		equal(t, err, ErrResolved)
	})
}
