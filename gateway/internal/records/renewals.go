package records

import "time"

// RenewalsBy returns when each lease that a hub holds was last renewed, in no order. A time
// may be up to a quarter of its lease's ttl too early. It goes through the leases of all hubs.
func (t *Table) RenewalsBy(hub string) (times []time.Time) {
	for e := range t.holds.From("") {
		h, _ := decodeHold(e.Value) // Open has checked it.
		if h.Via == hub && h.TTL > 0 && h.heard != 0 {
			times = append(times, time.UnixMilli(h.heard))
		}
	}
	return times
}
