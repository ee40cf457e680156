package records

import (
	"errors"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// These are the tables of this package. A change to any encoding in this file
// needs a new format version in package storage.
const (
	// recordsTable maps a presence topic to a record.
	recordsTable = "records"
	// holdsTable maps a presence topic to a hold.
	holdsTable = "holds"
	// stateTable maps runKey to a runState.
	stateTable = "state"
	// daysTable maps the name of a finished period to its rows, until they are archived.
	daysTable = "days"

	runKey = "run"
)

// sharedCommitLag is how long a change to a table that nobody subscribes to may wait. A
// lease then shares its record's commit, instead of causing one that delays the record.
const sharedCommitLag = 50 * time.Millisecond

// Tables returns the tables that a store must have for [Open].
func Tables() []storage.TableConfig {
	return []storage.TableConfig{
		{Name: recordsTable, History: JournalHistory, Salvage: salvageRecord},
		{Name: holdsTable, Lag: sharedCommitLag, Salvage: storage.KeepIfWhole},
		{Name: stateTable, Lag: sharedCommitLag, Salvage: storage.Keep},
		{Name: daysTable, Lag: sharedCommitLag, Salvage: storage.Keep},
	}
}

// salvageRecord keeps a device from a damaged file, but nothing that it says of
// its presence: a later record may be among what was lost.
func salvageRecord(_, value string, whole bool) string {
	r, err := decodeRecord(value)
	if err != nil {
		return ""
	}
	r.formerLabels = ""
	if !whole && r.Reason != wire.NeverSeen && !r.Listing.Blocked {
		r.time = time.Now().UnixMilli()
		if r.Reporting {
			r.since = r.time
		}
		r.Status, r.Loss = presence.Status{Reason: wire.Restart, Via: r.Via, Attributes: r.Attributes, Origin: r.Origin}, wire.Restart
		r.up, r.down = 0, 0 // They may be another day's.
	}
	return r.encode()
}

var errUnknownReason = errors.New("stored value has an unknown reason")

// A record is a device's status as it is stored.
type record struct {
	presence.Record

	// since and time are in Unix milliseconds, and firstSeen in Unix seconds.
	since, time, firstSeen int64

	// heard is when the device was last heard before the record was made, in Unix milliseconds.
	// It is zero in a record that is reporting, and where the time is not known.
	heard int64

	// formerLabels are set only in the record that took them from the device.
	formerLabels wire.Labels

	// up and down are the device's uptime in the period of At, up to At. Only format 1
	// counted it, and they are zero in later records.
	up, down time.Duration
}

// neverSeen reports whether the device has a record only because it is on the roster or blocked.
func (r *record) neverSeen() bool {
	return r.Reason == wire.NeverSeen || r.Reason == wire.Blocked && r.Loss == wire.NeverSeen
}

// encode writes the time last heard and the listing only if they are there, as its flags say.
// A record without either is as format 1 has it.
func (r record) encode() string {
	l, hasTexts := r.Listing, r.Listing.Listed || r.Listing.Labels != "" || r.formerLabels != ""
	hasOrigin, hasParts := r.Origin != wire.Origin{}, l.Parts != wire.ListingParts{}
	b := pack.AppendUint(make([]byte, 0, 128), pack.Flags(r.Reporting, r.Bound, r.Flapping, r.heard != 0, hasTexts, l.Listed, l.Retired, l.Blocked, hasOrigin, hasParts))
	b = pack.AppendUint(pack.AppendUint(b, uint64(r.Reason)), uint64(r.Loss))
	b = pack.AppendInt(pack.AppendInt(b, r.time), r.time-r.since)
	b = pack.AppendInt(appendDurations(b, r.At, r.up, r.down), r.time/1000-r.firstSeen)
	b = pack.AppendString(pack.AppendString(b, r.Via), string(r.Attributes))
	if r.heard != 0 {
		b = pack.AppendInt(b, r.time-r.heard)
	}
	if hasTexts {
		b = pack.AppendString(pack.AppendString(b, l.Name), l.Parent)
		b = pack.AppendString(pack.AppendString(b, string(l.Labels)), string(r.formerLabels))
	}
	if hasOrigin {
		b = pack.AppendString(pack.AppendString(b, r.Origin.Remote), r.Origin.Site)
	}
	if hasParts {
		b = appendDescription(appendDescription(b, l.Parts.Site), l.Parts.Own)
	}
	return string(b)
}

func appendDescription(b []byte, d wire.Description) []byte {
	return pack.AppendUint(pack.AppendString(pack.AppendString(b, d.Name), string(d.Labels)), pack.Flags(d.Retired))
}

func readDescription(p *pack.Reader[string]) (d wire.Description) {
	d.Name, d.Labels = p.String(), wire.Labels(p.String())
	p.Flags(&d.Retired)
	return d
}

// decodeRecord returns a record that shares the memory of value.
func decodeRecord(value string) (r record, err error) {
	p := pack.NewReader(value)
	var hasHeard, hasTexts, hasOrigin, hasParts bool
	l := &r.Listing
	p.Flags(&r.Reporting, &r.Bound, &r.Flapping, &hasHeard, &hasTexts, &l.Listed, &l.Retired, &l.Blocked, &hasOrigin, &hasParts)
	reason, loss := p.Uint(), p.Uint()
	if reason >= wire.Reasons || loss >= wire.Reasons {
		return record{}, errUnknownReason
	}
	r.Reason, r.Loss = wire.Reason(reason), wire.Reason(loss)
	r.time = p.Int()
	r.since = r.time - p.Int()
	r.At, r.up, r.down = readDuration(&p), readDuration(&p), readDuration(&p)
	r.firstSeen = r.time/1000 - p.Int()
	r.Via, r.Attributes = p.String(), wire.Attributes(p.String())
	if hasHeard {
		r.heard = r.time - p.Int()
	}
	if hasTexts {
		l.Name, l.Parent, l.Labels, r.formerLabels = p.String(), p.String(), wire.Labels(p.String()), wire.Labels(p.String())
	}
	if hasOrigin {
		r.Origin = wire.Origin{Remote: p.String(), Site: p.String()}
	}
	if hasParts {
		l.Parts = wire.ListingParts{Site: readDescription(&p), Own: readDescription(&p)}
	}
	return r, p.Err()
}

// decodeChecked decodes a value of the records table. Each was checked by [Open],
// or has been encoded since.
func decodeChecked(value string) record {
	r, _ := decodeRecord(value)
	return r
}

// Decode returns an entry of the records table as clients see it. Of a deletion
// only Device and Seq mean anything.
func Decode(seq uint64, topic, value string) wire.Record {
	r := decodeChecked(value)
	return r.published(seq, topic)
}

func (r *record) published(seq uint64, topic string) wire.Record {
	return wire.Record{
		Device: deviceOf(topic), IsReporting: r.Reporting, IsBound: r.Bound, Reason: r.Reason, Seq: seq,
		Since: time.UnixMilli(r.since), Time: time.UnixMilli(r.time),
		Via: r.Via, Attributes: r.Attributes, Flapping: r.Flapping, Origin: r.Origin, Listing: r.Listing,
	}
}

// FormerLabels returns the labels that a device had before a value of the records table,
// if that value changed them.
func FormerLabels(value string) wire.Labels { return decodeChecked(value).formerLabels }

// deviceOf returns the id in a key. The two share their memory unless the id is escaped.
func deviceOf(key string) string {
	id, _ := wire.PresenceID(key)
	return id
}

// A hold is what keeps a device bound over a restart. It is a lease or, without a
// TTL, a grace that was running at an orderly stop.
type hold struct {
	presence.Lease

	// loss is why the device lost the binding that the grace stands in for.
	loss wire.Reason

	// heard is when the lease was last renewed, in Unix milliseconds. Format 1 lacks it.
	heard int64
}

// holdHasHeard is added to a hold's loss if the time last heard follows it.
const holdHasHeard = 1 << 6

func (h hold) encode() string {
	b := appendDurations(make([]byte, 0, 64), h.TTL, h.Ends)
	b = pack.AppendString(pack.AppendString(b, h.Owner), h.Via)
	return string(pack.AppendInt(pack.AppendUint(b, uint64(h.loss)|holdHasHeard), h.heard))
}

func decodeHold(value string) (h hold, err error) {
	p := pack.NewReader(value)
	h.TTL, h.Ends = readDuration(&p), readDuration(&p)
	h.Owner, h.Via = p.String(), p.String()
	lossAndFlag := p.Uint()
	loss := lossAndFlag &^ holdHasHeard
	if loss >= wire.Reasons {
		return hold{}, errUnknownReason
	}
	h.loss = wire.Reason(loss)
	if lossAndFlag&holdHasHeard != 0 {
		h.heard = p.Int()
	}
	return h, p.Err()
}

// A runState is how far the gateway got.
type runState struct {
	// clock counts the time that the gateway has been running, over all its
	// starts, so that a lease's end needs no date.
	clock time.Duration
	// stopped is set if the run ended in order.
	stopped bool
	// period is the one that format 1 counted the records' uptime in. Its date is zero once it is finished.
	period Period
}

func (s runState) encode() string {
	b := pack.AppendUint(appendDurations(nil, s.clock, s.period.Start), pack.Flags(s.stopped))
	return string(pack.AppendInt(b, s.period.Date.Unix()))
}

func decodeRunState(value string) (s runState, err error) {
	p := pack.NewReader(value)
	s.clock, s.period.Start = readDuration(&p), readDuration(&p)
	p.Flags(&s.stopped)
	s.period.Date = time.Unix(p.Int(), 0).UTC()
	return s, p.Err()
}

// appendDurations writes whole milliseconds.
func appendDurations(b []byte, durations ...time.Duration) []byte {
	for _, d := range durations {
		b = pack.AppendInt(b, d.Milliseconds())
	}
	return b
}

func readDuration(p *pack.Reader[string]) time.Duration {
	return time.Duration(p.Int()) * time.Millisecond
}
