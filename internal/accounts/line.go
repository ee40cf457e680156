package accounts

import (
	"container/list"
	"context"
	"sync"
)

// A line admits a few callers at a time. Hosts take turns, and each host's
// callers go in the order they came. One host may fill the whole line, but
// gives up its last places as others arrive.
type line struct {
	limit int // does not change

	mu      sync.Mutex
	free    int              // open slots; 0 while anyone waits
	waiting int              // sum of waiters.Len() over lanes; at most limit
	lanes   map[string]*lane // has a host only while it has a waiter
	turns   list.List        // the values of lanes, the next to be served first
}

type lane struct {
	host    string
	waiters list.List     // holds values of type *waiter
	turn    *list.Element // its element in line.turns
}

type waiter struct {
	lane   *lane
	place  *list.Element // its element in lane.waiters; nil once answered
	answer chan error    // nil hands over a slot
}

func newLine(slots, limit int) *line {
	return &line{limit: limit, free: slots, lanes: map[string]*lane{}}
}

// enter waits for a slot. If it returns nil, the caller must leave.
func (l *line) enter(ctx context.Context, host string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w, err := l.join(host)
	if w == nil {
		return err
	}
	select {
	case err := <-w.answer:
		return err
	case <-ctx.Done():
	}
	l.mu.Lock()
	if w.place != nil {
		l.answerLocked(w, ctx.Err())
	}
	l.mu.Unlock()
	if <-w.answer == nil {
		l.leave() // the slot came just as ctx ended
	}
	return ctx.Err()
}

// join puts a caller in the line. It returns no waiter if the caller gets a slot or an error
// at once.
func (l *line) join(host string) (*waiter, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.free > 0 {
		l.free--
		return nil, nil
	}
	if l.waiting == l.limit && !l.makeRoomLocked(host) {
		return nil, ErrBusy
	}
	own := l.lanes[host]
	if own == nil {
		own = &lane{host: host}
		own.turn = l.turns.PushBack(own)
		l.lanes[host] = own
	}
	w := &waiter{lane: own, answer: make(chan error, 1)}
	w.place = own.waiters.PushBack(w)
	l.waiting++
	return w, nil
}

// makeRoomLocked turns away the last waiter of the longest lane, unless that
// would leave it shorter than host's.
func (l *line) makeRoomLocked(host string) bool {
	var longest *lane
	most := 1
	if own := l.lanes[host]; own != nil {
		most += own.waiters.Len()
	}
	for _, other := range l.lanes {
		if n := other.waiters.Len(); n > most {
			longest, most = other, n
		}
	}
	if longest != nil {
		l.answerLocked(longest.waiters.Back().Value.(*waiter), ErrBusy)
	}
	return longest != nil
}

func (l *line) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == 0 {
		l.free++
		return
	}
	next := l.turns.Front().Value.(*lane)
	l.turns.MoveToBack(next.turn)
	l.answerLocked(next.waiters.Front().Value.(*waiter), nil)
}

func (l *line) answerLocked(w *waiter, err error) {
	w.lane.waiters.Remove(w.place)
	w.place = nil
	l.waiting--
	if w.lane.waiters.Len() == 0 {
		l.turns.Remove(w.lane.turn)
		delete(l.lanes, w.lane.host)
	}
	w.answer <- err
}
