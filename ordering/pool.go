package ordering

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// The reasons for which [Pool.Submit] refuses a task. They are never wrapped.
var (
	// ErrQueueFull means that MaxQueued tasks are ready and the pool is at MaxWorkers.
	ErrQueueFull = errors.New("too many ready tasks")
	// ErrBlockedFull means that MaxBlocked tasks are blocked.
	ErrBlockedFull = errors.New("too many blocked tasks")
	// ErrKeyFull means that MaxBlockedPerKey tasks of the key are blocked.
	// It takes precedence over ErrBlockedFull.
	ErrKeyFull = errors.New("too many blocked tasks for one key")
	// ErrClosed means that Close has been called.
	ErrClosed = errors.New("pool is closed")
)

// Stats describes a [Pool] at one instant. The counters run from [New].
type Stats struct {
	Workers int // running or idle
	Running int // tasks handed to a worker
	Ready   int // tasks waiting only for a worker
	Blocked int // tasks waiting for an earlier task of their key

	Completed       uint64 // tasks that ended, Panics included
	Panics          uint64 // tasks that panicked or called runtime.Goexit
	RejectedQueued  uint64 // times Submit returned ErrQueueFull
	RejectedBlocked uint64 // times Submit returned ErrBlockedFull
	RejectedPerKey  uint64 // times Submit returned ErrKeyFull
}

// Pool runs tasks of type T, in order within each key of type K. It is safe
// for concurrent use. Keys go into a map, so a key must be hashable and equal
// to itself (not NaN).
type Pool[K comparable, T any] struct {
	run      func(K, T)
	epoch    time.Time // The pool's times are durations since epoch; see now.
	wg       sync.WaitGroup
	starting atomic.Int64 // workers created that have not yet had a CPU

	mu      sync.Mutex
	cfg     Config
	closed  bool
	lanes   laneTable[K, T]
	ready   laneQueue[K, T]            // empty while any worker is idle
	workers map[*worker[K, T]]struct{} // workers exceeds cfg.MaxWorkers only after Resize, and then none is idle.
	idle    []*worker[K, T]            // longest idle first; empty once closed
	totals  Stats                      // only the counters are kept here

	growAlarm   alarm
	lastStep    time.Duration // when growAlarm last found a task overdue
	retireAlarm alarm
	shrinkAlarm alarm
}

// New starts a pool of cfg.MinWorkers workers, which call run for each accepted
// task. The caller must call [Pool.Close] to stop them.
func New[K comparable, T any](cfg Config, run func(key K, task T)) (*Pool[K, T], error) {
	if err := cfg.Validate(); err != nil {
		return nil, fmt.Errorf("create pool: %w", err)
	}
	if run == nil {
		return nil, errors.New("create pool: run is nil")
	}
	p := &Pool[K, T]{
		run:     run,
		epoch:   time.Now(),
		cfg:     cfg,
		workers: make(map[*worker[K, T]]struct{}),
	}
	p.lanes.byKey = make(map[K]*lane[K, T])
	p.growAlarm.ring = p.grow
	p.retireAlarm.ring = p.retireIdle
	p.shrinkAlarm.ring = p.shrinkTable

	p.mu.Lock()
	defer p.mu.Unlock()
	p.fitLocked()
	return p, nil
}

// Submit accepts task to run after the earlier tasks of key, or refuses it with
// [ErrQueueFull], [ErrBlockedFull], [ErrKeyFull] or [ErrClosed]. It never waits
// for room, and never runs a task on the caller's goroutine.
func (p *Pool[K, T]) Submit(key K, task T) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	if l := p.lanes.byKey[key]; l != nil {
		return p.blockLocked(l, task)
	}

	full := p.ready.len >= p.cfg.MaxQueued
	if full && len(p.workers) >= p.cfg.MaxWorkers {
		p.totals.RejectedQueued++
		return ErrQueueFull
	}
	l, now := p.lanes.open(key, task), p.now()
	if len(p.idle) > 0 {
		p.popIdleLocked().hand(l, now)
		return nil
	}
	p.ready.push(l, now)
	if full {
		p.addWorkerLocked(now)
	}
	p.watchReadyLocked(now)
	return nil
}

func (p *Pool[K, T]) blockLocked(l *lane[K, T], task T) error {
	if limit := p.cfg.MaxBlockedPerKey; limit > 0 && l.blocked >= limit {
		p.totals.RejectedPerKey++
		return ErrKeyFull
	}
	if p.lanes.blocked >= p.cfg.MaxBlocked {
		p.totals.RejectedBlocked++
		return ErrBlockedFull
	}
	p.lanes.block(l, task)
	return nil
}

// HasRoom reports whether MaxQueued, MaxBlocked and key's MaxBlockedPerKey are
// all under half used. Bulk work that submits only while it holds leaves the
// other half to work that cannot wait.
//
// It reserves nothing, and it ignores Close, so that a caller waiting for room
// goes on to learn of the close from Submit.
func (p *Pool[K, T]) HasRoom(key K) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if 2*p.ready.len >= p.cfg.MaxQueued || 2*p.lanes.blocked >= p.cfg.MaxBlocked {
		return false
	}
	l := p.lanes.byKey[key]
	return l == nil || p.cfg.MaxBlockedPerKey == 0 || 2*l.blocked < p.cfg.MaxBlockedPerKey
}

// Resize replaces the whole configuration, OnPanic included, without waiting
// for any task. Tasks over a lowered limit stay accepted, and workers over a
// lowered MaxWorkers retire as their tasks end. If cfg is invalid, or the pool
// is closed ([ErrClosed]), nothing changes.
func (p *Pool[K, T]) Resize(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return fmt.Errorf("resize pool: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	p.cfg = cfg
	p.fitLocked()
	return nil
}

// Stats returns a consistent snapshot.
func (p *Pool[K, T]) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.totals
	s.Workers = len(p.workers)
	s.Running = len(p.workers) - len(p.idle)
	s.Ready = p.ready.len
	s.Blocked = p.lanes.blocked
	return s
}

// Close refuses new tasks, runs every accepted one, and waits for the workers
// to exit. Further calls wait likewise. A task must not call it, since it would
// wait for itself.
func (p *Pool[K, T]) Close() {
	p.mu.Lock()
	p.closed = true
	p.dismissLocked(len(p.idle))
	p.retireAlarm.stop()
	p.shrinkAlarm.stop()
	p.mu.Unlock()

	p.wg.Wait()

	// Growth stayed on until now, so that slow keys could not stall the drain.
	p.mu.Lock()
	p.growAlarm.stop()
	p.mu.Unlock()
}

// now reads only the monotonic clock, at half the cost of time.Now.
func (p *Pool[K, T]) now() time.Duration { return time.Since(p.epoch) }
