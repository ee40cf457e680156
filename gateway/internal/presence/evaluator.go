package presence

import (
	"context"
	"errors"
	"time"

	"example.com/rollcall/internal/wire"
	"example.com/rollcall/ordering"
)

// After a Service fails, the wait before the next try doubles from firstRetry up to lastRetry.
const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

var errAttributesFull = errors.New("too many bytes of attributes wait in the pool")

// An EventKind tells a [Service] what has happened to a device.
type EventKind uint8

// The kinds of event.
const (
	Bind    EventKind = iota // The device was bound.
	Unbind                   // One of its bindings ended.
	Recheck                  // Something else may have changed the answer.
)

func (k EventKind) String() string { return [...]string{"bind", "unbind", "recheck"}[k] }

// An event is a task of the pool: a device as it was when something happened.
type event struct {
	// device must not be looked into without the engine's lock.
	device   *device
	rule     *Rule
	number   uint32
	kind     EventKind
	status   Status
	queuedAt time.Duration
	// attributeBytes is the size of the attributes, or zero if they are not new.
	attributeBytes int
}

// An evaluator takes events through the pool, and saves their results.
type evaluator struct {
	deps  Dependencies
	cfg   *Config
	fleet *fleet
	// pool is keyed by device id.
	pool *ordering.Pool[string, event]

	// ctx ends the Service's work when the engine stops.
	ctx    context.Context
	cancel context.CancelFunc

	mu *mutex
	// backlog holds the devices whose event waits for room in the pool, each once.
	// An entry that a later event has overtaken is skipped when it comes up.
	backlog []*device
	// rejecting is set from a rejection until the pool has room again.
	rejecting bool
	// queued counts the events in the pool, and queuedBytes is the sum of their attributeBytes.
	queued, queuedBytes int
	// skippedPool counts the events that were saved at once because the pool was empty.
	skippedPool uint64
	// rejectedForBytes counts the events that queuedBytes left no room for.
	rejectedForBytes uint64
	strain           Strain
	stopped          bool
}

func newEvaluator(deps Dependencies, cfg *Config, f *fleet, mu *mutex) (*evaluator, error) {
	ev := &evaluator{deps: deps, cfg: cfg, fleet: f, mu: mu}
	pool, err := ordering.New(ev.poolConfig(cfg.Pool), ev.evaluate)
	if err != nil {
		return nil, err
	}
	ev.pool = pool
	ev.ctx, ev.cancel = context.WithCancel(context.Background())
	return ev, nil
}

func (ev *evaluator) poolConfig(cfg ordering.Config) ordering.Config {
	cfg.OnPanic = func(value any, stack []byte) {
		ev.deps.Log.Error("an evaluation panicked", "panic", value, "stack", string(stack))
	}
	return cfg
}

func (ev *evaluator) resize(cfg ordering.Config) error { return ev.pool.Resize(ev.poolConfig(cfg)) }

// stopLocked drops the backlog, and every result that comes from here on.
func (ev *evaluator) stopLocked() {
	ev.stopped = true
	ev.backlog = nil
}

// close cancels the evaluations under way, and waits for them.
func (ev *evaluator) close() {
	ev.cancel()
	ev.pool.Close()
}

// poolStatsLocked returns the pool's stats, in which the events that skipped the empty pool count as completed.
func (ev *evaluator) poolStatsLocked() ordering.Stats {
	stats := ev.pool.Stats()
	stats.Completed += ev.skippedPool
	return stats
}

// submitLocked evaluates a new event of d, at once or in the pool. If the pool is full, it marks d as overloaded.
func (ev *evaluator) submitLocked(d *device, kind EventKind) {
	// An empty pool would accept the event and start it at once, so the result is the same without it.
	if ev.queued == 0 && ev.saveAtOnceLocked(d) {
		ev.skippedPool++
		ev.observe(0)
		return
	}
	d.nextEvent()
	ev.offerLocked(d, kind)
}

// submitWhenRoomLocked is submitLocked for work that the engine makes in bulk,
// which must not overload the pool by itself.
func (ev *evaluator) submitWhenRoomLocked(d *device, kind EventKind) {
	d.nextEvent()
	d.pending, d.pendingKind = true, kind
	waiting := len(ev.backlog) > 0
	ev.enqueueLocked(d)
	// A backlog that was not empty means that the pool is busy. Its next finish feeds it.
	if !waiting {
		ev.feedLocked()
	}
}

// saveAtOnceLocked saves d's status without the pool, and reports true, if no Service has to be asked and no
// earlier event of d is still waiting. A worker would have nothing to decide for such an event, and would only
// queue for the engine's lock, which the caller holds already.
func (ev *evaluator) saveAtOnceLocked(d *device) bool {
	if ev.stopped || d.rule().Strategy == External || !d.evaluated() {
		return false
	}
	e := event{device: d, rule: d.rule(), number: d.nextEvent(), status: d.status()}
	d.newAttributes = false
	ev.fleet.changed(d)
	ev.applyLocked(e, e.status, ev.mu.now(ev.deps.Clock))
	return true
}

// enqueueLocked adds d to the backlog if it has a pending event and is not there yet.
func (ev *evaluator) enqueueLocked(d *device) {
	if d.pending && !d.inBacklog {
		d.inBacklog = true
		ev.backlog = append(ev.backlog, d)
	}
}

func (ev *evaluator) feed() {
	ev.mu.Lock()
	defer ev.mu.Unlock()
	ev.feedLocked()
}

// feedLocked submits from the backlog while the pool has room to spare.
func (ev *evaluator) feedLocked() {
	const noDevice = ""
	for n := 0; len(ev.backlog) > 0 && ev.pool.HasRoom(noDevice); n++ {
		if n == batchSize {
			ev.mu.afterUnlock(ev.feed)
			return
		}
		d := ev.backlog[0]
		ev.backlog[0], ev.backlog, d.inBacklog = nil, ev.backlog[1:], false
		// A device with many events of its own in the pool stays pending, and is
		// enqueued again when one of them finishes.
		if d.pending && ev.pool.HasRoom(d.id) {
			d.pending = false
			ev.offerLocked(d, d.pendingKind)
		}
	}
	if len(ev.backlog) == 0 {
		ev.backlog = nil
	}
}

// offerLocked puts d's latest event into the pool, or marks d as overloaded.
func (ev *evaluator) offerLocked(d *device, kind EventKind) {
	e := event{device: d, rule: d.rule(), number: d.lastEvent, kind: kind, status: d.status(), queuedAt: ev.deps.Clock.Now()}
	if d.newAttributes {
		e.attributeBytes = len(d.attributes())
	}
	err := errAttributesFull
	if ev.hasRoomForLocked(e.attributeBytes) {
		err = ev.pool.Submit(d.id, e)
	} else {
		ev.rejectedForBytes++
	}
	if err == nil {
		ev.queued++
		ev.queuedBytes += e.attributeBytes
		d.newAttributes = false
		return
	}
	ev.strain.Rejected, ev.strain.Err = Evaluation{Device: d.id, Rule: e.rule, At: e.queuedAt}, err
	if !ev.rejecting {
		ev.rejecting = true
		ev.mu.afterUnlock(func() {
			ev.deps.Log.Warn("pool started rejecting; devices read as overloaded until there is room", "error", err)
		})
	}
	ev.applyLocked(e, e.status.notReporting(wire.Overloaded), e.queuedAt)
}

// hasRoomForLocked reports whether the pool may take an event with so many bytes of
// attributes. After the limit has been lowered, one device alone can exceed it. Its event
// is accepted when no other attributes wait, or the device would be overloaded for good.
func (ev *evaluator) hasRoomForLocked(bytes int) bool {
	return bytes == 0 || ev.queuedBytes == 0 || ev.queuedBytes+bytes <= ev.cfg.MaxAttributeBytes
}

// evaluate runs on a worker of the pool.
func (ev *evaluator) evaluate(id string, e event) {
	// An event whose Service panics must also give up its room and get a retry.
	result := e.status.notReporting(wire.StrategyError)
	defer func() { ev.finish(id, e, result) }()
	result = ev.decide(id, e)
}

// finish saves e's result, and fills the room that e leaves in the pool.
func (ev *evaluator) finish(id string, e event, result Status) {
	now := ev.deps.Clock.Now()
	ev.observe(now - e.queuedAt)

	ev.mu.Lock()
	defer ev.mu.Unlock()
	ev.queued--
	ev.queuedBytes -= e.attributeBytes
	if ev.stopped {
		return
	}
	ev.applyLocked(e, result, now)

	// A pending event may have been waiting for this one to leave the pool. The pool's
	// key is the id, which may belong to a new device if this one was forgotten.
	d := e.device
	if d.forgotten() {
		d = ev.fleet.devices.get(id)
	}
	if d != nil {
		ev.enqueueLocked(d)
	}
	ev.feedLocked()
	if ev.rejecting && len(ev.backlog) == 0 && ev.pool.HasRoom(id) {
		ev.rejecting = false
		ev.mu.afterUnlock(func() { ev.deps.Log.Info("pool has room again") })
	}
}

func (ev *evaluator) observe(took time.Duration) {
	if ev.deps.OnEvaluation != nil {
		ev.deps.OnEvaluation(took)
	}
}

// decide returns e's status as its strategy sees it.
func (ev *evaluator) decide(id string, e event) Status {
	s := e.status
	if e.rule.Strategy != External || s.Reason == wire.Blocked || s.Reason == wire.NeverSeen || s.Origin.Site != "" {
		return s
	}
	asked := ev.deps.Clock.Now()
	reporting, err := ev.deps.Service.IsReporting(ev.ctx, Query{Device: id, Rule: e.rule, Event: e.kind, Status: s})
	ev.noteAnswer(id, e.rule, asked)
	if err != nil {
		if ev.ctx.Err() == nil {
			ev.deps.Log.Warn("http strategy failed", "device", id, "error", err)
		}
		return s.notReporting(wire.StrategyError)
	}
	if reporting != s.Bound {
		s.Reporting, s.Reason = reporting, wire.Strategy
	}
	return s
}

func (ev *evaluator) noteAnswer(id string, rule *Rule, asked time.Duration) {
	now := ev.deps.Clock.Now()
	ev.mu.Lock()
	defer ev.mu.Unlock()
	ev.strain.noteAnswer(Evaluation{Device: id, Rule: rule, At: now, Took: now - asked})
}

// applyLocked saves e's result, unless a later event's has been saved, and sets
// a retry if the result is undecided.
func (ev *evaluator) applyLocked(e event, result Status, now time.Duration) {
	d := e.device
	if d.overtaken(e.number) {
		return
	}
	d.lastApplied, d.evaluatedAt = e.number, now
	ev.fleet.save(d, result)

	var retry time.Duration
	switch {
	case result.Reason.Undecided() && result == e.status:
		// The device's site could not decide, and tries again itself.
	case result.Reason == wire.Overloaded:
		retry = ev.cfg.RetryRejectedAfter
	case result.Reason == wire.StrategyError:
		t := d.ensureTiming()
		retry = min(firstRetry<<t.failures, lastRetry)
		if retry < lastRetry {
			t.failures++
		}
	case d.timing() != nil:
		d.timing().failures = 0
	}
	if retry > 0 && d.evaluated() {
		d.ensureTiming().retryAt = now + retry
		ev.fleet.changed(d)
	}
}
