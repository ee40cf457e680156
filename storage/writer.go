package storage

import (
	"time"

	bolt "go.etcd.io/bbolt"
)

// retryInterval is the gap between commits while they fail.
const retryInterval = time.Second

// A batch is one table's share of a commit.
type batch struct {
	table      *Table
	entries    []*Entry
	checkpoint *checkpoint // nil if none is under way
	journal    journal     // the table's, should the commit succeed
}

// write is the only goroutine that writes to the file.
func (s *Store) write() {
	defer close(s.stopped)
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var notBefore time.Time
	for {
		s.mu.Lock()
		due, closing, urgent := s.due, s.closing, len(s.waiters) > 0
		s.mu.Unlock()

		switch wait := max(time.Until(due), time.Until(notBefore)); {
		case closing:
			_ = s.commit() // Close reads the error from the stats
			return
		case urgent, !due.IsZero() && wait <= 0:
			notBefore = time.Now().Add(s.cfg.CommitInterval)
			if s.commit() != nil {
				notBefore = time.Now().Add(retryInterval)
			}
		case due.IsZero():
			<-s.nudge
		default:
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-s.nudge:
			}
		}
	}
}

func (s *Store) dueByLocked(t time.Time) {
	if s.due.IsZero() || t.Before(s.due) {
		s.due = t
		s.wakeWriter()
	}
}

// commit writes every table's backlog in one transaction, then shows it to
// readers.
func (s *Store) commit() error {
	start := time.Now()
	batches, waiters, seq := s.takeBatches()
	var err error
	if len(batches) > 0 {
		var size int64
		if size, err = s.writeBatches(batches, seq); err == nil {
			s.committed(batches, seq, size, time.Since(start))
		} else {
			s.failed(batches, err)
		}
	}
	for _, done := range waiters {
		done <- err
	}
	return err
}

func (s *Store) takeBatches() (batches []batch, waiters []chan error, seq uint64) {
	checkpoints := make([]*checkpoint, len(s.tables))
	for i, t := range s.tables {
		checkpoints[i] = t.planCheckpoint()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, t := range s.tables {
		entries := t.backlog.take()
		if len(entries) == 0 {
			continue
		}
		// Under the same lock: whatever has replaced an entry that the
		// checkpoint drops is then on disk already, or in this batch.
		if cp := checkpoints[i]; cp != nil {
			cp.gather(t)
		}
		batches = append(batches, batch{t, entries, checkpoints[i], t.journal})
	}
	waiters, s.waiters, s.due = s.waiters, nil, time.Time{}
	return batches, waiters, s.seq
}

func (s *Store) writeBatches(batches []batch, seq uint64) (fileSize int64, err error) {
	if err := s.ceiling.reserve(seq); err != nil {
		return 0, err
	}
	err = s.db.Update(func(tx *bolt.Tx) error {
		for i := range batches {
			if err := batches[i].write(tx); err != nil {
				return err
			}
		}
		fileSize = tx.Size()
		if s.cfg.fault != nil {
			return s.cfg.fault()
		}
		return nil
	})
	return fileSize, err
}

func (s *Store) committed(batches []batch, seq uint64, fileSize int64, took time.Duration) {
	s.mu.Lock()
	recovered := s.stats.Err != nil
	s.stats.Commits++
	s.stats.CommitTime += took
	s.stats.Seq, s.stats.FileSize, s.stats.Err = seq, fileSize, nil
	s.mu.Unlock()
	for _, b := range batches {
		b.table.journal = b.journal
		if b.table.cfg.Lag == 0 {
			b.table.apply(b.entries...)
		}
	}
	if recovered {
		s.cfg.Log.Info("commits succeed again", "path", s.cfg.Path)
	}
}

func (s *Store) failed(batches []batch, err error) {
	s.mu.Lock()
	first := s.stats.Err == nil
	s.stats.Failures++
	s.stats.Err = err
	for _, b := range batches {
		b.table.backlog.putBack(b.entries)
	}
	s.dueByLocked(time.Now())
	s.mu.Unlock()
	if first {
		s.cfg.Log.Error("commits are failing; changes are held back and retried every second", "path", s.cfg.Path, "error", err)
	}
}
