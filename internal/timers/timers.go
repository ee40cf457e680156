// Package timers keeps a million deadlines behind one runtime timer, on the
// monotonic clock. Runtime timers would each fire in a goroutine of their own,
// all at once when a fleet falls silent.
package timers

import (
	"container/heap"
	"sync"
	"time"
)

// slice is how many timers fire before others get the lock.
const slice = 1024

// PostponeInterval is how soon a timer that was postponed is tried again.
const PostponeInterval = 100 * time.Millisecond

// A Timer is one deadline. It is meant to be a field of its Owner.
type Timer[T any] struct {
	Owner T

	at    time.Duration
	place int // in the heap, plus one; zero while stopped
}

// A Queue fires timers in the order of their deadlines. It has no lock of its
// own: every method but Now needs the one given to [New].
type Queue[T any] struct {
	// Postpone, if set, holds back the timers that are due for as long as it returns true.
	// Set it before the first timer.
	Postpone func() bool

	lock  sync.Locker
	fire  func(T)
	clock *Clock

	timers timerHeap[T]
	alarm  *time.Timer   // nil while it is not set
	at     time.Duration // when it rings: not after the first deadline
	closed bool
}

// New returns a queue whose deadlines are times on clock. Fire is called with
// lock held.
func New[T any](clock *Clock, lock sync.Locker, fire func(T)) *Queue[T] {
	return &Queue[T]{lock: lock, fire: fire, clock: clock}
}

// Now reads the queue's clock, which setting the date does not move.
func (q *Queue[T]) Now() time.Duration { return q.clock.Now() }

// Set makes t fire when the clock reads at, instead of when it would have.
func (q *Queue[T]) Set(t *Timer[T], at time.Duration) {
	t.at = at
	if t.place == 0 {
		heap.Push(&q.timers, t)
	} else {
		heap.Fix(&q.timers, t.place-1)
	}
	q.arm()
}

// Stop keeps t from firing.
func (q *Queue[T]) Stop(t *Timer[T]) {
	if t.place != 0 {
		heap.Remove(&q.timers, t.place-1)
	}
}

// Close keeps all timers from firing, for good.
func (q *Queue[T]) Close() {
	q.closed = true
	if q.alarm != nil {
		q.alarm.Stop()
	}
}

func (q *Queue[T]) arm() {
	if q.closed || len(q.timers) == 0 || q.alarm != nil && q.at <= q.timers[0].at {
		return
	}
	q.at = q.timers[0].at
	if q.alarm == nil {
		q.alarm = time.AfterFunc(q.at-q.Now(), q.ring)
	} else {
		q.alarm.Reset(q.at - q.Now())
	}
}

func (q *Queue[T]) ring() {
	q.lock.Lock()
	defer q.lock.Unlock()
	if !q.closed && q.alarm != nil && q.Postpone != nil && q.Postpone() {
		q.alarm.Reset(PostponeInterval)
		return
	}
	now := q.Now()
	for n := 0; n < slice && !q.closed && len(q.timers) > 0 && q.timers[0].at <= now; n++ {
		t := q.timers[0]
		q.Stop(t)
		q.fire(t.Owner)
	}
	if q.alarm != nil {
		q.alarm.Stop()
		q.alarm = nil
	}
	q.arm()
}

type timerHeap[T any] []*Timer[T]

func (h *timerHeap[T]) Len() int           { return len(*h) }
func (h *timerHeap[T]) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }

func (h *timerHeap[T]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = i+1, j+1
}

func (h *timerHeap[T]) Push(x any) {
	t := x.(*Timer[T])
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timerHeap[T]) Pop() any {
	s := *h
	t := s[len(s)-1]
	s[len(s)-1], t.place, *h = nil, 0, s[:len(s)-1]
	return t
}
