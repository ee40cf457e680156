package gateway

import (
	"time"

	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
)

// A device is all that is known of one id. It is guarded by the fleet's mu.
// Times are on the run clock.
type device struct {
	topic string // of its record
	rule  *Rule

	direct     *peer  // its own connection, while that binds it
	holder     *peer  // holds its explicit binding, unless that is a lease
	via        string // the hub that holds or last held it
	attributes wire.Attributes
	address    string // of the connection that last bound it
	heard      time.Duration
	evaluated  time.Duration
	lastLoss   time.Duration // of its last binding; zero if there was none
	deadlines  *deadlines    // nil until it needs one

	stored  string // the record last given to the store; empty before the first
	event   uint64 // the number of its latest event
	applied uint64 // and of the latest whose result counted

	loss    wire.Reason // why it was last unbound
	changed bool        // its attributes have, since its last event entered the pool
	silent  bool        // the heartbeat's timeout has run out
	owed    bool        // its latest event waits for room in the pool
	owedFor eventKind
	listed  bool // in the fleet's backlog
}

// deadlines is the part of a device that most never need. Zero times are unset.
type deadlines struct {
	timer timers.Timer[*device] // not later than the first deadline

	// Who last made the explicit binding. It stays after a lease has expired
	// and during a grace.
	owner       string
	ownerNumber uint64

	ttl        time.Duration // of the lease; zero if there is none
	storedEnds time.Duration // its end as a restart would find it
	graceEnds  time.Duration
	retryAt    time.Duration
	calmAt     time.Duration   // when it stops counting as flapping
	losses     []time.Duration // before lastLoss, and within a flap window of it
	failures   uint8           // of the http strategy, in a row
}

// A status is the part of a record that is published when it changes.
type status struct {
	reporting, bound, flapping bool
	reason                     wire.Reason
	via                        string
	attributes                 wire.Attributes
}

func (d *device) id() string {
	id, _ := wire.PresenceID(d.topic)
	return id
}

func (d *device) timed() *deadlines {
	if d.deadlines == nil {
		d.deadlines = &deadlines{timer: timers.Timer[*device]{Owner: d}}
	}
	return d.deadlines
}

func (d *device) leased() bool   { return d.deadlines != nil && d.deadlines.ttl > 0 }
func (d *device) inGrace() bool  { return d.deadlines != nil && d.deadlines.graceEnds > 0 }
func (d *device) explicit() bool { return d.holder != nil || d.leased() }
func (d *device) bound() bool    { return d.direct != nil || d.explicit() }

// ownedBy reports whether p is the client that last held d's lease, or the
// binding that its grace stands in for, and not an older connection of it.
func (d *device) ownedBy(p *peer) bool {
	return d.deadlines != nil && d.deadlines.owner == p.id && d.deadlines.ownerNumber <= p.number
}

func (d *device) leaseEnds() time.Duration { return d.heard + d.deadlines.ttl }

// record returns what was last stored, or the zero record.
func (d *device) record() record {
	r, _ := decodeRecord(d.stored)
	return r
}

// status is what the bindings and the heartbeat say. During a grace, that is
// what they said before it.
func (d *device) status() status {
	s := status{bound: d.bound() || d.inGrace(), flapping: d.flapping(), via: d.via, attributes: d.attributes}
	switch {
	case !s.bound:
		s.reason = d.loss
	case d.silent:
		s.reason = wire.Silent
	default:
		s.reporting, s.reason = true, wire.Bound
	}
	return s
}

// denied returns s as not reporting.
func (s status) denied(reason wire.Reason) status {
	s.reporting, s.reason = false, reason
	return s
}

// undecided reports whether s stands in for an answer that could not be had.
func (s status) undecided() bool {
	return s.reason == wire.Overloaded || s.reason == wire.StrategyError
}
