package records

import (
	"cmp"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// A Writer is the engine's [presence.Store].
type Writer struct {
	records, holds *storage.Table
	clock          *timers.Clock
	periods        *Periods
}

// A slot is the entry that was last put in the records table for a device. Before the
// first record it has only a key, and is in no table.
type slot storage.Entry

// Load implements [presence.Slot].
func (s *slot) Load() (presence.Record, bool) {
	if s.Value == "" {
		return presence.Record{}, false
	}
	return decodeChecked(s.Value).Record, true
}

func keyOf(s presence.Slot) string { return s.(*slot).Key }

// NewSlot implements [presence.Store].
func (w *Writer) NewSlot(id string) (string, presence.Slot) {
	key := wire.PresenceTopic(id)
	return deviceOf(key), &slot{Key: key}
}

// Save implements [presence.Store].
func (w *Writer) Save(s presence.Slot, result presence.Result) presence.Slot {
	return w.save(s.(*slot), result, nil)
}

// SaveListing implements [presence.Store].
func (w *Writer) SaveListing(s presence.Slot, result presence.Result, listing wire.Listing) presence.Slot {
	return w.save(s.(*slot), result, &listing)
}

// save makes the record that follows the one in a slot. Without a new listing it keeps the old one.
func (w *Writer) save(last *slot, result presence.Result, newListing *wire.Listing) *slot {
	var r record
	hasRecord := last.Value != ""
	if hasRecord {
		r = decodeChecked(last.Value)
	}
	listing := *cmp.Or(newListing, &r.Listing)
	if hasRecord && r.Status == result.Status && r.Listing == listing {
		return last
	}
	// A device's time counts from when it is first seen, however long it was on the roster before.
	isFirst := !hasRecord || r.neverSeen()
	r.time = time.Now().UnixMilli()
	if !hasRecord || r.Reporting != result.Reporting {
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
	next := last
	if hasRecord {
		next = &slot{Key: last.Key}
	}
	next.Value = r.encode()
	w.records.PutEntry((*storage.Entry)(next))
	return next
}

// date turns a time of this run into Unix milliseconds.
func (w *Writer) date(at time.Duration) int64 { return time.Now().Add(at - w.clock.Now()).UnixMilli() }

// Delete implements [presence.Store].
func (w *Writer) Delete(s presence.Slot) { w.records.Delete(keyOf(s)) }

// SaveLease implements [presence.Store].
func (w *Writer) SaveLease(s presence.Slot, lease presence.Lease, within time.Duration) {
	h := hold{Lease: lease, heard: w.date(lease.Ends - lease.TTL)}
	w.holds.PutWithin(keyOf(s), h.encode(), cmp.Or(within, sharedCommitLag))
}

// DeleteLease implements [presence.Store].
func (w *Writer) DeleteLease(s presence.Slot) { w.holds.Delete(keyOf(s)) }

// SaveGrace implements [presence.Store].
func (w *Writer) SaveGrace(s presence.Slot, loss wire.Reason) {
	w.holds.Put(keyOf(s), hold{loss: loss}.encode())
}

// SaveClock implements [presence.Store].
func (w *Writer) SaveClock(stopped bool) { w.periods.saveClock(stopped) }
