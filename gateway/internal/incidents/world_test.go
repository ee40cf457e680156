package incidents

import (
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/serial"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// A world is a fleet of made-up records, with a board that watches them and an archive that stores it.
type world struct {
	t        testing.TB
	settings Settings
	now      moment
	records  map[string]wire.Record
	heard    map[string]time.Time
	conditions

	store   *storage.Store
	board   *board
	archive archive
	// told holds the notices that nobody has looked at yet.
	told []*notice
}

func rule(match string, channels ...string) Rule {
	r := DefaultRule()
	r.Devices, r.Notify = selector.New("", match), channels
	return r
}

// newWorld has the default settings. Without a rule, the channel ops is told of everything.
func newWorld(t testing.TB, rules ...Rule) *world {
	if rules == nil {
		rules = []Rule{rule("*", "ops")}
	}
	store, err := storage.Open(storage.Config{
		Path: filepath.Join(t.TempDir(), "db"), CommitInterval: time.Hour, Tables: Tables(), Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	w := &world{
		t: t, store: store, records: map[string]wire.Record{}, heard: map[string]time.Time{},
		settings: Settings{Rules: rules, Notify: []string{"admin"}, MassAbove: 10, MassWindow: time.Minute},
		now:      moment{time.Hour, time.Date(2026, 12, 25, 10, 0, 0, 0, time.UTC)},
	}
	w.load()
	return w
}

func (w *world) Get(id string) (wire.Record, bool) { r, ok := w.records[id]; return r, ok }
func (w *world) LastHeard(id string) time.Time     { return w.heard[id] }

func (w *world) ReportingBehind(id string) (n int) {
	for _, r := range w.records {
		if r.IsReporting && (r.Via == id || r.Parent == id) {
			n++
		}
	}
	return n
}

// RenewalsBy takes every device that is reporting through a hub for a lease.
func (w *world) RenewalsBy(hub string) (times []time.Time) {
	for id, r := range w.records {
		if r.IsReporting && r.Via == hub {
			times = append(times, w.heard[id])
		}
	}
	return times
}

// load makes a new board from the store.
func (w *world) load() {
	w.archive = archive{headers: w.store.Table(headersTable), devices: w.store.Table(devicesTable), pending: map[*incident]bool{}}
	w.board = newBoard(w.settings, w, serial.Open(w.store, w.archive.headers).Next, w.now)
	if err := w.archive.load(w.board); err != nil {
		w.t.Fatal(err)
	}
	w.observeAll()
}

func (w *world) observeAll() {
	for _, r := range w.records {
		w.board.observe(r)
	}
}

// restart is a crash, and a start some time later. The devices that were reporting read restart.
func (w *world) restart(after time.Duration) {
	w.archive.save(w.board)
	if err := w.store.Sync(); err != nil {
		w.t.Fatal(err)
	}
	w.now.wall = w.now.wall.Add(after)
	for id, r := range w.records {
		if r.IsReporting {
			r.IsReporting, r.Reason, r.Since = false, wire.Restart, w.now.wall
			w.records[id] = r
		}
	}
	w.load()
}

func (w *world) reload(rules ...Rule) {
	w.settings.Rules = rules
	w.board.applySettings(w.settings)
	w.observeAll()
}

func (w *world) edit(id string, edit func(*wire.Record)) {
	r, known := w.records[id]
	was := r.IsReporting
	r.Device = id
	edit(&r)
	if !known || r.IsReporting != was {
		r.Since = w.now.wall
	}
	w.records[id] = r
	w.board.observe(r)
}

func (w *world) up(ids ...string) {
	for _, id := range ids {
		w.heard[id] = w.now.wall
		w.edit(id, func(r *wire.Record) { r.IsReporting, r.Reason = true, wire.Bound })
	}
}

func (w *world) down(reason wire.Reason, ids ...string) {
	for _, id := range ids {
		w.edit(id, func(r *wire.Record) { r.IsReporting, r.Reason = false, reason })
	}
}

// add brings up n devices, whose ids are a prefix and a number. Edit may be nil.
func (w *world) add(prefix string, n int, edit func(*wire.Record)) (ids []string) {
	for i := range n {
		id := fmt.Sprintf("%s-%03d", prefix, i)
		w.up(id)
		if edit != nil {
			w.edit(id, edit)
		}
		ids = append(ids, id)
	}
	return ids
}

func via(hub string) func(*wire.Record)      { return func(r *wire.Record) { r.Via = hub } }
func under(parent string) func(*wire.Record) { return func(r *wire.Record) { r.Parent = parent } }

// step lets some time pass, and then does a round.
func (w *world) step(d time.Duration) {
	w.now = moment{w.now.run + d, w.now.wall.Add(d)}
	w.board.now = w.now
	w.board.step(w.conditions)
	for _, inc := range byID(w.board.changed) {
		w.told, inc.Pending = append(w.told, inc.Pending...), nil
	}
	w.archive.save(w.board)
	w.archive.prune(w.board)
}

// wait does a round each second.
func (w *world) wait(d time.Duration) {
	for range d / time.Second {
		w.step(time.Second)
	}
}

// expect checks what has been told since the last call, each as "channel type id kind subject down".
func (w *world) expect(want ...string) (told []report.Incident) {
	w.t.Helper()
	var got []string
	for _, n := range w.told {
		in := n.Notification.Data
		what := strings.TrimPrefix(string(n.Notification.Type), "incident.")
		got, told = append(got, strings.Join(strings.Fields(fmt.Sprintln(n.Channel, what, in.ID, in.Kind, in.Subject, in.Down)), " ")), append(told, in)
	}
	w.told = nil
	if !slices.Equal(got, want) {
		w.t.Fatalf("got %q, want %q", got, want)
	}
	return told
}

func (w *world) ids() []string { return slices.Sorted(maps.Keys(w.records)) }

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
