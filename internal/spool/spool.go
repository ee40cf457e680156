// Package spool is a queue of messages that overflows from memory to disk.
//
// # Guarantees
//
//   - Messages come out in the order in which they went in, until they are
//     acknowledged. After a crash some that were acknowledged come out again.
//   - Put never waits for the disk.
//   - A message is on disk about a second after Put. While all messages are
//     acknowledged sooner than that, nothing is written.
//   - The files stay within MaxBytes, and memory does not grow with them. To
//     make room the oldest messages are dropped, and counted.
//   - A damaged file loses its messages from the damage on, and no others.
//   - A file of a newer format, or one that may not be read, is refused and left untouched.
package spool

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// patience is how long a message waits in memory for its acknowledgement.
	patience = time.Second

	// Messages are written early once they take crowded bytes of memory. If the
	// disk fails or cannot keep up, the oldest are dropped past maxMemory.
	crowded   = 4 << 20
	maxMemory = 16 << 20
)

// Config describes a spool.
type Config struct {
	Dir      string // made when it is first needed; for one spool at a time
	MaxBytes int64
	Log      *slog.Logger

	write func(path string, offset int64, b []byte) error // replaced by tests
	read  func(path string) ([]byte, error)               // likewise
}

// A Message is what the spool holds. Its Payload is shared, and must not change.
type Message struct {
	Number  uint64 // set by Put; rises from 1, with gaps
	Topic   string
	Payload []byte
	Retain  bool
}

// A Spool is an open queue. Its methods are safe for concurrent use, except that
// there is one caller of [Spool.Next] at a time.
type Spool struct {
	cfg     Config
	ready   chan struct{}
	look    chan struct{} // has the writer look again
	closing chan struct{}
	wg      sync.WaitGroup

	tail    *segment  // the writer's: the segment that it may append to, or nil
	failing bool      // the writer's
	loaded  []Message // the reader's: the segment that it read last

	// The queue is segments, then writing, then waiting.
	mu       sync.Mutex
	segments []*segment
	writing  batch // on its way to the disk
	waiting  batch
	last     uint64 // the latest Number
	done     uint64 // messages up to here are acknowledged or dropped
	dropped  uint64
}

// Stats is a spool's state at one moment.
type Stats struct {
	Messages int    // not acknowledged, in memory or on disk
	Bytes    int64  // on disk
	Dropped  uint64 // since Open
}

// Open reads what an earlier run left in cfg.Dir. It needs no write to succeed.
func Open(cfg Config) (*Spool, error) {
	if cfg.write == nil {
		cfg.write = writeAt
	}
	if cfg.read == nil {
		cfg.read = os.ReadFile
	}
	s := &Spool{cfg: cfg, ready: make(chan struct{}, 1), look: make(chan struct{}, 1), closing: make(chan struct{})}
	if err := s.load(); err != nil {
		return nil, fmt.Errorf("open the spool: %w", err)
	}
	s.wg.Go(s.run)
	return s, nil
}

// Put adds a message at the end.
func (s *Spool) Put(m Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	m.Number = s.last
	s.waiting.add(m, time.Now())
	for s.waiting.bytes > maxMemory && len(s.waiting.messages) > 1 {
		s.waiting.dropThrough(s.waiting.messages[0].Number)
		s.dropped++
	}
	if len(s.waiting.messages) == 1 || s.waiting.bytes >= crowded {
		signal(s.look)
	}
	signal(s.ready)
}

// Ready is sent a value when [Spool.Next] may have more to return.
func (s *Spool) Ready() <-chan struct{} { return s.ready }

// Next returns the first message after a Number that is not acknowledged. While
// the process is out of file descriptors it may find none, so ask again later.
func (s *Spool) Next(after uint64) (Message, bool) {
	for {
		s.mu.Lock()
		after = max(after, s.done)
		seg := s.segmentAfterLocked(after)
		if seg == nil {
			m, ok := s.writing.after(after)
			if !ok {
				m, ok = s.waiting.after(after)
			}
			s.mu.Unlock()
			s.loaded = nil
			return m, ok
		}
		view := *seg
		s.mu.Unlock()

		m, err := s.read(view, max(after+1, view.first))
		if err == nil || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			return m, err == nil
		}
		s.cutShort(seg, len(s.loaded))
	}
}

// Ack removes the messages up to a Number.
func (s *Spool) Ack(number uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done = max(s.done, number)
	s.writing.dropThrough(number)
	s.waiting.dropThrough(number)
	if len(s.segments) > 0 && s.segments[0].last() <= s.done {
		signal(s.look)
	}
}

// Stats returns the spool's size and losses.
func (s *Spool) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{Messages: len(s.writing.messages) + len(s.waiting.messages), Dropped: s.dropped}
	for _, seg := range s.segments {
		stats.Messages += seg.countAfter(s.done)
		stats.Bytes += seg.size
	}
	return stats
}

// Close writes what is still in memory, and logs it if that fails.
func (s *Spool) Close() {
	close(s.closing)
	s.wg.Wait()
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
