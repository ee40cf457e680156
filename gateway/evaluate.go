package gateway

import (
	"errors"
	"time"

	"example.com/rollcall/internal/wire"
)

// The wait before the http strategy is asked again doubles between these.
const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

var errAttributesFull = errors.New("too many bytes of attributes wait in the pool")

// An eventKind is what the http strategy is told has happened.
type eventKind uint8

const (
	bindEvent eventKind = iota
	unbindEvent
	recheckEvent
)

func (k eventKind) String() string { return [...]string{"bind", "unbind", "recheck"}[k] }

// An event is a task of the pool: a device as it was when something happened.
type event struct {
	device *device // not to be looked into without the fleet's mu
	rule   *Rule
	number uint64
	at     time.Duration // when it entered the pool
	kind   eventKind
	status status
	bytes  int // of attributes that no earlier event had
}

// number starts a new event, which overtakes any that d is still owed.
func (d *device) number() uint64 {
	d.event++
	d.owed = false
	if d.deadlines != nil {
		d.deadlines.retryAt = 0
	}
	return d.event
}

// submitLocked has a new event evaluated, or marks d as overloaded.
func (f *fleet) submitLocked(d *device, kind eventKind) {
	d.number()
	f.offerLocked(d, kind)
}

func (f *fleet) offerLocked(d *device, kind eventKind) {
	e := event{device: d, rule: d.rule, number: d.event, at: f.timers.Now(), kind: kind, status: d.status()}
	if d.changed {
		e.bytes = len(d.attributes)
	}
	err := errAttributesFull
	if f.queued+e.bytes <= f.cfg.Presence.MaxAttributeBytes {
		err = f.pool.Submit(d.topic, e)
	} else {
		f.rejectedBytes++
	}
	if err == nil {
		f.queued, d.changed = f.queued+e.bytes, false
		return
	}
	if !f.rejecting {
		f.rejecting = true
		f.log.Warn("pool started rejecting; devices read as overloaded until there is room", "error", err)
	}
	f.applyLocked(e, e.status.denied(wire.Overloaded))
}

// oweLocked is submitLocked for work that the gateway makes in bulk, which must
// not overload the pool by itself. Follow it with feedPoolLocked.
func (f *fleet) oweLocked(d *device, kind eventKind) {
	d.number()
	d.owed, d.owedFor = true, kind
	f.listLocked(d)
}

func (f *fleet) listLocked(d *device) {
	if d.owed && !d.listed {
		d.listed = true
		f.backlog = append(f.backlog, d)
	}
}

// feedPoolLocked submits from the backlog while the pool has room to spare.
func (f *fleet) feedPoolLocked() {
	const noDevice = ""
	for len(f.backlog) > 0 && f.pool.HasRoom(noDevice) {
		d := f.backlog[0]
		f.backlog[0], f.backlog, d.listed = nil, f.backlog[1:], false
		// One with a long line of its own is listed again when that moves.
		if d.owed && f.pool.HasRoom(d.topic) {
			d.owed = false
			f.offerLocked(d, d.owedFor)
		}
	}
	if len(f.backlog) == 0 {
		f.backlog = nil
	}
}

// evaluate runs on a worker of the pool.
func (f *fleet) evaluate(topic string, e event) {
	result := e.status
	if e.rule.Strategy == HTTP {
		result = f.asker.ask(topic, e)
	}
	f.metrics.ObserveEvaluation(f.timers.Now() - e.at)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.queued -= e.bytes; f.stopped {
		return
	}
	f.applyLocked(e, result)
	f.listLocked(e.device)
	f.feedPoolLocked()
	if f.rejecting && len(f.backlog) == 0 && f.pool.HasRoom(topic) {
		f.rejecting = false
		f.log.Info("pool has room again")
	}
}

// applyLocked stores e's result, unless a later event's has been.
func (f *fleet) applyLocked(e event, result status) {
	d := e.device
	if e.number <= d.applied {
		return
	}
	d.applied, d.evaluated = e.number, f.timers.Now()
	f.putLocked(d, result)

	var retry time.Duration
	switch {
	case result.reason == wire.Overloaded:
		retry = f.cfg.Pool.RetryRejectedAfter
	case result.reason == wire.StrategyError:
		t := d.timed()
		if retry = min(firstRetry<<t.failures, lastRetry); retry < lastRetry {
			t.failures++
		}
	case d.deadlines != nil:
		d.deadlines.failures = 0
	}
	if retry > 0 && e.number == d.event {
		d.timed().retryAt = f.timers.Now() + retry
		f.scheduleLocked(d)
	}
}
