package records

import (
	"sync"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
)

// A Follower keeps something else in step with the records. Its methods are
// called one at a time.
type Follower interface {
	// Reconcile compares everything with the table. It is called first, and again
	// whenever the follower has been too slow to be told of every deletion.
	Reconcile()

	// Apply is given each change since Reconcile began, or each device's newest.
	Apply(report.Change)
}

// A Subscription feeds a [Follower] from a goroutine of its own.
type Subscription struct {
	table    *Table
	follower Follower
	cursor   *Cursor
	changed  wakeup.Signal
	closing  chan struct{}
	wg       sync.WaitGroup
}

// Subscribe returns once f has reconciled for the first time. The caller must
// call [Subscription.Close].
func (t *Table) Subscribe(f Follower) *Subscription {
	s := &Subscription{table: t, follower: f, changed: wakeup.New(), closing: make(chan struct{})}
	s.reconcile()
	s.wg.Go(s.run)
	return s
}

// Close returns once the follower has been given all that is committed.
func (s *Subscription) Close() {
	close(s.closing)
	s.wg.Wait()
}

func (s *Subscription) reconcile() {
	head := s.table.Head()
	s.cursor = s.table.Follow(Position{After: head, DeletedAfter: head}, s.changed.Notify)
	s.follower.Reconcile()
}

func (s *Subscription) run() {
	for {
		select {
		case <-s.changed:
			s.catchUp()
		case <-s.closing:
			s.catchUp()
			s.cursor.Close()
			return
		}
	}
}

func (s *Subscription) catchUp() {
	for {
		changes, err := s.cursor.Next()
		if err != nil {
			s.cursor.Close()
			s.reconcile()
			continue
		}
		if len(changes) == 0 {
			return
		}
		for _, c := range changes {
			s.follower.Apply(c)
		}
	}
}
