package presence

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/ordering"
)

var (
	// ErrStopped refuses a change after [Engine.Close].
	ErrStopped = errors.New("the gateway is stopping")

	// ErrUnknownDevice and ErrBound are the errors of [Engine.Forget].
	ErrUnknownDevice = errors.New("no such device")
	ErrBound         = errors.New("device is bound")
)

// An Engine keeps the devices' bindings, and evaluates every change to them.
// Its methods, and those of its links, are safe for concurrent use.
type Engine struct {
	clock *timers.Clock

	mu        mutex
	cfg       Config
	fleet     *fleet
	leases    *leases
	evaluator *evaluator
	// lastLink is the highest Link.number given out so far.
	lastLink uint64
	// staleUnbinds counts the unbinds whose sender held nothing that it could end.
	staleUnbinds uint64
	// origins has the remotes and sites that are in use, or that a record names.
	origins map[wire.Origin]*Origin
	// conflicts is newest first. It has one entry for an id, and at most [report.MaxListed].
	conflicts     []report.Conflict
	conflictCount uint64
	stopped       bool
}

// New returns an engine that carries on from a snapshot. Before it returns, each
// device that only a link of the last run held is saved as not bound, unless its
// rule gives it a grace. The caller must call [Engine.Close].
func New(cfg Config, deps Dependencies, last Snapshot) (*Engine, error) {
	e := &Engine{clock: deps.Clock, cfg: cfg, origins: map[wire.Origin]*Origin{}}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.fleet = &fleet{
		cfg: &e.cfg, store: deps.Store, timers: timers.New(deps.Clock, &e.mu, e.deadlinePassedLocked),
		devices: newTable(),
	}
	e.fleet.timers.Postpone = deps.Clock.CatchingUp
	evaluator, err := newEvaluator(deps, &e.cfg, e.fleet, &e.mu)
	if err != nil {
		return nil, err
	}
	e.evaluator, e.leases = evaluator, newLeases(deps.Store, deps.Clock, &e.mu)
	if last.Devices != nil {
		for saved := range last.Devices {
			e.restoreLocked(saved, last.Stopped)
		}
	}
	return e, nil
}

// restoreLocked adds a device of the last run.
func (e *Engine) restoreLocked(saved SavedDevice, stoppedInOrder bool) {
	r, hasRecord := saved.Slot.Load()
	d, now := e.fleet.add(saved.ID, saved.Slot, r.Listing.Labels), e.clock.Now()
	if hasRecord {
		d.setVia(r.Via)
		d.loss, d.blocked = r.Loss, r.Listing.Blocked
		d.setOrigin(e.originLocked(r.Origin))
		if r.Reason.Unseen() {
			d.setUnseen(r.Reason, mirror{})
		}
		d.silent = r.Reason == wire.Silent && d.rule().Strategy == Heartbeat
		e.fleet.setAttributes(d, r.Attributes)
		d.newAttributes = false // Restored attributes are not new, or a lowered MaxAttributeBytes would reject the recheck below.
	}
	if d.origin().isSite() && d.loss == wire.Bound {
		d.loss = wire.Restart // The site had the device bound, under a record that hid this.
	}
	if r.Reason == wire.NeverSeen {
		d.loss = wire.NeverSeen // The run may have ended while its first bind was in the pool.
	}
	if r.Flapping && !d.origin().isSite() {
		d.ensureTiming().flappingEnd = now + e.cfg.FlapWindow
	}
	if r.Loss == wire.LeaseExpired && d.rule().TTL > 0 && r.Via != "" {
		d.ensureTiming().owner = r.Via // Its hub can still revive the lease.
	}

	switch {
	case d.blocked:
	case saved.Lease.TTL > 0:
		e.leases.restore(d, saved.Lease)
		if d.neverSeen() {
			d.loss = wire.Unbound // The run ended between the lease and its record.
		}
	case r.Bound:
		d.loss = saved.loss(stoppedInOrder)
		if d.rule().OfflineGrace > 0 {
			t := d.ensureTiming()
			t.owner, t.graceEnd = d.via(), now+d.rule().OfflineGrace
			d.assumeHeard(now)
		} else {
			e.fleet.save(d, d.status())
			r.Status = d.status()
		}
	}
	e.fleet.changed(d)
	if d.leased() || r.Reason.Undecided() {
		e.evaluator.submitWhenRoomLocked(d, Recheck)
	}
}

// Close refuses further events, and saves what each device is left as. That does
// not go through the pool or the Service, either of which could hold it up.
func (e *Engine) Close() {
	e.mu.Lock()
	e.stopped = true
	e.evaluator.stopLocked()
	e.fleet.timers.Close()
	e.leases.close()
	for d := range e.mu.inBatches(e.fleet.devices.all) {
		e.saveFinalLocked(d)
	}
	e.mu.Unlock()
	e.evaluator.close()
}

// saveFinalLocked saves what the next run should find of d.
func (e *Engine) saveFinalLocked(d *device) {
	s := d.status()
	// Only the Service can say whether such a device reports, and it is not asked now.
	needsService := d.rule().Strategy == External && s.Bound && !d.origin().isSite()
	switch {
	case d.leased():
		e.leases.flush(d)
	case s.Bound && d.rule().OfflineGrace > 0 && (!needsService || e.fleet.record(d).Bound):
		// The record stays bound, and the next start gives the device a whole grace.
		if d.inGrace() {
			e.fleet.store.SaveGrace(d.slot, d.loss)
		}
	case s.Bound:
		d.loss, s.Bound = wire.Shutdown, false
		d.shutDown = true
		d.updateFlags()
		reason := wire.Shutdown
		if d.silent {
			reason = wire.Silent
		}
		e.fleet.save(d, s.notReporting(reason))
		return
	}
	if !d.evaluated() && !needsService {
		e.fleet.save(d, s)
	}
}

// ApplyConfig resizes the pool, and evaluates the devices whose strategy has
// changed. A new TTL or OfflineGrace applies from a device's next bind or loss.
// On an error nothing changes.
func (e *Engine) ApplyConfig(cfg Config) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return ErrStopped
	}
	if err := e.evaluator.resize(cfg.Pool); err != nil {
		return err
	}
	startsRetrying := e.cfg.RetryRejectedAfter == 0 && cfg.RetryRejectedAfter > 0
	e.cfg = cfg
	e.evaluator.feedLocked() // The pool may have grown.
	for d := range e.mu.inBatches(e.fleet.devices.all) {
		if e.stopped {
			break
		}
		r := e.fleet.record(d)
		e.chooseRuleLocked(d, r.Listing.Labels)
		if startsRetrying && d.evaluated() && r.Reason == wire.Overloaded {
			e.evaluator.submitWhenRoomLocked(d, Recheck)
		}
	}
	return nil
}

// chooseRuleLocked gives a device the rule for its id and labels, and evaluates it if
// that changes its strategy.
func (e *Engine) chooseRuleLocked(d *device, labels wire.Labels) {
	old := d.rule()
	d.chooseRule(&e.cfg, labels)
	if !d.rule().evaluatesLike(old) && !d.neverSeen() {
		// The flags are updated before heardAt is read, so that a concurrent
		// [Link.Active] has either set that time or goes on to take the lock.
		d.updateFlags()
		timedOut := d.rule().Strategy == Heartbeat && d.heard()+d.rule().Timeout <= e.clock.Now()
		d.silent = timedOut && (d.countsAsBound() || d.silent)
		e.evaluator.submitWhenRoomLocked(d, Recheck)
	}
	e.fleet.changed(d)
}

// deadlinePassedLocked acts on those of d's deadlines that have passed. There may
// be none, since hearing a device does not move its timer.
func (e *Engine) deadlinePassedLocked(d *device) {
	now, t, before := e.clock.Now(), d.timing(), d.status()
	if passed(d.deadlines().Lease, now) {
		e.leases.end(d)
		d.bindingEnded(wire.LeaseExpired, now, &e.cfg)
	}
	if passed(t.rebindEnd, now) {
		e.rebindEndPassedLocked(d, now)
	}
	if passed(t.graceEnd, now) {
		t.graceEnd = 0
	}
	if passed(t.flappingEnd, now) {
		t.flappingEnd = 0
	}
	if passed(d.heartbeatEnd(), now) {
		d.silent = true
	}
	switch after := d.status(); {
	case before.Bound && !after.Bound:
		e.evaluator.submitWhenRoomLocked(d, Unbind)
	case before != after, passed(t.retryAt, now):
		e.evaluator.submitWhenRoomLocked(d, Recheck)
	}
	e.fleet.changed(d)
}

// dropLocked takes a device from the link that holds it, as if the link had ended.
func (e *Engine) dropLocked(d *device) { e.dropForLocked(d, wire.HubLost) }

func (e *Engine) dropForLocked(d *device, reason wire.Reason) {
	holder, before := d.holder, d.status()
	d.setHolder(nil)
	d.linkLost(holder, reason, e.clock.Now(), &e.cfg)
	e.fleet.changed(d)
	if d.status() != before {
		e.evaluator.submitWhenRoomLocked(d, d.lossEvent())
	}
}

// Attach opens a link. Unless the peer is a tool or unannounced, that binds it as a device,
// which can fail with a [LimitError]. A peer whose id or client id is blocked gets [ErrBlocked].
//
// When a peer replaces its link, attach the new one before ending the old one,
// and the device never reads as gone.
func (e *Engine) Attach(peer Peer) (*Link, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return nil, ErrStopped
	}
	if e.fleet.isBlocked(peer.ID) || e.fleet.isBlocked(peer.Client) {
		return nil, ErrBlocked
	}
	l := &Link{engine: e, peer: peer, number: cmp.Or(peer.Order, e.lastLink+1)}
	e.lastLink = max(e.lastLink, l.number)
	if peer.Tool || peer.Unannounced {
		return l, nil
	}
	if err := l.bindLocked(peer.ID, wire.Bind{}); err != nil {
		return nil, err
	}
	return l, nil
}

// Forget deletes a device with its record, unless it is bound, on the roster or blocked.
func (e *Engine) Forget(id string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch d := e.fleet.devices.get(id); {
	case e.stopped:
		return ErrStopped
	case d == nil:
		return fmt.Errorf("forget %q: %w", id, ErrUnknownDevice)
	case e.fleet.record(d).Listing.Kept():
		return fmt.Errorf("forget %q: %w", id, ErrListed)
	case d.countsAsBound() || d.status().Bound:
		return fmt.Errorf("forget %q: %w", id, ErrBound)
	default:
		e.forgetLocked(d)
		return nil
	}
}

// ForgetIfUnchangedSince forgets a device as Forget does, unless something has
// happened to it after a time on the run clock. It reports whether it did.
func (e *Engine) ForgetIfUnchangedSince(id string, since time.Duration) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	d := e.fleet.devices.get(id)
	if e.stopped || d == nil || d.countsAsBound() || !d.evaluated() {
		return false
	}
	if r := e.fleet.record(d); r.At > since || r.Listing != (wire.Listing{}) {
		return false
	}
	e.fleet.remove(d)
	return true
}

// Inspect returns what lies behind a device's record.
func (e *Engine) Inspect(id string) (_ Details, known bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	d := e.fleet.devices.get(id)
	if d == nil {
		return Details{}, false
	}
	return newDetails(d, e.fleet.record(d).Listing.Labels, &e.cfg), true
}

// Stats is an engine's state at one moment. Its counters begin at [New].
type Stats struct {
	// Config is the one in force. Its Rules must not be changed.
	Config Config

	// Devices counts all that are known, whether bound or not.
	Devices int

	// StaleUnbinds were ignored, since their sender did not hold the device.
	StaleUnbinds uint64

	Pool ordering.Stats

	// Rejecting is set from a rejection until the pool has room again.
	Rejecting bool

	// RejectedAttributeBytes counts the events that [Config.MaxAttributeBytes] kept out of the pool.
	RejectedAttributeBytes uint64

	Strain Strain
}

// Stats returns the engine's counters.
func (e *Engine) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	return Stats{
		Config: e.cfg, Devices: e.fleet.devices.len, StaleUnbinds: e.staleUnbinds,
		Pool: e.evaluator.poolStatsLocked(), Rejecting: e.evaluator.rejecting, RejectedAttributeBytes: e.evaluator.rejectedForBytes,
		Strain: e.evaluator.strain,
	}
}
