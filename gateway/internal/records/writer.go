package records

import (
	"cmp"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// A Writer is the engine's [presence.Store]. A slot holds the key and the value
// that were last put in the records table, and shares their memory with it.
type Writer struct {
	records, holds *storage.Table
	clock          *timers.Clock
	periods        *Periods
}

// NewSlot implements [presence.Store].
func (w *Writer) NewSlot(id string) (string, presence.Slot) {
	key := wire.PresenceTopic(id)
	return deviceOf(key), presence.Slot{Key: key}
}

// Load implements [presence.Store].
func (w *Writer) Load(slot presence.Slot) (presence.Record, bool) {
	if slot.Value == "" {
		return presence.Record{}, false
	}
	return decodeChecked(slot.Value).Record, true
}

// Save implements [presence.Store].
func (w *Writer) Save(slot presence.Slot, result presence.Result) presence.Slot {
	last := decodeChecked(slot.Value)
	return w.save(slot, last, result, last.Listing)
}

// SaveListing implements [presence.Store].
func (w *Writer) SaveListing(slot presence.Slot, result presence.Result, listing wire.Listing) presence.Slot {
	return w.save(slot, decodeChecked(slot.Value), result, listing)
}

// save makes the record that follows r, which is the one in the slot.
func (w *Writer) save(slot presence.Slot, r record, result presence.Result, listing wire.Listing) presence.Slot {
	if slot.Value != "" && r.Status == result.Status && r.Listing == listing {
		return slot
	}
	// A device's time counts from when it is first seen, however long it was on the roster before.
	isFirst := slot.Value == "" || r.neverSeen()
	r.time = time.Now().UnixMilli()
	if slot.Value == "" || r.Reporting != result.Reporting {
		r.since = r.time
	}
	switch {
	case result.Reporting:
		r.heard = 0
	case result.Heard > 0:
		r.heard = w.date(result.Heard)
	}
	r.formerLabels = ""
	if listing.Labels != r.Listing.Labels {
		r.formerLabels = r.Listing.Labels
	}

	r.At, r.up, r.down = w.clock.Now().Truncate(time.Millisecond), 0, 0
	if isFirst {
		r.firstSeen = r.time / 1000
	}
	r.Status, r.Loss, r.Listing = result.Status, result.Loss, listing
	slot.Value = r.encode()
	w.records.Put(slot.Key, slot.Value)
	return slot
}

// date turns a time of this run into Unix milliseconds.
func (w *Writer) date(at time.Duration) int64 { return time.Now().Add(at - w.clock.Now()).UnixMilli() }

// Delete implements [presence.Store].
func (w *Writer) Delete(slot presence.Slot) { w.records.Delete(slot.Key) }

// SaveLease implements [presence.Store].
func (w *Writer) SaveLease(slot presence.Slot, lease presence.Lease, within time.Duration) {
	h := hold{Lease: lease, heard: w.date(lease.Ends - lease.TTL)}
	w.holds.PutWithin(slot.Key, h.encode(), cmp.Or(within, sharedCommitLag))
}

// DeleteLease implements [presence.Store].
func (w *Writer) DeleteLease(slot presence.Slot) { w.holds.Delete(slot.Key) }

// SaveGrace implements [presence.Store].
func (w *Writer) SaveGrace(slot presence.Slot, loss wire.Reason) {
	w.holds.Put(slot.Key, hold{loss: loss}.encode())
}

// SaveClock implements [presence.Store].
func (w *Writer) SaveClock(stopped bool) { w.periods.saveClock(stopped) }
