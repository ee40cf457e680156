package httpapi

import (
	"context"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// A fake is a backend that keeps every change. Its users' passwords are their names.
type fake struct {
	login, revoked atomic.Bool
	lost           atomic.Bool // This makes the next read of a stream fail.
	following      atomic.Int32
	passes         atomic.Int32 // This counts the calls of Records.

	// Tests set these between requests.
	problem error
	status  report.Status
	detail  report.Device
	samples []report.Sample
	backup  func(io.Writer) error

	mu      sync.Mutex
	log     []report.Change
	changed chan struct{} // The next change closes this.
}

func (f *fake) record(c report.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c.Seq = uint64(len(f.log) + 1)
	f.log = append(f.log, c)
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *fake) put(records ...wire.Record) {
	for _, r := range records {
		f.record(report.Change{Record: r})
	}
}

func (f *fake) changes() ([]report.Change, chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log, f.changed
}

func (f *fake) NeedsLogin() bool           { return f.login.Load() }
func (f *fake) Withheld() bool             { return false }
func (f *fake) Health() error              { return f.problem }
func (f *fake) Sync(context.Context) error { return f.problem }
func (f *fake) Backup(w io.Writer) error   { return f.backup(w) }

func (f *fake) Status() report.Status {
	log, _ := f.changes()
	s := f.status
	s.StoreID, s.Storage.Seq = "store", uint64(len(log))
	return s
}

func (f *fake) Reloaded() <-chan struct{}    { return nil }
func (f *fake) Labels(string) wire.Labels    { return "" }
func (f *fake) StatusOf(Match) report.Status { return f.Status() }
func (f *fake) Kick(string) error            { return nil }
func (f *fake) Block(string, bool) error     { return nil }

// LogIn knows "admin" and "observer", who see all, and "pump-admin".
func (f *fake) LogIn(_ context.Context, user, password, _ string) (Viewer, error) {
	switch {
	case user != password:
		return nil, ErrBadLogin
	case user == "pump-admin":
		return fakeViewer{f, true, "pump-*"}, nil
	case user == "admin", user == "observer":
		return fakeViewer{f, user == "admin", "*"}, nil
	}
	return nil, ErrForbidden
}

type fakeViewer struct {
	backend *fake
	admin   bool
	sees    string
}

func (v fakeViewer) Admin() bool                        { return v.admin }
func (v fakeViewer) User() string                       { return "someone" }
func (v fakeViewer) Confined() bool                     { return false }
func (v fakeViewer) Sees(id string, _ wire.Labels) bool { return glob.Match(v.sees, id) }
func (v fakeViewer) Unlimited() bool                    { return v.sees == "*" }
func (v fakeViewer) Generation() int                    { return 0 }
func (v fakeViewer) Copy() Viewer                       { return v }
func (v fakeViewer) Welcome() bool                      { return !v.backend.revoked.Load() }

func (f *fake) Records(after string) iter.Seq[wire.Record] {
	f.passes.Add(1)
	log, _ := f.changes()
	seen := map[string]bool{}
	var records []wire.Record
	for _, c := range slices.Backward(log) {
		if !seen[c.Device] && !c.Forgotten && c.Device > after {
			records = append(records, c.Record)
		}
		seen[c.Device] = true
	}
	slices.SortFunc(records, func(a, b wire.Record) int { return strings.Compare(a.Device, b.Device) })
	return slices.Values(records)
}

func (f *fake) History(_ context.Context, id string, limit int) (records []wire.Record, err error) {
	log, _ := f.changes()
	for _, c := range slices.Backward(log) {
		if c.Device != id {
			continue
		}
		if c.Forgotten || len(records) == limit {
			break
		}
		records = append(records, c.Record)
	}
	if records == nil {
		return nil, ErrUnknownDevice
	}
	return records, nil
}

func (f *fake) Device(ctx context.Context, id string, _ func(string) bool) (d report.Device, err error) {
	d = f.detail
	d.History, err = f.History(ctx, id, 20)
	if err == nil {
		d.Record = d.History[0]
	}
	return d, err
}

func (f *fake) Forget(id string) error {
	d, err := f.Device(context.Background(), id, nil)
	if err != nil {
		return err
	}
	if d.Record.IsBound {
		return ErrBound
	}
	f.record(report.Change{Record: wire.Record{Device: id}, Forgotten: true})
	return nil
}

func (f *fake) Follow(after uint64) Stream {
	f.following.Add(1)
	return &fakeStream{backend: f, after: after}
}

type fakeStream struct {
	backend *fake
	after   uint64
	ready   chan struct{}
}

func (s *fakeStream) Ready() <-chan struct{} { return s.ready }
func (s *fakeStream) Close()                 { s.backend.following.Add(-1) }

func (s *fakeStream) Next() (changes []report.Change, err error) {
	if s.backend.lost.Swap(false) {
		return nil, ErrLost
	}
	changes, s.ready = s.backend.changes()
	changes = changes[s.after:]
	s.after += uint64(len(changes))
	return changes, nil
}
