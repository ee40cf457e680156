// Package eventlog is an append-only log of checksummed events, in segment files. It
// holds its newest events in memory, so it can serve as a queue that overflows to disk.
//
// # Guarantees
//
//   - Each [Reader] gets the events in the order in which they were appended.
//   - An event is kept until every reader has acknowledged it, or a limit drops it.
//     After a crash, some that were acknowledged are there again.
//   - Append never waits for the disk.
//   - An event is on disk about a second after Append, or when Sync returns. While
//     all events are acknowledged sooner than that, nothing is written.
//   - The files stay within MaxBytes and MaxAge, and take 0.4% of their size in memory.
//     The oldest events are dropped first, and are counted.
//   - A damaged file loses its events from the damage on, and no others.
//   - A file of a newer format, or one that may not be read, is refused and left untouched.
package eventlog

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"example.com/rollcall/internal/wakeup"
)

const (
	// writeDelay is how long an event waits in memory for its acknowledgements.
	writeDelay = time.Second

	defaultMaxMemory = 16 << 20
)

// Config describes a log.
type Config struct {
	// Name is what errors and log lines call the log, such as "spool".
	Name string

	// Dir is made when it is first needed. Only one log may use it at a time.
	Dir string

	// MaxBytes caps the files. Past it the oldest file is dropped.
	MaxBytes int64

	// Overdraft is how far the files may go past MaxBytes before one is dropped. It is for an
	// owner that keeps to MaxBytes itself, by discarding, and knows better what can go.
	Overdraft int64

	// MaxAge, if set, drops a file once its newest event is this old, which can be a
	// sixteenth late for its oldest. After a restart a file's age is read from its
	// modification time.
	MaxAge time.Duration

	// Version, if set, is the format that new files are marked with, and the newest that
	// is read. Raise it above 1 when an older rollcall would misread the events.
	Version uint64

	// MaxMemory caps the events that wait to be written, and is 16 MiB if it is zero. They
	// are written early once they take a quarter of it, on a full disk in place of the oldest
	// files. If the disk fails or cannot keep up, the oldest are dropped past it.
	MaxMemory int

	Log *slog.Logger

	// Tests replace these to make the disk fail.
	write func(path string, offset int64, b []byte) error
	open  func(path string) (*os.File, error)
}

// An Event is one entry of a log. Its Data is shared, and must not be changed.
type Event struct {
	Number uint64 // rises from 1, with gaps
	Data   []byte
}

// A Log is an open log. Its methods are safe for concurrent use.
type Log struct {
	cfg     Config
	wake    wakeup.Signal // tells the writer that it may have work
	closing chan struct{}
	stopped chan struct{}
	recent  atomic.Pointer[[]Event] // what Read last took from a file; never empty

	// The events are in segments, then in writing, then in waiting.
	mu        sync.Mutex
	segments  []*segment
	writing   batch // the events that the writer has taken
	waiting   batch
	readers   readerHeap
	nextSync  *syncRequest // nil unless Sync was called since the last flush began
	last      uint64       // the latest Number
	discarded uint64       // events up to here are acknowledged by all, or dropped
	dropped   uint64
	writeErr  error // writeErr is why the last flush failed, for as long as events wait to be written.
}

// A syncRequest is shared by all calls of Sync that wait for the same flush.
type syncRequest struct {
	done chan struct{} // closed once err is set
	err  error
}

// Stats is a log's state at one moment.
type Stats struct {
	Events  int    // those that are kept, in memory or on disk
	Bytes   int64  // the size of the files
	Dropped uint64 // events that were lost to a limit or to damage, since Open
}

// Open reads what an earlier process left in cfg.Dir. It needs no write to succeed.
func Open(cfg Config) (*Log, error) {
	cfg.Version = max(cfg.Version, version)
	if cfg.write == nil {
		cfg.write = writeAt
	}
	if cfg.open == nil {
		cfg.open = os.Open
	}
	cfg.MaxMemory = cmp.Or(cfg.MaxMemory, defaultMaxMemory)
	segments, err := loadSegments(cfg)
	if err != nil {
		return nil, fmt.Errorf("open the %s: %w", cfg.Name, err)
	}
	l := &Log{cfg: cfg, segments: segments, wake: wakeup.New(), closing: make(chan struct{}), stopped: make(chan struct{})}
	for _, seg := range segments {
		l.discarded = max(l.discarded, seg.discarded)
		l.last = max(l.last, seg.discarded, seg.first, seg.last())
	}
	go (&writer{log: l}).run()
	return l, nil
}

// Append adds events with consecutive numbers, and returns the log's latest number. It
// keeps the slices, which must not be changed. It does not wake readers.
func (l *Log) Append(events ...[]byte) (last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasEmpty, now := len(l.waiting.events) == 0, time.Now()
	for _, data := range events {
		l.last++
		l.waiting.add(Event{l.last, data}, now)
	}
	for l.waiting.bytes > l.cfg.MaxMemory && len(l.waiting.events) > 1 {
		l.waiting.dropThrough(l.waiting.events[0].Number)
		l.dropped++
	}
	if wasEmpty || l.waiting.bytes >= l.earlyWriteBytes() {
		l.wake.Notify()
	}
	return l.last
}

func (l *Log) earlyWriteBytes() int { return l.cfg.MaxMemory / 4 }

// Sync returns nil once each event so far is on disk, acknowledged by all, or counted
// as dropped. While writes fail, it returns the error of the next retry. If ctx ends
// first, as with a hung disk, the write goes on.
func (l *Log) Sync(ctx context.Context) error {
	l.mu.Lock()
	if l.nextSync == nil {
		l.nextSync = &syncRequest{done: make(chan struct{})}
	}
	request := l.nextSync
	l.mu.Unlock()
	l.wake.Notify()

	var err error
	select {
	case <-request.done:
		err = request.err
	case <-l.stopped:
		err = os.ErrClosed
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("sync the %s: %w", l.cfg.Name, err)
	}
	return nil
}

// Discard lets go of the events up to a number, as if every reader had acknowledged them.
func (l *Log) Discard(through uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.discardLocked(min(through, l.last))
}

// Stats returns the log's size and losses.
func (l *Log) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := Stats{Events: len(l.writing.events) + len(l.waiting.events), Dropped: l.dropped}
	for _, seg := range l.segments {
		stats.Events += seg.countAfter(l.discarded)
		stats.Bytes += seg.size
	}
	return stats
}

// Err returns why the events in memory cannot be written, or nil.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writeErr == nil {
		return nil
	}
	return fmt.Errorf("write the %s: %w", l.cfg.Name, l.writeErr)
}

// Close writes what is still in memory. It logs a warning if that fails, or if ctx
// ends first.
func (l *Log) Close(ctx context.Context) {
	close(l.closing)
	select {
	case <-l.stopped:
	case <-ctx.Done():
		l.cfg.Log.Warn("the disk does not answer; the " + l.cfg.Name + "'s newest messages may be lost")
	}
}

// discardAcknowledgedLocked lets go of the events that every reader has acknowledged.
func (l *Log) discardAcknowledgedLocked() {
	if len(l.readers) > 0 {
		l.discardLocked(l.readers[0].position)
	}
}

func (l *Log) discardLocked(through uint64) {
	l.discarded = max(l.discarded, through)
	l.writing.dropThrough(l.discarded)
	l.waiting.dropThrough(l.discarded)
	if len(l.segments) > 0 && l.segments[0].last() <= l.discarded {
		l.wake.Notify()
	}
}

// segmentAfterLocked returns the first segment with an event after number, or nil.
func (l *Log) segmentAfterLocked(number uint64) *segment {
	later := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].first > number })
	for _, seg := range l.segments[max(later-1, 0):] {
		if seg.countAfter(number) > 0 {
			return seg
		}
	}
	return nil
}

// giveUpFrom counts a segment's events as lost, from the first that cannot be read.
func (l *Log) giveUpFrom(seg *segment, unreadable uint64) {
	l.mu.Lock()
	// Nothing more is lost if the writer has dropped the segment meanwhile.
	lost := seg.countAfter(l.discarded)
	seg.count = min(seg.count, int(unreadable-seg.first))
	lost -= seg.countAfter(l.discarded)
	l.dropped += uint64(lost)
	l.mu.Unlock()
	l.wake.Notify()
	if lost > 0 {
		l.cfg.Log.Warn("part of the "+l.cfg.Name+" is lost", "path", seg.path, "lost", lost)
	}
}
