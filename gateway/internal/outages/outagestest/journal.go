// Package outagestest has a journal whose records and clocks a test sets, so that it can
// step the wall clock, or go through a year in a moment.
package outagestest

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/wire"
)

// A Journal stands in for [records.Journal]. It is safe for concurrent use.
type Journal struct {
	mu      sync.Mutex
	wall    time.Time
	run     time.Duration
	current map[string]records.Entry
	// log has the changes after the seq dropped.
	log     []records.Entry
	dropped uint64
	wake    func()
	// kept is what KeepAfter was last given.
	kept uint64
}

// NewJournal returns an empty journal whose wall clock reads a date.
func NewJournal(wall time.Time) *Journal {
	return &Journal{wall: wall, current: map[string]records.Entry{}, wake: func() {}}
}

// Pass moves both clocks on.
func (j *Journal) Pass(d time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.wall, j.run = j.wall.Add(d), j.run+d
}

// Step moves only the wall clock, as setting it does, or a stop of the gateway.
func (j *Journal) Step(d time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.wall = j.wall.Add(d)
}

// Put commits a record. It is reporting if its reason is [wire.Bound].
func (j *Journal) Put(r wire.Record) {
	r.IsReporting = r.Reason == wire.Bound
	j.commit(records.Entry{Record: r, Seen: r.Reason != wire.NeverSeen}, false)
}

// Set is Put for a device that keeps its listing.
func (j *Journal) Set(id string, reason wire.Reason) {
	j.mu.Lock()
	r := j.current[id].Record
	j.mu.Unlock()
	r.Device, r.Reason = id, reason
	j.Put(r)
}

// Forget commits a deletion.
func (j *Journal) Forget(id string) { j.commit(records.Entry{Record: wire.Record{Device: id}}, true) }

func (j *Journal) commit(e records.Entry, deleted bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e.Seq, e.Time, e.At, e.FirstSeen, e.Size = j.headLocked()+1, j.wall, j.run, j.wall, 64
	if last := j.current[e.Device]; last.Seen {
		e.FirstSeen = last.FirstSeen
	}
	j.log, j.current[e.Device] = append(j.log, e), e
	if deleted {
		delete(j.current, e.Device)
	}
	j.wake()
}

// Drop lets go of the changes so far.
func (j *Journal) Drop() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dropped, j.log = j.headLocked(), nil
}

func (j *Journal) headLocked() uint64 { return j.dropped + uint64(len(j.log)) }

// Now reads both clocks.
func (j *Journal) Now() (time.Time, time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.wall, j.run
}

// Bounds is as in [records.Journal].
func (j *Journal) Bounds() (storeID string, horizon, head uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return "store", 0, j.headLocked()
}

// After is as in [records.Journal].
func (j *Journal) After(seq uint64) (iter.Seq[records.Entry], error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Values(slices.Clone(j.log[max(seq, j.dropped)-j.dropped:])), nil
}

// KeepAfter only notes its seq, which Kept returns.
func (j *Journal) KeepAfter(seq uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.kept = seq
}

// Kept returns what KeepAfter was last given.
func (j *Journal) Kept() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.kept
}

// Current is as in [records.Journal]. It holds the journal's lock while it yields.
func (j *Journal) Current(id string) iter.Seq[records.Entry] {
	return func(yield func(records.Entry) bool) {
		j.mu.Lock()
		defer j.mu.Unlock()
		ids := []string{id}
		if id == "" {
			ids = slices.Sorted(maps.Keys(j.current))
		}
		for _, id := range ids {
			if e, ok := j.current[id]; ok && !yield(e) {
				return
			}
		}
	}
}

// Notify is as in [records.Journal], for the latest caller.
func (j *Journal) Notify(wake func()) (stop func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.wake = wake
	return func() {}
}
