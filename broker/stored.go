package broker

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/pack"
)

// The keys of Config.Sessions. The first two kinds are kept current. The others
// are there only from Close to the next New.
const (
	sessionKey      = "s" // + client id: terms
	subscriptionKey = "f" // + client id, NUL, filter: options
	outboxKey       = "o" // + client id: storedOutbox
	messageKey      = "m" // + number: a message of one or more outboxes
)

// maxSubscriptionID is the largest that MQTT can carry.
const maxSubscriptionID = 1<<28 - 1

var errOutOfRange = errors.New("stored value is out of range")

// Each subscription has a key of its own, or making many one by one would write
// the earlier ones again each time. MQTT allows no NUL in a client id.
func keyOfSubscription(id, filter string) string { return subscriptionKey + id + "\x00" + filter }

func keyOfMessage(number uint64) string { return messageKey + strconv.FormatUint(number, 10) }

// A reader is a pack.Reader that also checks ranges.
type reader struct {
	pack.Reader[string]
	bad bool
}

func newReader(value string) *reader { return &reader{Reader: pack.NewReader(value)} }

func (r *reader) upTo(limit uint64) uint64 {
	n := r.Uint()
	r.bad = r.bad || n > limit
	return min(n, limit)
}

// list calls read for each element, after their count.
func (r *reader) list(limit uint64, read func()) {
	for n := r.upTo(limit); n > 0 && r.err() == nil; n-- {
		read()
	}
}

func (r *reader) err() error {
	if r.bad {
		return errOutOfRange
	}
	return r.Err()
}

// The terms of a session are whose it is and how long it lasts.
type terms struct {
	user   string
	expiry time.Duration
	away   time.Duration // how much of expiry is known to have passed
}

func (t terms) encode() string {
	b := pack.AppendUint(pack.AppendString(nil, t.user), uint64(t.expiry.Milliseconds()))
	return string(pack.AppendUint(b, uint64(t.away.Milliseconds())))
}

func decodeTerms(value string) (terms, error) {
	r := newReader(value)
	duration := func() time.Duration {
		return time.Duration(r.upTo(math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
	}
	t := terms{user: r.String(), expiry: duration(), away: duration()}
	return t, r.err()
}

func (sub *subscription) encode() string {
	var since uint64 // any other is zero between connections
	if sub.retainHandling == replayNever {
		since = sub.since
	}
	b := pack.AppendUint(pack.AppendUint(nil, uint64(sub.qos)), uint64(sub.retainHandling))
	b = pack.AppendUint(b, pack.Flags(sub.noLocal, sub.retainAsPublished))
	return string(pack.AppendUint(pack.AppendUint(b, uint64(sub.id)), since))
}

func decodeSubscription(filter, value string) (req packets.Subscription, since uint64, err error) {
	r := newReader(value)
	req.Filter, req.Qos, req.RetainHandling = filter, byte(r.upTo(2)), byte(r.upTo(replayNever))
	r.Flags(&req.NoLocal, &req.RetainAsPublished)
	req.Identifier, since = int(r.upTo(maxSubscriptionID)), r.Uint()
	return req, since, r.err()
}

func encodeMessage(m *Message, now time.Time) string {
	return string(m.appendStored(pack.AppendString(nil, m.Topic), now))
}

func decodeMessage(value string, now time.Time) (*Message, error) {
	r := newReader(value)
	// The payload is copied, so nothing else should keep value in memory.
	m := readStored(&r.Reader, strings.Clone(r.String()), now)
	m.properties = strings.Clone(m.properties)
	r.bad = r.Err() == nil && (m.Topic == "" || len(m.Topic) > math.MaxUint16)
	return m, r.err()
}

// A storedOutbox is what was under way for a session at an orderly stop.
type storedOutbox struct {
	feedHead, maxQueuedBytes uint64 // the broker's, at the time

	after, deletedAfter uint64   // as in feed
	count               uint64   // as in outbox
	inbound             []uint16 // the packet ids that await the client's PUBREL
	flights             []storedFlight
	queue               []storedItem
}

type storedFlight struct {
	number, message uint64
	how             delivery
	released        bool
}

// A storedItem is a message or, if it has a filter, the rest of a replay.
type storedItem struct {
	message uint64
	how     delivery

	filter      string
	after, upTo uint64
}

func (o *storedOutbox) encode() string {
	b := appendUints(nil, o.feedHead, o.maxQueuedBytes, o.after, o.deletedAfter, o.count, uint64(len(o.inbound)))
	for _, id := range o.inbound {
		b = appendUints(b, uint64(id))
	}
	b = appendUints(b, uint64(len(o.flights)))
	for _, f := range o.flights {
		b = f.how.appendStored(appendUints(b, f.number, f.message, pack.Flags(f.released)))
	}
	b = appendUints(b, uint64(len(o.queue)))
	for _, it := range o.queue {
		if b = pack.AppendString(b, it.filter); it.filter != "" {
			b = appendUints(b, it.after, it.upTo)
		} else {
			b = it.how.appendStored(appendUints(b, it.message))
		}
	}
	return string(b)
}

func decodeOutbox(value string) (*storedOutbox, error) {
	r := newReader(value)
	o := &storedOutbox{feedHead: r.Uint(), maxQueuedBytes: r.Uint(), after: r.Uint(), deletedAfter: r.Uint(), count: r.Uint()}
	r.list(receiveMaximum+1, func() { o.inbound = append(o.inbound, uint16(r.upTo(math.MaxUint16))) })
	next := o.count - min(o.count, math.MaxUint16) // no two may have the same packet id
	r.list(math.MaxUint16, func() {
		f := storedFlight{number: r.Uint(), message: r.Uint()}
		r.Flags(&f.released)
		f.how = readDelivery(r)
		r.bad = r.bad || r.Err() == nil && (f.number < next || f.number >= o.count || f.how.qos == 0)
		next, o.flights = f.number+1, append(o.flights, f)
	})
	r.list(math.MaxUint64, func() {
		it := storedItem{filter: r.String()}
		if it.filter != "" {
			it.after, it.upTo = r.Uint(), r.Uint()
		} else {
			it.message, it.how = r.Uint(), readDelivery(r)
		}
		o.queue = append(o.queue, it)
	})
	return o, r.err()
}

func (d delivery) appendStored(b []byte) []byte {
	b = appendUints(b, uint64(d.qos), pack.Flags(d.retain), uint64(len(d.ids)))
	for _, id := range d.ids {
		b = appendUints(b, uint64(id))
	}
	return b
}

func readDelivery(r *reader) delivery {
	d := delivery{qos: byte(r.upTo(2))}
	r.Flags(&d.retain)
	r.list(math.MaxUint64, func() { d.ids = append(d.ids, int(r.upTo(maxSubscriptionID))) })
	return d
}

func appendUints(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = pack.AppendUint(b, n)
	}
	return b
}
