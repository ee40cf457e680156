package ordering

import (
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// model is the pool's rules with no goroutines, timers or reuse. Its clock
// moves a tick at a time, and every duration is a whole number of ticks.
type model struct {
	cfg           Config
	now, lastStep time.Duration
	tasks         map[int][]int         // by key; the first is ready or running
	running       map[int]time.Duration // by key: since when
	ready         []readyKey
	idle          []time.Duration // since when
	totals        Stats
}

const tick = time.Millisecond

type readyKey struct {
	key   int
	since time.Duration
}

func (m *model) stats() Stats {
	s := m.totals
	s.Workers, s.Running, s.Ready = m.workers(), len(m.running), len(m.ready)
	for key := range m.tasks {
		s.Blocked += m.blocked(key)
	}
	return s
}

func (m *model) workers() int        { return len(m.running) + len(m.idle) }
func (m *model) blocked(key int) int { return max(len(m.tasks[key])-1, 0) }
func (m *model) addIdle()            { m.idle = append(m.idle, m.now) }

func (m *model) hasRoom(key int) bool {
	underHalf := func(n, limit int) bool { return limit == 0 || float64(n) < float64(limit)/2 }
	return underHalf(len(m.ready), m.cfg.MaxQueued) && underHalf(m.stats().Blocked, m.cfg.MaxBlocked) &&
		underHalf(m.blocked(key), m.cfg.MaxBlockedPerKey)
}

// applyRules applies the rules that hold at every moment.
func (m *model) applyRules() {
	for m.workers() < m.cfg.MinWorkers {
		m.addIdle()
	}
	for len(m.idle) > 0 && (m.workers() > m.cfg.MaxWorkers ||
		m.workers() > m.cfg.MinWorkers && m.now-m.idle[0] >= m.cfg.IdleTimeout) {
		m.idle = m.idle[1:]
	}
	m.dispatch()

	old := func(t time.Duration) bool { return m.now-t >= m.cfg.GrowAfter }
	overdue := func() bool { return m.workers() < m.cfg.MaxWorkers && len(m.ready) > 0 && old(m.ready[0].since) }
	if m.cfg.GrowAfter == 0 || !overdue() || !old(m.lastStep) {
		return
	}
	m.lastStep = m.now
	slow := 0
	for _, since := range m.running {
		if m.now-since >= m.cfg.GrowAfter/2 {
			slow++
		}
	}
	for n := max(slow, 1); n > 0 && overdue(); n-- {
		m.addIdle()
		m.dispatch()
	}
}

func (m *model) dispatch() {
	for len(m.idle) > 0 && len(m.ready) > 0 {
		m.running[m.ready[0].key] = m.now
		m.idle, m.ready = m.idle[:len(m.idle)-1], m.ready[1:]
	}
}

func (m *model) submit(key, id int) error {
	switch {
	case len(m.tasks[key]) == 0:
		if len(m.ready) >= m.cfg.MaxQueued {
			if m.workers() >= m.cfg.MaxWorkers {
				m.totals.RejectedQueued++
				return ErrQueueFull
			}
			m.addIdle()
		}
		m.ready = append(m.ready, readyKey{key, m.now})
	case m.cfg.MaxBlockedPerKey > 0 && m.blocked(key) >= m.cfg.MaxBlockedPerKey:
		m.totals.RejectedPerKey++
		return ErrKeyFull
	case m.stats().Blocked >= m.cfg.MaxBlocked:
		m.totals.RejectedBlocked++
		return ErrBlockedFull
	}
	m.tasks[key] = append(m.tasks[key], id)
	return nil
}

func (m *model) finish(key int) {
	m.totals.Completed++
	delete(m.running, key)
	m.addIdle()
	m.tasks[key] = m.tasks[key][1:]
	if len(m.tasks[key]) > 0 {
		m.ready = append(m.ready, readyKey{key, m.now})
	}
}

// A failure prints its seed; -rapid.seed replays it.
func TestPoolMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig(t)
			defer r.drain(t)
			for range rapid.IntRange(50, 200).Draw(t, "steps") {
				r.step(t)
				r.model.applyRules()
				synctest.Wait()
				r.compare(t)
			}
		})
	})
}
