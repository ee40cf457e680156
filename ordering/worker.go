package ordering

import (
	"errors"
	"log/slog"
	"runtime/debug"
	"time"
)

var errGoexit = errors.New("task called runtime.Goexit")

// A worker is given its lane under the pool's lock; it does not wake up and
// look for one. That is why admission cannot depend on the scheduler.
type worker[K comparable, T any] struct {
	inbox chan *lane[K, T] // has room whenever the worker is idle; closed to retire it
	since time.Duration    // when it took its task or fell idle; guarded by the pool's lock
}

func (w *worker[K, T]) hand(l *lane[K, T], now time.Duration) {
	w.since = now
	w.inbox <- l
}

// addWorkerLocked starts a worker on the oldest ready task, or idle if there is none.
func (p *Pool[K, T]) addWorkerLocked(now time.Duration) {
	w := &worker[K, T]{inbox: make(chan *lane[K, T], 1), since: now}
	p.workers[w] = struct{}{}
	if p.ready.len > 0 {
		w.hand(p.ready.pop(), now)
	} else {
		p.idle = append(p.idle, w)
	}
	p.starting.Add(1)
	p.wg.Go(func() {
		p.starting.Add(-1)
		p.work(w, <-w.inbox)
	})
}

// popIdleLocked takes the worker that fell idle last. Taking turns instead
// would let a trickle of work keep every worker from retiring.
func (p *Pool[K, T]) popIdleLocked() *worker[K, T] {
	last := len(p.idle) - 1
	w := p.idle[last]
	p.idle[last] = nil
	p.idle = p.idle[:last]
	return w
}

// work runs l's task, and then others until w retires.
func (p *Pool[K, T]) work(w *worker[K, T], l *lane[K, T]) {
	defer func() {
		// Goexit cannot be stopped, so the worker moves to a new goroutine.
		if l != nil {
			p.wg.Go(func() { p.work(w, p.next(w, l)) })
		}
	}()
	for l != nil {
		p.call(l)
		l = p.next(w, l)
	}
}

func (p *Pool[K, T]) call(l *lane[K, T]) {
	returned := false
	defer func() {
		if returned {
			return
		}
		value := recover()
		if value == nil {
			value = errGoexit
		}
		p.reportPanic(value, debug.Stack())
	}()
	p.run(l.key, l.task)
	returned = true
}

func (p *Pool[K, T]) reportPanic(value any, stack []byte) {
	p.mu.Lock()
	p.totals.Panics++
	onPanic := p.cfg.OnPanic
	p.mu.Unlock()

	if onPanic == nil {
		slog.Error("task panicked", "panic", value, "stack", string(stack))
		return
	}
	onPanic(value, stack)
}

// next ends the task of done and waits for w's next lane. Nil means retire.
func (p *Pool[K, T]) next(w *worker[K, T], done *lane[K, T]) *lane[K, T] {
	p.mu.Lock()
	l := p.finishLocked(w, done)
	p.mu.Unlock()
	if l != nil {
		return l
	}
	return <-w.inbox
}

// finishLocked returns w's next lane, or nil after idling or retiring w.
func (p *Pool[K, T]) finishLocked(w *worker[K, T], done *lane[K, T]) *lane[K, T] {
	now := p.now()
	w.since = now
	p.totals.Completed++
	if p.lanes.advance(done) {
		// Go to the back of the line, so that a busy key cannot hold a worker.
		// The task was accepted already, so MaxQueued does not apply.
		p.ready.push(done, now)
	}
	p.watchTableLocked()

	switch {
	case len(p.workers) > p.cfg.MaxWorkers, p.closed && p.ready.len == 0:
		p.retireLocked(w)
	case p.ready.len > 0:
		return p.ready.pop()
	default:
		p.idle = append(p.idle, w)
		p.watchIdleLocked(now)
	}
	return nil
}

func (p *Pool[K, T]) retireLocked(w *worker[K, T]) {
	delete(p.workers, w)
	close(w.inbox)
}
