package presence

import (
	"time"

	"example.com/rollcall/internal/wire"
)

// Details is a copy of what the engine knows of one device. Its times are on the
// run clock.
type Details struct {
	// Rule is the one that applies. RulePosition counts from 1, and is 0 for the default.
	Rule         Rule
	RulePosition int

	// Direct is the device's own link and Holder that of its hub. Either may be nil.
	Direct, Holder *Peer

	// Lease has no TTL if the device has no lease.
	Lease Lease

	// Status is what the bindings say now. The record may not say so yet.
	Status Status

	// Loss is why the device last lost its binding.
	Loss wire.Reason

	// CutOff is set if the device is unbound only because its hub or the gateway went away.
	CutOff bool

	// Address is that of the link that last bound the device in this run. BoundBy is the
	// id of that link's peer, or empty if that is the device itself.
	Address, BoundBy string

	// Heard and Evaluated are zero for what has not happened in this run.
	Heard, Evaluated time.Duration
	Deadlines        Deadlines

	// Handle reads the device's later state without the engine's lock.
	Handle Handle
}

func newDetails(d *device, labels wire.Labels, cfg *Config) Details {
	details := Details{
		Status: d.status(), Loss: d.loss, CutOff: d.cutOff(), Address: d.address(), BoundBy: d.route.Value().boundBy,
		Heard: d.reallyHeard(), Evaluated: d.evaluatedAt, Deadlines: d.deadlines(), Handle: Handle{d},
	}
	rule, position := cfg.ruleFor(d.id, labels)
	details.Rule, details.RulePosition = *rule, position
	if d.direct != nil {
		details.Direct = new(d.direct.peer)
	}
	if d.holder != nil {
		details.Holder = new(d.holder.peer)
	}
	if d.leased() {
		details.Lease = Lease{TTL: d.timing().ttl, Ends: d.leaseEnd(), Owner: d.timing().owner, Via: d.via()}
	}
	return details
}

// A Handle reads a device's state as it is now, without the engine's lock. A
// record trails that state by an evaluation and a commit, so whoever acts on a
// record can use a Handle to tell that a newer one is on its way.
type Handle struct{ device *device }

// ID returns the device's id. The string shares the engine's memory, so it is free to keep.
func (h Handle) ID() string { return h.device.id }

// Present reports whether the device is bound and not silent.
func (h Handle) Present() bool { return h.device.flags.Load()&flagPresent != 0 }

// Forgotten reports whether the device has been forgotten. If its id is bound
// again, that is another device with another Handle.
func (h Handle) Forgotten() bool { return h.device.forgotten() }
