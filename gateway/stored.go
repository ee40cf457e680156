package gateway

import (
	"errors"
	"log/slog"
	"time"

	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// What the gateway keeps in the store. A change to any encoding in this file
// needs a new format version in package storage.
const (
	recordsTable  = "records"  // presence topic: record
	holdsTable    = "holds"    // presence topic: hold
	stateTable    = "state"    // runKey: run
	daysTable     = "days"     // an uptime.Sheet's name: its rows, until they are archived
	retainedTable = "retained" // topic: the broker's encoding
	sessionsTable = "sessions" // all the broker's own

	runKey = "run"
)

// withRecord is the lag of what nobody subscribes to. It lets a lease share the
// commit of the record that goes with it, instead of delaying that.
const withRecord = 50 * time.Millisecond

func (c Config) store(log *slog.Logger) storage.Config {
	return storage.Config{Path: c.Storage.Path, CommitInterval: c.Storage.CommitInterval, Tables: tables(), Log: log}
}

func tables() []storage.TableConfig {
	return []storage.TableConfig{
		{Name: recordsTable, History: 8 << 20, Salvage: salvageRecord},
		{Name: holdsTable, Lag: withRecord, Salvage: keepIfWhole},
		{Name: stateTable, Lag: withRecord, Salvage: keep},
		{Name: daysTable, Lag: withRecord, Salvage: keep},
		{Name: retainedTable, Lag: time.Second, Salvage: keep},
		{Name: sessionsTable, Lag: time.Second, Salvage: keepIfWhole},
	}
}

// salvageRecord keeps a device from a damaged file, but nothing that it says of
// its presence: a later record may be among what was lost.
func salvageRecord(_, value string, whole bool) string {
	r, err := decodeRecord(value)
	if err != nil {
		return ""
	}
	if !whole {
		if r.time = time.Now().UnixMilli(); r.reporting {
			r.since = r.time
		}
		r.status, r.loss = status{reason: wire.Restart, via: r.via, attributes: r.attributes}, wire.Restart
		r.up, r.down = 0, 0 // they may be another day's
	}
	return r.encode()
}

func keep(_, value string, _ bool) string { return value }

func keepIfWhole(_, value string, whole bool) string {
	if whole {
		return value
	}
	return ""
}

var errUnknownReason = errors.New("stored value has an unknown reason")

// A record is a device's status as it is stored.
type record struct {
	status
	loss        wire.Reason // why it is not bound, which reason may hide
	since, time int64       // Unix milliseconds
	tally
}

func (r record) encode() string {
	b := pack.AppendUint(make([]byte, 0, 64), pack.Flags(r.reporting, r.bound, r.flapping))
	b = pack.AppendUint(pack.AppendUint(b, uint64(r.reason)), uint64(r.loss))
	b = pack.AppendInt(pack.AppendInt(b, r.time), r.time-r.since)
	b = pack.AppendInt(appendDurations(b, r.at, r.up, r.down), r.time/1000-r.firstSeen)
	return string(pack.AppendString(pack.AppendString(b, r.via), string(r.attributes)))
}

// decodeRecord shares the memory of value.
func decodeRecord(value string) (r record, err error) {
	p := pack.NewReader(value)
	p.Flags(&r.reporting, &r.bound, &r.flapping)
	reason, loss := p.Uint(), p.Uint()
	if reason >= wire.Reasons || loss >= wire.Reasons {
		return record{}, errUnknownReason
	}
	r.reason, r.loss = wire.Reason(reason), wire.Reason(loss)
	r.time = p.Int()
	r.since = r.time - p.Int()
	r.at, r.up, r.down = readDuration(&p), readDuration(&p), readDuration(&p)
	r.firstSeen = r.time/1000 - p.Int()
	r.via, r.attributes = p.String(), wire.Attributes(p.String())
	return r, p.Err()
}

// publicRecord is an entry of the records table as clients see it.
func publicRecord(seq uint64, topic, value string) wire.Record {
	id, _ := wire.PresenceID(topic)
	r, _ := decodeRecord(value) // checked when it was loaded, or written since
	return wire.Record{
		Device: id, IsReporting: r.reporting, IsBound: r.bound, Reason: r.reason, Seq: seq,
		Since: time.UnixMilli(r.since), Time: time.UnixMilli(r.time),
		Via: r.via, Attributes: r.attributes, Flapping: r.flapping,
	}
}

// A hold is what keeps a device bound over a restart: a lease or, without a
// ttl, a grace that was running at an orderly stop.
type hold struct {
	ttl, ends  time.Duration // ends is on the run clock
	owner, via string
	loss       wire.Reason
}

func (h hold) encode() string {
	b := appendDurations(make([]byte, 0, 64), h.ttl, h.ends)
	return string(pack.AppendUint(pack.AppendString(pack.AppendString(b, h.owner), h.via), uint64(h.loss)))
}

func decodeHold(value string) (h hold, err error) {
	p := pack.NewReader(value)
	h.ttl, h.ends = readDuration(&p), readDuration(&p)
	h.owner, h.via = p.String(), p.String()
	loss := p.Uint()
	if loss >= wire.Reasons {
		return hold{}, errUnknownReason
	}
	h.loss = wire.Reason(loss)
	return h, p.Err()
}

// A run is how far the gateway got. Its clock counts the time that the gateway
// has been running, over all starts, so a lease's end needs no date.
type run struct {
	clock   time.Duration
	stopped bool          // in order
	period  uptime.Period // that the records' tallies are of
}

func (r run) encode() string {
	b := pack.AppendUint(appendDurations(nil, r.clock, r.period.Start), pack.Flags(r.stopped))
	return string(pack.AppendInt(b, r.period.Date.Unix()))
}

func decodeRun(value string) (r run, err error) {
	p := pack.NewReader(value)
	r.clock, r.period.Start = readDuration(&p), readDuration(&p)
	p.Flags(&r.stopped)
	r.period.Date = time.Unix(p.Int(), 0).UTC()
	return r, p.Err()
}

// Durations are stored in whole milliseconds.
func appendDurations(b []byte, durations ...time.Duration) []byte {
	for _, d := range durations {
		b = pack.AppendInt(b, d.Milliseconds())
	}
	return b
}

func readDuration(p *pack.Reader[string]) time.Duration {
	return time.Duration(p.Int()) * time.Millisecond
}
