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
func (w *Writer) Save(slot presence.Slot, status presence.Status, loss wire.Reason) presence.Slot {
	r, isFirst := decodeChecked(slot.Value), slot.Value == ""
	if !isFirst && r.Status == status {
		return slot
	}
	r.time = time.Now().UnixMilli()
	if isFirst || r.Reporting != status.Reporting {
		r.since = r.time
	}

	// The period must not end between counting the uptime and storing it.
	w.periods.mu.Lock()
	defer w.periods.mu.Unlock()
	now, start := w.clock.Now().Truncate(time.Millisecond), w.periods.current.Start
	if isFirst {
		r.At, r.firstSeen = max(now, start), r.time/1000
	} else {
		r.advance(now, start)
	}
	r.Status, r.Loss = status, loss
	slot.Value = r.encode()
	w.records.Put(slot.Key, slot.Value)
	return slot
}

// Delete implements [presence.Store].
func (w *Writer) Delete(slot presence.Slot) { w.records.Delete(slot.Key) }

// SaveLease implements [presence.Store].
func (w *Writer) SaveLease(slot presence.Slot, lease presence.Lease, within time.Duration) {
	w.holds.PutWithin(slot.Key, hold{Lease: lease}.encode(), cmp.Or(within, sharedCommitLag))
}

// DeleteLease implements [presence.Store].
func (w *Writer) DeleteLease(slot presence.Slot) { w.holds.Delete(slot.Key) }

// SaveGrace implements [presence.Store].
func (w *Writer) SaveGrace(slot presence.Slot, loss wire.Reason) {
	w.holds.Put(slot.Key, hold{loss: loss}.encode())
}

// SaveClock implements [presence.Store].
func (w *Writer) SaveClock(stopped bool) { w.periods.saveClock(stopped) }
