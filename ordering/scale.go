package ordering

import (
	"slices"
	"time"
)

// fitLocked brings the workers and the alarms into line with a new p.cfg.
func (p *Pool[K, T]) fitLocked() {
	now := p.now()
	for len(p.workers) < p.cfg.MinWorkers {
		p.addWorkerLocked(now)
	}
	if excess := len(p.workers) - p.cfg.MaxWorkers; excess > 0 {
		p.dismissLocked(min(excess, len(p.idle)))
	}
	p.growAlarm.stop()
	p.retireAlarm.stop()
	p.watchReadyLocked(now)
	p.watchIdleLocked(now)
}

func (p *Pool[K, T]) mayGrowLocked() bool {
	return p.cfg.GrowAfter > 0 && p.ready.len > 0 && len(p.workers) < p.cfg.MaxWorkers
}

// untilStepLocked is the time left until both the oldest ready task and the
// last step are GrowAfter old.
func (p *Pool[K, T]) untilStepLocked(now time.Duration) time.Duration {
	return p.cfg.GrowAfter - (now - max(p.ready.first.readyAt, p.lastStep))
}

func (p *Pool[K, T]) watchReadyLocked(now time.Duration) {
	if !p.growAlarm.pending && p.mayGrowLocked() {
		p.growAlarm.set(p.untilStepLocked(now))
	}
}

// grow takes a step of growth, if one is due.
func (p *Pool[K, T]) grow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.growAlarm.pending = false
	now := p.now()
	if p.mayGrowLocked() && p.untilStepLocked(now) <= 0 {
		p.lastStep = now
		for range p.stepSizeLocked(now) {
			if !p.mayGrowLocked() || now-p.ready.first.readyAt < p.cfg.GrowAfter {
				break
			}
			p.addWorkerLocked(now)
		}
	}
	p.watchReadyLocked(now)
}

// stepSizeLocked is the most workers that one step may add. Slow tasks call for
// a stand-in each, which doubles a pool that is stuck altogether. A backlog of
// quick tasks is short of CPU more than of workers, and gets one.
func (p *Pool[K, T]) stepSizeLocked(now time.Duration) int {
	// Without CPU to go round, quick tasks look slow too. The sign of it is
	// that the workers added before have not even begun.
	if p.starting.Load() > 0 {
		return 0
	}
	slow := 0
	for w := range p.workers {
		// Half of GrowAfter is enough, so as to count the workers that the last step added and
		// that got through some quick tasks before they met a slow one.
		if now-w.since >= p.cfg.GrowAfter/2 {
			slow++
		}
	}
	return max(slow, 1)
}

func (p *Pool[K, T]) watchIdleLocked(now time.Duration) {
	if !p.retireAlarm.pending && len(p.idle) > 0 && len(p.workers) > p.cfg.MinWorkers {
		p.retireAlarm.set(p.cfg.IdleTimeout - (now - p.idle[0].since))
	}
}

// retireIdle retires the spare workers that have idled for IdleTimeout.
func (p *Pool[K, T]) retireIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireAlarm.pending = false
	now := p.now()
	spare := min(len(p.idle), len(p.workers)-p.cfg.MinWorkers)
	n := 0
	for n < spare && now-p.idle[n].since >= p.cfg.IdleTimeout {
		n++
	}
	p.dismissLocked(n)
	p.watchIdleLocked(now)
}

// dismissLocked retires the n workers that have idled longest.
func (p *Pool[K, T]) dismissLocked(n int) {
	for _, w := range p.idle[:n] {
		p.retireLocked(w)
	}
	p.idle = slices.Delete(p.idle, 0, n)
}

func (p *Pool[K, T]) watchTableLocked() {
	if n := len(p.lanes.byKey); !p.shrinkAlarm.pending && !p.closed && p.lanes.oversized(n) {
		p.lanes.recent = n
		p.shrinkAlarm.set(shrinkAfter)
	}
}

// shrinkTable gives back the room of a burst, unless another has needed it since.
func (p *Pool[K, T]) shrinkTable() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrinkAlarm.pending = false
	if p.lanes.oversized(p.lanes.recent) {
		p.lanes.shrink()
	}
	p.watchTableLocked()
}

// An alarm is a one-shot timer guarded by the pool's lock. Moving it for each
// task would cost too much, so it may ring early or for nothing: ring clears
// pending and works out afresh what is due.
type alarm struct {
	ring    func()
	timer   *time.Timer // nil until first set
	pending bool
}

func (a *alarm) set(d time.Duration) {
	a.pending = true
	if a.timer == nil {
		a.timer = time.AfterFunc(d, a.ring)
	} else {
		a.timer.Reset(d)
	}
}

func (a *alarm) stop() {
	a.pending = false
	if a.timer != nil {
		a.timer.Stop()
	}
}
