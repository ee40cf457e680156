package outages

import (
	"crypto/rand"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
)

const (
	// maxPieces caps the finished pieces in memory. Past it, a segment ends before its day does.
	// While more devices than that are not up, their number is the cap.
	maxPieces = 100_000

	// maxUnwritten caps the bytes of segments that wait in memory while the folder cannot be
	// written. Past it the oldest is dropped, and its time is unknown.
	maxUnwritten = 16 << 20

	// The state is saved after each saveAfterBytes of changes or, if it is larger than that, after
	// its own size in changes. Fewer changes are saved within saveInterval.
	saveAfterBytes = records.JournalHistory / 4
	saveInterval   = time.Hour

	// tick is how often the clocks are compared, and a save that failed is tried again.
	tick = 10 * time.Second

	// closeTimeout is how long Close waits for a disk that hangs.
	closeTimeout = 10 * time.Second

	day Instant = 24 * 60 * 60 * 1000
)

// A Journal is the records and their changes. [records.Journal] describes its methods.
type Journal interface {
	Now() (time.Time, time.Duration)
	Bounds() (storeID string, horizon, head uint64)
	After(seq uint64) (iter.Seq[records.Entry], error)
	KeepAfter(seq uint64)
	Current(id string) iter.Seq[records.Entry]
	Notify(wake func()) (stop func())
}

// Config says where outages are kept, and how many.
type Config struct {
	Dir string

	// KeepDays counts days of running time. Past it or MaxBytes, the oldest segment goes.
	KeepDays int
	MaxBytes int64

	// Zone decides where a day ends.
	Zone *time.Location
}

// An Archive follows the records and keeps their outages. It is safe for concurrent use.
type Archive struct {
	journal Journal
	dir     folder
	log     *slog.Logger

	changed          wakeup.Signal
	closing, stopped chan struct{}

	// mu is held to read the journal, but never to use a file of the archive.
	mu  sync.Mutex
	cfg Config
	// pieceLimit is maxPieces, except in tests.
	pieceLimit int
	state      *state
	today      dayCache
	segments   []segment // The segments are in order, and end no later than the book begins.
	// unsaved counts the bytes of changes that were read since the last save.
	unsaved int
	// savedAt is the time of the last save, and savedSeq is the last change that it held.
	savedAt  Instant
	savedSeq uint64
	// mustSave is set if the state has something that should not wait for saveInterval.
	mustSave  bool
	stateSize int64
	// readErr is from the last read of the journal, and saveErr from the last save.
	readErr, saveErr error
}

// Open reads what the last run left, and goes on through the journal from where that had got to.
// Call it before this run changes a record or starts the run clock. It needs no write to
// succeed. The caller must call [Archive.Close].
func Open(cfg Config, journal Journal, log *slog.Logger) (*Archive, error) {
	a := &Archive{
		journal: journal, dir: folder(cfg.Dir), log: log, cfg: cfg, pieceLimit: maxPieces,
		changed: wakeup.New(), closing: make(chan struct{}), stopped: make(chan struct{}),
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.loadLocked(); err != nil {
		return nil, fmt.Errorf("open the outages: %w", err)
	}
	journal.KeepAfter(a.state.seq)
	a.beginRunLocked()
	a.changed.Notify()
	go a.run(journal.Notify(a.changed.Notify))
	return a, nil
}

func (a *Archive) loadLocked() (err error) {
	a.state, err = a.dir.loadState(a.log)
	if err != nil {
		return err
	}
	a.segments, err = a.dir.segments()
	if err != nil {
		return err
	}
	if a.state != nil {
		// A segment that is newer than the state was written just before a crash. Reading the journal makes it again.
		a.segments = slices.DeleteFunc(a.segments, func(s segment) bool { return s.to > a.state.book.from })
		return nil
	}
	if len(a.segments) > 0 {
		kept, err := a.dir.setAside("damaged")
		if err != nil {
			return err
		}
		a.log.Error("the outages have lost their state file, so they begin anew; a backup restores them", "kept", kept)
	}
	a.state, a.segments = &state{id: rand.Text(), book: newBook()}, nil
	return nil
}

// beginRunLocked finishes the last run, and sets the archive's clock to go on where that ended.
func (a *Archive) beginRunLocked() {
	s := a.state
	wall, runClock := a.journal.Now()
	storeID, horizon, head := a.journal.Bounds()
	start, isNew := Instant(0), len(s.timeline.stretches) == 0
	canReadOn := !isNew && s.storeID == storeID && horizon <= s.seq && s.seq <= head
	if canReadOn {
		a.catchUpLocked()
		start = a.instantLocked(runClock)
	}
	if !isNew {
		start = max(start, s.timeline.now, s.book.latest) + 1
	}
	isCurrent := canReadOn && s.seq == head
	s.storeID, s.seq, s.base = storeID, head, start-Instant(runClock.Milliseconds())
	s.timeline.start(start, wall)
	if !isCurrent {
		a.adoptRecordsLocked(start, isNew)
	}
	if isNew {
		s.midnight = a.today.midnightBefore(wall.In(a.cfg.Zone))
	}
	a.mustSave = true
}

// adoptRecordsLocked sets the book from the current records. That is needed for a new archive, and
// after a restore or a salvage, when the journal lacks some changes.
func (a *Archive) adoptRecordsLocked(start Instant, isNew bool) {
	book, current := a.state.book, births{}
	for e := range a.journal.Current("") {
		if isNew && e.Seen {
			book.born.note(e.Device, longAgo)
		}
		book.apply(&e, start, start)
		if born, seen := book.born.of(e.Device); seen {
			current.note(e.Device, born)
		}
	}
	book.keepOnly(current)
}

func (a *Archive) instantLocked(runClock time.Duration) Instant {
	return a.state.base + Instant(runClock.Milliseconds())
}

// catchUpLocked reads the journal at least as far as it went when it was called.
func (a *Archive) catchUpLocked() {
	_, _, head := a.journal.Bounds()
	for a.state.seq < head {
		before := a.state.seq
		entries, err := a.journal.After(before)
		if err != nil && a.readErr == nil {
			a.log.Error("cannot read the journal; outages are not kept until it can be", "error", err)
		}
		a.readErr = err
		for e := range entries {
			a.applyLocked(&e)
		}
		if a.state.seq == before {
			return
		}
	}
}

func (a *Archive) applyLocked(e *records.Entry) {
	s, t := a.state, a.instantLocked(e.At)
	s.seq, a.unsaved = e.Seq, a.unsaved+e.Size
	if e.Seen {
		s.timeline.observe(t, e.Time)
		// A day is sealed by the first record of a later day, and not by a timer. Changes from before
		// midnight that were still waiting for a commit then land in their own day.
		if midnight := a.today.midnightBefore(e.Time.In(a.cfg.Zone)); midnight != s.midnight {
			a.sealLocked(t - Instant(e.Time.UnixMilli()-midnight))
			s.midnight, s.book.today = midnight, map[string]int{}
		}
	}
	s.book.apply(e, t, s.timeline.instantOf(e.Time, t))
	// A segment repeats every open piece, so it must hold at least as many finished ones. Otherwise
	// the files of a large fleet that returns would grow with the square of its size.
	if s.book.size >= max(a.pieceLimit, len(s.book.open)) {
		a.sealLocked(s.book.latest)
	}
}

// sealLocked ends a segment at t, or as soon after it as the book allows.
func (a *Archive) sealLocked(t Instant) {
	b := a.state.book
	t = max(t, b.latest)
	if t > b.from {
		a.segments, a.mustSave = append(a.segments, b.seal(t)), true
		a.pruneLocked()
	}
}

// pruneLocked drops the segments that are past a limit, and reports whether there were any.
// Their files go at the next save.
func (a *Archive) pruneLocked() bool {
	var kept []segment
	size, unwritten := 2*a.stateSize, 0
	for _, s := range slices.Backward(a.segments) {
		size, unwritten = size+s.size, unwritten+len(s.unwritten)
		if size > a.cfg.MaxBytes || int64((a.state.timeline.now-s.to)/day) >= int64(a.cfg.KeepDays) {
			break
		}
		if s.unwritten == nil || unwritten <= maxUnwritten || a.saveErr == nil {
			kept = append(kept, s)
		}
	}
	slices.Reverse(kept)
	dropped := len(kept) < len(a.segments)
	a.segments = kept
	return dropped
}

// updateLocked reads the journal and the clocks, and returns the present.
func (a *Archive) updateLocked() Instant {
	a.catchUpLocked()
	wall, runClock := a.journal.Now()
	if a.state.timeline.observe(a.instantLocked(runClock), wall) {
		a.unsaved++ // A step of the wall clock needs saving, as a change does.
	}
	return max(a.state.timeline.now, a.state.book.latest+1)
}

func (a *Archive) run(stopNotifying func()) {
	defer close(a.stopped)
	defer stopNotifying()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-a.changed:
			a.step(false, false)
		case <-ticker.C:
			a.step(true, false)
		case <-a.closing:
			a.step(true, true)
			return
		}
	}
}

// step catches up, and saves if that is due. Only a tick tries a failed save again.
func (a *Archive) step(isTick, isLast bool) {
	a.mu.Lock()
	now := a.updateLocked()
	_, horizon, _ := a.journal.Bounds()
	// A start cannot read on from a seq before the horizon, so such a state is overdue at once.
	overdue := a.unsaved > 0 && (now-a.savedAt >= Instant(saveInterval.Milliseconds()) || a.savedSeq < horizon)
	due := isLast || a.mustSave || a.unsaved >= max(saveAfterBytes, int(a.stateSize)) || overdue
	pruned := isTick && a.pruneLocked()
	if !due && !pruned || a.saveErr != nil && !isTick {
		a.mu.Unlock()
		return
	}
	var encoded []byte
	if due {
		encoded = a.state.encode()
		a.unsaved, a.savedAt, a.savedSeq, a.mustSave, a.stateSize = 0, now, a.state.seq, false, int64(len(encoded))
	}
	segments, savedSeq := slices.Clone(a.segments), a.savedSeq
	a.mu.Unlock()

	a.saved(segments, a.dir.save(segments, encoded))
	// This moves on after a failed save too, or a broken folder would keep the database rewriting its journal.
	a.journal.KeepAfter(savedSeq)
}

// saved records the outcome of a save. After a success, the segments that it wrote leave memory.
func (a *Archive) saved(segments []segment, err error) {
	a.mu.Lock()
	wasFailing := a.saveErr != nil
	a.saveErr, a.mustSave = err, a.mustSave || err != nil
	for i := range a.segments {
		if err == nil && len(segments) > 0 && a.segments[i].to <= segments[len(segments)-1].to {
			a.segments[i].unwritten = nil
		}
	}
	a.mu.Unlock()
	switch {
	case err != nil && !wasFailing:
		a.log.Error("cannot write the outages; they wait in memory", "path", string(a.dir), "error", err)
	case err == nil && wasFailing:
		a.log.Info("the outages are written again", "path", string(a.dir))
	}
}

// SetZone changes where days end from now on.
func (a *Archive) SetZone(zone *time.Location) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cfg.Zone = zone
}

// Zone returns the site's time zone.
func (a *Archive) Zone() *time.Location {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.cfg.Zone
}

// Used returns how many days the archive has been running for, and the bytes that it takes.
func (a *Archive) Used() (days int, bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return int(a.state.timeline.now / day), a.sizeLocked()
}

func (a *Archive) sizeLocked() int64 {
	size := 2 * a.stateSize
	for _, s := range a.segments {
		size += s.size
	}
	return size
}

// Status returns the state of the files.
func (a *Archive) Status() report.OutageArchive {
	a.mu.Lock()
	defer a.mu.Unlock()
	oldest := a.state.book.from
	if len(a.segments) > 0 {
		oldest = a.segments[0].from
	}
	status := report.OutageArchive{Since: a.state.timeline.calendar().Date(oldest), Bytes: a.sizeLocked()}
	for _, err := range []error{a.saveErr, a.readErr} {
		if err != nil {
			status.Problem = err.Error()
		}
	}
	return status
}

// Close reads what is committed and saves it. If the disk hangs it gives up, and the next start
// finds those changes in the journal.
func (a *Archive) Close() {
	close(a.closing)
	select {
	case <-a.stopped:
	case <-time.After(closeTimeout):
		a.log.Warn("gave up waiting for the outages to be written", "path", string(a.dir))
	}
}
