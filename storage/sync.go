package storage

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A dying card often hangs instead of returning an error. These limits say how
// long one commit may take before each kind of caller stops waiting for it.
const (
	// syncTimeout is short, since a client may be waiting for its CONNACK. The
	// commit goes on, so nothing is lost if the disk is only slow.
	syncTimeout = 3 * time.Second

	// closeTimeout is longer, since the process is about to exit and would lose
	// the commit. It grows by a second for each closeRate bytes to be written.
	closeTimeout = 10 * time.Second
	closeRate    = 1 << 20

	// stallTime is when [Store.Stats] starts to report the commit as a fault.
	stallTime = 30 * time.Second
)

var errStalled = errors.New("a commit has been waiting for the disk")

func stalledFor(d time.Duration) error {
	return fmt.Errorf("%w for %v", errStalled, d.Truncate(time.Second))
}

// A syncRequest is shared by all calls of Sync that wait for the same flush, so
// they take no more memory however many there are.
type syncRequest struct {
	flush uint64        // the number of the flush that answers it
	done  chan struct{} // closed once err is set
	err   error
	// urgent is set if a caller does not want to wait for CommitInterval.
	urgent bool
}

// Sync commits the backlog now, whatever CommitInterval and Lag say, and
// returns that commit's error. While commits fail, it waits for the next retry.
//
// Once a commit has taken three seconds, Sync returns an error, and so do later
// calls, at once, until that commit ends. The changes are still committed if
// the disk comes back.
func (s *Store) Sync() error { return s.sync(context.Background(), true) }

// AwaitCommit is like [Store.Sync], but keeps to CommitInterval: it waits for the next
// commit that is allowed, or until ctx ends. Use it for whatever clients can ask for, or
// they could wear out the disk.
func (s *Store) AwaitCommit(ctx context.Context) error { return s.sync(ctx, false) }

func (s *Store) sync(ctx context.Context, urgent bool) error {
	request, err := s.requestSync(urgent)
	if request == nil {
		return err
	}
	err = s.awaitWriter(ctx, request.done, syncTimeout)
	if err == nil {
		return request.err
	}
	if errors.Is(err, errStalled) {
		s.noteOverdue(request.flush)
	}
	return err
}

// requestSync returns nil if there is nothing to wait for.
func (s *Store) requestSync(urgent bool) (*syncRequest, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closing:
		return nil, errClosed
	case !urgent && s.due.IsZero() && s.busySince.IsZero() && s.stats.Err == nil:
		return nil, nil
	case s.nextSync == nil:
		s.nextSync = &syncRequest{flush: s.flushes.begun + 1, done: make(chan struct{})}
	}
	s.nextSync.urgent = s.nextSync.urgent || urgent
	if !urgent {
		s.dueWithinLocked(0)
	}
	s.wake.Notify()
	return s.nextSync, nil
}

// awaitWriter waits until the writer closes done. It gives up once the writer has
// spent limit on one write, counted from the start of that write.
func (s *Store) awaitWriter(ctx context.Context, done <-chan struct{}, limit time.Duration) error {
	for {
		s.mu.Lock()
		busy := s.busyForLocked()
		s.mu.Unlock()
		if busy >= limit {
			return stalledFor(busy)
		}
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(limit - busy):
		}
	}
}

// busyForLocked returns how long the writer has been at its current write.
func (s *Store) busyForLocked() time.Duration {
	if s.busySince.IsZero() {
		return 0
	}
	return time.Since(s.busySince)
}

// noteOverdue records that a call of Sync stopped waiting for a flush.
func (s *Store) noteOverdue(flush uint64) {
	s.mu.Lock()
	first := s.flushes.overdue <= s.flushes.succeeded
	s.flushes.overdue = max(s.flushes.overdue, flush)
	s.mu.Unlock()
	if first {
		s.cfg.Log.Warn("a commit is slow or has hung; going on without waiting for it", "path", s.cfg.Path)
	}
}

// flushCounts numbers the writer's attempts to commit the backlog, from 1.
type flushCounts struct {
	begun     uint64 // the latest that has begun
	succeeded uint64 // the latest that has succeeded
	overdue   uint64 // the latest that a call of Sync stopped waiting for
}
