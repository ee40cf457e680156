package storage

import (
	"errors"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// retryInterval is the gap between commits while they fail.
const retryInterval = time.Second

// A commit is one transaction's work.
type commit struct {
	batches  []batch
	manifest manifest
	fileSize int64
}

// A batch is one table's share of a commit.
type batch struct {
	table      *Table
	entries    []*Entry
	checkpoint *checkpoint // nil if no checkpoint is under way
	journal    journal     // becomes the table's if the commit succeeds
}

// write is the only goroutine that writes to the file.
func (s *Store) write() {
	defer close(s.stopped)
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var notBefore time.Time
	for {
		s.mu.Lock()
		due, closing, urgent := s.due, s.closing, s.nextSync != nil && s.nextSync.urgent && s.stats.Err == nil
		s.mu.Unlock()

		switch wait := max(time.Until(due), time.Until(notBefore)); {
		case closing:
			s.closeErr = s.closeFiles()
			return
		case urgent, !due.IsZero() && wait <= 0:
			notBefore = time.Now().Add(s.cfg.CommitInterval)
			if s.flush() != nil {
				notBefore = time.Now().Add(retryInterval)
			}
		case due.IsZero():
			<-s.wake
		default:
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-s.wake:
			}
		}
	}
}

// dueWithinLocked makes sure that a commit is due no later than lag from now.
func (s *Store) dueWithinLocked(lag time.Duration) {
	// A change without a lag is due at once. Any time in the past says so, and saves reading the clock.
	t := time.Unix(0, 0)
	if lag > 0 {
		t = time.Now().Add(lag)
	}
	if s.due.IsZero() || t.Before(s.due) {
		s.due = t
		s.wake.Notify()
	}
}

// flush commits every table's backlog, and answers the calls of Sync.
func (s *Store) flush() error {
	s.mu.Lock()
	request, failing := s.nextSync, s.stats.Err != nil
	s.nextSync, s.busySince = nil, time.Now()
	s.flushes.begun++
	s.mu.Unlock()

	err := s.retryLastSync()
	if err == nil {
		err = s.commitBacklog(failing)
	}
	if err == nil {
		s.succeeded()
	} else {
		s.failed(err)
	}

	s.mu.Lock()
	s.busySince, s.writingBytes = time.Time{}, 0
	s.mu.Unlock()
	if request != nil {
		request.err = err
		close(request.done)
	}
	return err
}

// closeFiles makes the last commit and closes the files. It runs in the writer, so
// that Close need not hang with the disk.
func (s *Store) closeFiles() error {
	err := s.flush()
	s.mu.Lock()
	seq := s.stats.Seq
	s.busySince = time.Now()
	s.mu.Unlock()
	if err == nil && seq < s.ceiling.limit {
		// Give the rest of the block back, so that an orderly restart leaves no gap.
		err = s.ceiling.set(seq)
	}
	err = errors.Join(err, s.ceiling.close(), s.db.Close())
	s.mu.Lock()
	s.busySince = time.Time{}
	s.mu.Unlock()
	return err
}

// commitBacklog writes one transaction, then shows it to readers. While commits
// fail it does so even if the backlog has come to nothing, to learn if they still do.
func (s *Store) commitBacklog(failing bool) error {
	start := time.Now()
	checkpoints := s.planCheckpoints()
	if checkpoints != nil {
		defer s.rewriting.Unlock()
	}
	c := s.takeBatches(checkpoints)
	if len(c.batches) == 0 && !failing {
		return nil
	}
	inFile, err := s.writeCommit(c)
	switch {
	case err == nil:
		s.committed(c, time.Since(start))
	case inFile:
		s.unsynced = c
	default:
		s.mu.Lock()
		for _, b := range c.batches {
			b.table.backlog.putBack(b.entries)
		}
		s.mu.Unlock()
	}
	return err
}

// planCheckpoints returns the part of each table's checkpoint that the next commit is to
// carry. Unless it returns nil, the caller must unlock s.rewriting.
func (s *Store) planCheckpoints() map[*Table]*checkpoint {
	if !slices.ContainsFunc(s.tables, (*Table).needsCheckpoint) || !s.rewriting.TryLock() {
		return nil
	}
	checkpoints := map[*Table]*checkpoint{}
	for _, t := range s.tables {
		checkpoints[t] = t.planCheckpoint()
	}
	return checkpoints
}

func (s *Store) takeBatches(checkpoints map[*Table]*checkpoint) *commit {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &commit{manifest: manifest{s.manifest.id, s.seq, maps.Clone(s.manifest.summaries)}}
	for _, t := range s.tables {
		s.writingBytes += t.backlog.bytes
		entries := t.backlog.take()
		if len(entries) == 0 {
			continue
		}
		// This must happen under the same lock as taking the backlog. Whatever has replaced an
		// entry that the checkpoint drops is then on disk already, or in this batch.
		if cp := checkpoints[t]; cp != nil {
			cp.gather(t, s.seq)
		}
		c.batches = append(c.batches, batch{t, entries, checkpoints[t], t.journal})
	}
	// A request that has come since this flush began needs the next one, which must stay due.
	if s.nextSync == nil {
		s.due = time.Time{}
	}
	return c
}

// writeCommit reports whether bbolt has the commit, which it may despite an error.
func (s *Store) writeCommit(c *commit) (inFile bool, err error) {
	if err := s.ceiling.reserve(c.manifest.seq); err != nil {
		return false, err
	}
	id := -1
	err = s.update(func(tx *bolt.Tx) error {
		for i := range c.batches {
			b := &c.batches[i]
			if err := b.write(tx); err != nil {
				return err
			}
			c.manifest.summaries[b.table.cfg.Name] = b.journal.summary
		}
		id = tx.ID()
		return c.manifest.write(tx)
	})
	// If even this fails, the database is unusable and the answer does not matter.
	_ = s.view(func(tx *bolt.Tx) error {
		inFile, c.fileSize = tx.ID() == id, tx.Size()
		return nil
	})
	return inFile, err
}

func (s *Store) update(write func(*bolt.Tx) error) error {
	err := s.db.Update(func(tx *bolt.Tx) error {
		if err := write(tx); err != nil {
			return err
		}
		return s.cfg.faultAt("write")
	})
	if err != nil {
		return err
	}
	return s.cfg.faultAt("last sync")
}

// retryLastSync finishes a commit of which only the last sync failed. bbolt builds on such a
// commit, so it must not be written again, although the disk may still have the commit before
// it. An empty transaction writes only the header again, and so harms neither of the two.
func (s *Store) retryLastSync() error {
	if s.unsynced == nil {
		return nil
	}
	start := time.Now()
	// After that failure bbolt no longer knows which pages earlier read transactions still
	// use, so they have to end first.
	s.viewing.Lock()
	err := s.update(func(*bolt.Tx) error { return nil })
	s.viewing.Unlock()
	if err == nil {
		s.committed(s.unsynced, time.Since(start))
		s.unsynced = nil
	}
	return err
}

func (s *Store) committed(c *commit, took time.Duration) {
	if s.cfg.OnCommit != nil {
		s.cfg.OnCommit(took)
	}
	s.manifest = c.manifest
	s.ceiling.raiseFloor(c.manifest.seq)
	s.mu.Lock()
	s.stats.Commits++
	s.stats.Seq, s.stats.FileSize = c.manifest.seq, c.fileSize
	s.mu.Unlock()
	for _, b := range c.batches {
		b.table.journal = b.journal
		if b.table.cfg.Lag == 0 {
			b.table.apply(b.entries...)
		}
		if b.checkpoint != nil {
			s.releasePages()
		}
	}
}

func (s *Store) succeeded() {
	s.mu.Lock()
	recovered := s.stats.Err != nil
	s.stats.Err, s.flushes.succeeded = nil, s.flushes.begun
	flush := s.flushes.succeeded
	s.mu.Unlock()
	for _, t := range s.tables {
		t.reveal(flush)
	}
	if recovered {
		s.cfg.Log.Info("commits succeed again", "path", s.cfg.Path)
	}
}

func (s *Store) failed(err error) {
	s.releasePages() // bbolt reads every page to roll back
	s.mu.Lock()
	first := s.stats.Err == nil
	s.stats.Failures++
	s.stats.Err = err
	for _, t := range s.tables {
		t.trimBacklogLocked(s.unsynced.entriesOf(t))
	}
	s.dueWithinLocked(0)
	s.mu.Unlock()
	if first {
		s.cfg.Log.Error("commits are failing; changes are held back and retried every second", "path", s.cfg.Path, "error", err)
	}
}

// entriesOf returns the table's entries in c, which may be nil.
func (c *commit) entriesOf(t *Table) []*Entry {
	if c != nil {
		for _, b := range c.batches {
			if b.table == t {
				return b.entries
			}
		}
	}
	return nil
}
