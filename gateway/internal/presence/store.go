package presence

import (
	"iter"
	"time"

	"example.com/rollcall/internal/wire"
)

// A Store keeps the engine's results, and what the engine needs to carry on
// after a restart. Its methods are called under the engine's lock, so none of
// them may wait for a disk.
type Store interface {
	// NewSlot returns the slot of a device that has no record yet. It also returns
	// the copy of the id that the engine should keep, which may share the slot's memory.
	NewSlot(id string) (string, Slot)

	// Save makes a new record unless the last one has the same status, and
	// returns the slot to use from then on. The record keeps the last one's listing.
	Save(Slot, Result) Slot

	// SaveListing is Save for a record that may also have another listing.
	SaveListing(Slot, Result, wire.Listing) Slot

	// Delete removes a device's record.
	Delete(Slot)

	// SaveLease stores a lease within the given time. With 0, the lease waits only
	// a moment, to share the commit of the record that may follow it.
	SaveLease(slot Slot, lease Lease, within time.Duration)
	DeleteLease(Slot)

	// SaveGrace remembers, from an orderly stop to the next start, why a device
	// that is in its grace lost its binding.
	SaveGrace(slot Slot, loss wire.Reason)

	// SaveClock stores the run clock, and whether the engine has stopped in order.
	SaveClock(stopped bool)
}

// A Slot is a device's place in a [Store]. The engine keeps it for the store,
// which therefore needs no index of its own.
type Slot interface {
	// Load returns the record that was last saved, if there is one.
	Load() (Record, bool)
}

// A Status is the part of a record that is published when it changes.
type Status struct {
	Reporting, Bound, Flapping bool
	Reason                     wire.Reason
	Via                        string
	Attributes                 wire.Attributes
	Origin                     wire.Origin
}

// notReporting returns s as not reporting, for a reason.
func (s Status) notReporting(reason wire.Reason) Status {
	s.Reporting, s.Reason = false, reason
	return s
}

// A Result is a status that is to be saved.
type Result struct {
	Status

	// Loss is why the device last lost its binding, which Reason may hide.
	Loss wire.Reason

	// Heard is when the device was last heard, on the run clock, or zero if not in this run.
	Heard time.Duration
}

// A Record is a status that has been saved.
type Record struct {
	Status

	// Loss is why the device last lost its binding, which Reason may hide.
	Loss wire.Reason

	// At is when the record was made, on the run clock.
	At time.Duration

	Listing wire.Listing
}

// A Lease is a binding that outlives its link, and a restart.
type Lease struct {
	TTL   time.Duration
	Ends  time.Duration // Ends is a time on the run clock.
	Owner string        // Owner is the id of the peer that last bound the device.
	Via   string
}

// A Snapshot is what the last run left in a store. The zero value is a first start.
type Snapshot struct {
	// Stopped is set if the last run ended in order.
	Stopped bool

	Devices iter.Seq[SavedDevice]
}

// A SavedDevice is one device of a [Snapshot]. Its slot may have no record, since
// a run can end between a lease and its device's first record.
type SavedDevice struct {
	ID   string
	Slot Slot

	// Lease has no TTL if the device has no lease.
	Lease Lease

	// InGrace is set if [Store.SaveGrace] was called, with GraceLoss.
	InGrace   bool
	GraceLoss wire.Reason
}

// loss returns the reason for a device that was bound in the last run and is not now.
func (s SavedDevice) loss(stoppedInOrder bool) wire.Reason {
	switch {
	case s.InGrace:
		return s.GraceLoss
	case stoppedInOrder:
		return wire.Shutdown
	}
	return wire.Restart
}
