package incidents

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/rollcall/gateway/internal/serial"
	"example.com/rollcall/storage"
)

// The table of headers has a row of JSON for each incident. The table of devices has:
//
//	<incident>/<device>   "in", or the Unix millisecond at which it left, while the incident is open
//	<incident>            the packed ids, once it is resolved
//
// So a change to an open incident writes only what changed.
const (
	headersTable = "incidents"
	devicesTable = "incident_devices"
	isMember     = "in"
)

// maxPast and maxPastBytes cap the resolved incidents, and the ids that they keep. Past
// either, the one that was resolved first is deleted.
const (
	maxPast      = 5000
	maxPastBytes = 8 << 20
)

// Tables returns the tables that a store must have for a [Tracker].
func Tables() []storage.TableConfig {
	return []storage.TableConfig{{Name: headersTable, Salvage: serial.Salvage}, {Name: devicesTable, Salvage: storage.Keep}}
}

// An archive keeps a board in the store. A crash can cut the writes of a round off
// anywhere, so they are ordered such that load can go on from any such point.
type archive struct {
	headers, devices *storage.Table

	// past holds the resolved incidents in the order in which they were resolved.
	past      []*incident
	pastBytes int
	// pending holds the incidents that have notices pending.
	pending map[*incident]bool
}

func memberKey(inc *incident, id string) string { return serial.Key(inc.ID) + "/" + id }

// load puts the stored incidents on a new board. The caller must then observe every record.
func (a *archive) load(b *board) error {
	for e := range a.headers.From(serial.First) {
		var h header
		if err := json.Unmarshal([]byte(e.Value), &h); err != nil {
			return fmt.Errorf("load incident %s: %w", e.Key, err)
		}
		// A crash can set the run clock back.
		h.LastLoss = min(h.LastLoss, b.now.run)
		for channel, told := range h.Told {
			told.At = min(told.At, b.now.run)
			h.Told[channel] = told
		}
		inc := newIncident(h)
		b.incidents[inc.ID] = inc
		if len(inc.Pending) > 0 {
			a.pending[inc] = true
		}
		if inc.isOpen() {
			inc.ongoing, inc.lastLeft = inc.shown() == storageCause || inc.cause == uplinkCause, b.now.run
			b.add(inc)
		} else {
			a.past = append(a.past, inc)
		}
	}
	// The devices that this restart loses must not vanish in the incident of an earlier one.
	delete(b.latest, restartCause)
	slices.SortStableFunc(a.past, func(a, b *incident) int { return cmp.Compare(a.Resolved.UnixMilli(), b.Resolved.UnixMilli()) })
	for e := range a.devices.From("") {
		a.loadRow(b, e)
	}
	return nil
}

func (a *archive) loadRow(b *board, e *storage.Entry) {
	key, id, isDevice := strings.Cut(e.Key, "/")
	n, _ := strconv.ParseUint(key, 10, 64)
	switch inc := b.incidents[n]; {
	case inc == nil || inc.isOpen() != isDevice:
		a.devices.Delete(e.Key)
	case !isDevice:
		inc.roll = e.Value
		a.pastBytes += len(inc.roll)
	case e.Value != isMember:
		inc.left[id], _ = strconv.ParseInt(e.Value, 10, 64)
	default:
		d := b.all.byID[id]
		if d == nil {
			d = newDevice(id)
			d.rule = b.settings.lastRule()
		}
		// If a crash came while the device moved, the newer incident has it.
		b.leave(d, split)
		b.seat(d, inc)
	}
}

// save writes what has changed on the board.
func (a *archive) save(b *board) {
	for _, m := range b.moves {
		if !m.incident.isOpen() {
			continue
		}
		value := "" // This deletes the row of a device that is not remembered.
		if at, left := m.incident.left[m.device]; left {
			value = strconv.FormatInt(at, 10)
		} else if m.incident.members.byID[m.device] != nil {
			value = isMember
		}
		a.devices.Put(memberKey(m.incident, m.device), value)
	}
	for _, inc := range byID(b.changed) {
		a.saveIncident(inc)
	}
	b.moves = nil
	if len(b.changed) > 0 {
		b.changed = map[*incident]bool{}
	}
}

func (a *archive) saveIncident(inc *incident) {
	if len(inc.Pending) > 0 {
		a.pending[inc] = true
	}
	if inc.isOpen() {
		a.saveHeader(inc)
		return
	}
	key := serial.Key(inc.ID)
	if inc.roll != "" {
		a.devices.Put(key, inc.roll)
	}
	a.saveHeader(inc)
	a.past, a.pastBytes = append(a.past, inc), a.pastBytes+len(inc.roll)
	a.deleteRows(inc)
}

// deleteRows deletes the rows that an incident had while it was open. It goes by the roll,
// since readers of the table do not see the rows that have yet to be committed.
func (a *archive) deleteRows(inc *incident) {
	n := 0
	for id := range inc.formerMembers() {
		a.devices.Delete(memberKey(inc, id))
		n++
	}
	if n == inc.Total {
		return
	}
	prefix := memberKey(inc, "")
	for e := range a.devices.From(prefix) {
		if !strings.HasPrefix(e.Key, prefix) {
			return
		}
		a.devices.Delete(e.Key)
	}
}

func (a *archive) saveHeader(inc *incident) {
	encoded, _ := json.Marshal(&inc.header) // Only a date past the year 9999 could fail.
	a.headers.Put(serial.Key(inc.ID), string(encoded))
}

// prune deletes the oldest resolved incidents that are past the limits.
func (a *archive) prune(b *board) {
	for len(a.past) > maxPast || a.pastBytes > maxPastBytes {
		inc := a.past[0]
		if slices.ContainsFunc(inc.Pending, func(n *notice) bool { return !n.enqueued }) {
			return
		}
		a.past[0], a.past, a.pastBytes = nil, a.past[1:], a.pastBytes-len(inc.roll)
		delete(b.incidents, inc.ID)
		delete(a.pending, inc)
		a.headers.Delete(serial.Key(inc.ID))
		a.devices.Delete(serial.Key(inc.ID))
	}
}
