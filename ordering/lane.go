package ordering

import (
	"maps"
	"sync"
	"time"
)

// A lane holds the unfinished tasks of one key. It is either in the ready queue
// or with one worker, which is what keeps a key's tasks from overlapping.
type lane[K comparable, T any] struct {
	// The worker that holds the lane reads these two without the pool's lock.
	key  K
	task T // task is the one that is ready or running.

	first, last *link[T] // the blocked tasks, oldest first
	blocked     int      // the length of that list

	next    *lane[K, T]   // in the ready queue
	readyAt time.Duration // when it joined the ready queue
}

type link[T any] struct {
	task T
	next *link[T]
}

// laneTable finds the lane of a key. The pool's lock guards it.
type laneTable[K comparable, T any] struct {
	byKey   map[K]*lane[K, T] // has a key only while its task is ready or running
	peak    int               // the most keys that this map has held
	recent  int               // recent is the most keys held since the pool last set its shrinkAlarm.
	blocked int               // sum of blocked over byKey

	// Unlike a free list, a sync.Pool serves a load of any depth and still lets
	// the collector take what a burst left behind.
	spareLanes, spareLinks sync.Pool
}

// Go maps never shrink, so one that has emptied out is replaced.
const (
	shrinkAbove = 4096        // a smaller map is not worth growing again
	shrinkRatio = 32          // keeps the copy, made under the pool's lock, short
	shrinkAfter = time.Second // bursts closer than this reuse the map
)

func (t *laneTable[K, T]) open(key K, task T) *lane[K, T] {
	l := reuse[lane[K, T]](&t.spareLanes)
	l.key, l.task = key, task
	t.byKey[key] = l
	t.peak = max(t.peak, len(t.byKey))
	t.recent = max(t.recent, len(t.byKey))
	return l
}

func (t *laneTable[K, T]) block(l *lane[K, T], task T) {
	n := reuse[link[T]](&t.spareLinks)
	n.task = task
	if l.first == nil {
		l.first = n
	} else {
		l.last.next = n
	}
	l.last = n
	l.blocked++
	t.blocked++
}

// advance replaces l's finished task with its oldest blocked one. If there is
// none it reports false, and l must not be used again.
func (t *laneTable[K, T]) advance(l *lane[K, T]) bool {
	n := l.first
	if n == nil {
		delete(t.byKey, l.key)
		recycle(&t.spareLanes, l)
		return false
	}
	l.task, l.first = n.task, n.next
	if l.first == nil {
		l.last = nil
	}
	l.blocked--
	t.blocked--
	recycle(&t.spareLinks, n)
	return true
}

// oversized reports whether the map is far too large for n keys.
func (t *laneTable[K, T]) oversized(n int) bool {
	return t.peak > shrinkAbove && n < t.peak/shrinkRatio
}

func (t *laneTable[K, T]) shrink() {
	// maps.Clone would keep the old capacity.
	small := make(map[K]*lane[K, T], len(t.byKey))
	maps.Copy(small, t.byKey)
	t.byKey, t.peak = small, len(small)
}

func reuse[V any](spares *sync.Pool) *V {
	if v, ok := spares.Get().(*V); ok {
		return v
	}
	return new(V)
}

// recycle zeroes v first, so that a spare keeps no key or task alive.
func recycle[V any](spares *sync.Pool, v *V) {
	var zero V
	*v = zero
	spares.Put(v)
}

// laneQueue is the line of lanes that wait for a worker, oldest first.
type laneQueue[K comparable, T any] struct {
	first, last *lane[K, T]
	len         int
}

func (q *laneQueue[K, T]) push(l *lane[K, T], now time.Duration) {
	l.readyAt = now
	if q.first == nil {
		q.first = l
	} else {
		q.last.next = l
	}
	q.last = l
	q.len++
}

// pop needs a queue that is not empty.
func (q *laneQueue[K, T]) pop() *lane[K, T] {
	l := q.first
	q.first, l.next = l.next, nil
	if q.first == nil {
		q.last = nil
	}
	q.len--
	return l
}
