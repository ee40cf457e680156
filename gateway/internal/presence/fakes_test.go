package presence

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
)

// A memoryStore is a [Store] that puts off each write for as long as it may.
type memoryStore struct {
	// clock is the run clock of the latest run.
	clock *timers.Clock

	mu    sync.Mutex
	slots map[string]memorySlot
	// unread holds the records that the test has yet to check.
	unread map[string][]Status

	leases map[string]Lease
	// unwritten holds the leases that a crash would lose before they are due.
	unwritten map[string]unwrittenLease
	graces    map[string]wire.Reason

	savedClock time.Duration
	stopped    bool

	// writes counts the changes to records and leases.
	writes int
}

type unwrittenLease struct {
	Lease
	due time.Duration
}

func newMemoryStore() *memoryStore {
	return &memoryStore{
		slots: map[string]memorySlot{}, unread: map[string][]Status{},
		leases: map[string]Lease{}, unwritten: map[string]unwrittenLease{}, graces: map[string]wire.Reason{},
	}
}

// open begins a run, and returns what the last one left.
func (s *memoryStore) open() Snapshot {
	slots := maps.Clone(s.slots)
	for id := range s.leases {
		slots[id] = memorySlot{id, s.slots[id].record}
	}
	var devices []SavedDevice
	for id, slot := range slots {
		loss, inGrace := s.graces[id]
		devices = append(devices, SavedDevice{ID: id, Slot: slot, Lease: s.leases[id], InGrace: inGrace, GraceLoss: loss})
		r, _ := slot.Load()
		s.savedClock = max(s.savedClock, r.At)
	}
	last := Snapshot{Stopped: s.stopped, Devices: slices.Values(devices)}
	s.clock, s.stopped = timers.NewClock(s.savedClock), false
	clear(s.graces)
	return last
}

// flush writes what has been put off, as closing a real store does.
func (s *memoryStore) flush() {
	for id, l := range s.unwritten {
		s.leases[id] = l.Lease
	}
	clear(s.unwritten)
}

// afterCrash returns a copy of the store without the writes that are not yet due.
func (s *memoryStore) afterCrash() *memoryStore {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.unwritten {
		s.writeIfDueLocked(id)
	}
	c := newMemoryStore()
	c.slots, c.unread = maps.Clone(s.slots), maps.Clone(s.unread)
	c.leases, c.savedClock = maps.Clone(s.leases), s.savedClock
	return c
}

func (s *memoryStore) writeIfDueLocked(id string) {
	if l, ok := s.unwritten[id]; ok && l.due <= s.clock.Now() {
		s.leases[id] = l.Lease
		delete(s.unwritten, id)
	}
}

func (s *memoryStore) NewSlot(id string) (string, Slot) { return id, memorySlot{id: id} }

// A memorySlot has no record until one is saved.
type memorySlot struct {
	id     string
	record *Record
}

func (s memorySlot) Load() (Record, bool) {
	if s.record == nil {
		return Record{}, false
	}
	return *s.record, true
}

func idOf(slot Slot) string { return slot.(memorySlot).id }

func (s *memoryStore) Save(slot Slot, result Result) Slot {
	last, _ := slot.Load()
	return s.SaveListing(slot, result, last.Listing)
}

func (s *memoryStore) SaveListing(slot Slot, result Result, listing wire.Listing) Slot {
	status := result.Status
	if last, exists := slot.Load(); exists && last.Status == status && last.Listing == listing {
		return slot
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	s.slots[idOf(slot)] = memorySlot{idOf(slot), &Record{Status: status, Loss: result.Loss, At: s.clock.Now(), Listing: listing}}
	s.unread[idOf(slot)] = append(s.unread[idOf(slot)], status)
	return s.slots[idOf(slot)]
}

func (s *memoryStore) Delete(slot Slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	delete(s.slots, idOf(slot))
}

func (s *memoryStore) SaveLease(slot Slot, lease Lease, within time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	s.writeIfDueLocked(idOf(slot))
	due := s.clock.Now() + within
	if earlier, ok := s.unwritten[idOf(slot)]; ok {
		due = min(due, earlier.due)
	}
	s.unwritten[idOf(slot)] = unwrittenLease{lease, due}
}

func (s *memoryStore) DeleteLease(slot Slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	delete(s.leases, idOf(slot))
	delete(s.unwritten, idOf(slot))
}

func (s *memoryStore) SaveGrace(slot Slot, loss wire.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.graces[idOf(slot)] = loss
}

func (s *memoryStore) SaveClock(stopped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.savedClock, s.stopped = s.clock.Now(), stopped
}

func (s *memoryStore) record(id string) (_ Record, exists bool) {
	s.mu.Lock()
	slot := s.slots[id]
	s.mu.Unlock()
	return slot.Load()
}

func (s *memoryStore) takeUnread(id string) []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	unread := s.unread[id]
	delete(s.unread, id)
	return unread
}

// ids returns the devices that have a record, in order.
func (s *memoryStore) ids() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.slots))
}

// A scriptedService holds each query until the test answers it, or releases the service.
type scriptedService struct {
	mu       sync.Mutex
	held     []*heldQuery
	released bool
}

type heldQuery struct {
	Query
	answer chan answer
}

// An answer is called in the service's place.
type answer func() (reporting bool, err error)

func says(reporting bool) answer { return func() (bool, error) { return reporting, nil } }
func fails(err error) answer     { return func() (bool, error) { return false, err } }

func (s *scriptedService) IsReporting(ctx context.Context, q Query) (bool, error) {
	held := &heldQuery{q, make(chan answer, 1)}
	s.mu.Lock()
	if s.released {
		held.answer <- says(q.Status.Bound)
	} else {
		s.held = append(s.held, held)
	}
	s.mu.Unlock()

	select {
	case answer := <-held.answer:
		return answer()
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held = slices.DeleteFunc(s.held, func(other *heldQuery) bool { return other == held })
		return false, ctx.Err()
	}
}

// release has every query, held or to come, answered as the bindings suggest.
func (s *scriptedService) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range s.held {
		q.answer <- says(q.Status.Bound)
	}
	s.held, s.released = nil, true
}

// stall undoes release.
func (s *scriptedService) stall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = false
}

// waiting returns how many queries are held, once no more can come.
func (s *scriptedService) waiting() int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.held)
}

// takeOldest returns the query that has been held longest. There must be one.
func (s *scriptedService) takeOldest() *heldQuery {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.held[0]
	s.held = s.held[1:]
	return q
}

// answer checks that the service holds just the given query, and answers it.
func (r *rig) answer(id string, kind EventKind, status Status, a answer) {
	r.t.Helper()
	equal(r, "queries", r.service.waiting(), 1)
	q := r.service.takeOldest()
	equal(r, "query", q.Query, Query{Device: id, Rule: q.Rule, Event: kind, Status: status})
	q.answer <- a
	synctest.Wait()
}

// A logHook is a [slog.Handler] that passes each message to a function, if one is set.
type logHook struct{ onMessage func(string) }

func (l *logHook) Enabled(context.Context, slog.Level) bool { return l.onMessage != nil }
func (l *logHook) WithAttrs([]slog.Attr) slog.Handler       { return l }
func (l *logHook) WithGroup(string) slog.Handler            { return l }

func (l *logHook) Handle(_ context.Context, r slog.Record) error {
	l.onMessage(r.Message)
	return nil
}
