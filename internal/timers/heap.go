package timers

import (
	"container/heap"
	"time"
)

// A Heap orders timers like a [Queue], but fires none: its user asks which are due.
// The zero value is empty. It serves one goroutine at a time.
type Heap[T any] struct{ timers timerHeap[T] }

// Set makes t due at a time, instead of when it would have been.
func (h *Heap[T]) Set(t *Timer[T], at time.Duration) {
	t.at = at
	if t.place == 0 {
		heap.Push(&h.timers, t)
	} else {
		heap.Fix(&h.timers, t.place-1)
	}
}

// Stop takes t out, if it is in the heap.
func (h *Heap[T]) Stop(t *Timer[T]) {
	if t.place == 0 {
		return
	}
	heap.Remove(&h.timers, t.place-1)
	if len(h.timers) == 0 {
		h.timers = nil // This gives back the room that a burst took.
	}
}

// Due reports whether a timer's time has come.
func (h *Heap[T]) Due(now time.Duration) bool { return len(h.timers) > 0 && h.timers[0].at <= now }

// Pop takes out the first timer, and returns its owner. The heap must not be empty.
func (h *Heap[T]) Pop() T {
	t := h.timers[0]
	h.Stop(t)
	return t.Owner
}
