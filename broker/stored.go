package broker

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/broker/internal/codec"
	"example.com/rollcall/internal/pack"
)

// These are the prefixes of the keys in Config.Sessions. Terms and subscriptions are
// kept current. Outboxes and messages are there only from Close to the next New, and
// lack what the QueueLog has.
const (
	termsPrefix        = "s" // A client id follows, and the value is a sessionTerms.
	subscriptionPrefix = "f" // A client id, a NUL and a filter follow, and the value is its options.
	outboxPrefix       = "o" // A client id follows, and the value is a storedOutbox.
	messagePrefix      = "m" // A number follows, and the value is a message of one or more outboxes.
)

var errOutOfRange = errors.New("stored value is out of range")

// subscriptionKey gives each subscription a key of its own. Otherwise, making many one
// by one would write the earlier ones again each time. MQTT allows no NUL in a client id.
func subscriptionKey(id, filter string) string { return subscriptionPrefix + id + "\x00" + filter }

func messageKey(number uint64) string { return messagePrefix + strconv.FormatUint(number, 10) }

// splitKey reads the key of a subscription, or that of a session's terms, which has no
// filter. For any other key ok is false.
func splitKey(key string) (id, filter string, ok bool) {
	if rest, ok := strings.CutPrefix(key, subscriptionPrefix); ok {
		id, filter, _ = strings.Cut(rest, "\x00")
		return id, filter, filter != ""
	}
	id, ok = strings.CutPrefix(key, termsPrefix)
	return id, "", ok
}

// A valueReader is a pack.Reader that also checks ranges.
type valueReader struct {
	pack.Reader[string]
	outOfRange bool
}

func newValueReader(value string) *valueReader { return &valueReader{Reader: pack.NewReader(value)} }

// require fails the reader unless ok holds. It leaves an earlier error as it is.
func (r *valueReader) require(ok bool) {
	if !ok && r.Err() == nil {
		r.outOfRange = true
	}
}

// uintUpTo reads a number that is at most limit.
func (r *valueReader) uintUpTo(limit uint64) uint64 {
	n := r.Uint()
	r.require(n <= limit)
	return min(n, limit)
}

// list reads a count that is at most limit, and calls read for each element.
func (r *valueReader) list(limit uint64, read func()) {
	for n := r.uintUpTo(limit); n > 0 && r.err() == nil; n-- {
		read()
	}
}

func (r *valueReader) err() error {
	if r.outOfRange {
		return errOutOfRange
	}
	return r.Err()
}

// sessionTerms says whose a session is, and how long it lasts.
type sessionTerms struct {
	user   string
	expiry time.Duration
	away   time.Duration // away is how much of expiry is known to have passed.
	queue  uint64        // queue is the id of the session's durableQueue, or zero. Format 1 has none.
}

func (t sessionTerms) encode() string {
	b := appendUints(pack.AppendString(nil, t.user), uint64(t.expiry.Milliseconds()), uint64(t.away.Milliseconds()))
	if t.queue != 0 {
		b = appendUints(b, t.queue)
	}
	return string(b)
}

// SessionValueFromBackup returns what to put into [Config].Sessions for a value that comes
// from a backup. The session then takes nothing from the [QueueLog], which has moved on.
func SessionValueFromBackup(key, value string) string {
	if !strings.HasPrefix(key, termsPrefix) {
		return value
	}
	terms, err := decodeTerms(value)
	if err != nil {
		return value
	}
	terms.queue = 0
	return terms.encode()
}

func decodeTerms(value string) (sessionTerms, error) {
	r := newValueReader(value)
	duration := func() time.Duration {
		return time.Duration(r.uintUpTo(math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
	}
	t := sessionTerms{user: r.String(), expiry: duration(), away: duration()}
	if r.More() {
		t.queue = r.Uint()
	}
	return t, r.err()
}

func encodeSubscription(sub *subscription) string {
	// Between connections, feedAfter is zero for a subscription that takes retained messages.
	var feedAfter uint64
	if sub.retainHandling == codec.SendNoRetained {
		feedAfter = sub.feedAfter
	}
	flags := pack.Flags(sub.noLocal, sub.retainAsPublished)
	return string(appendUints(nil, uint64(sub.qos), uint64(sub.retainHandling), flags, uint64(sub.id), feedAfter))
}

func decodeSubscription(filter, value, feedRoot string) (*subscription, error) {
	r := newValueReader(value)
	options := codec.Subscription{Filter: filter, QoS: byte(r.uintUpTo(2))}
	options.RetainHandling = codec.RetainHandling(r.uintUpTo(uint64(codec.SendNoRetained)))
	r.Flags(&options.NoLocal, &options.RetainAsPublished)
	options.ID = int(r.uintUpTo(codec.MaxSubscriptionID))
	feedAfter := r.Uint()
	if err := r.err(); err != nil {
		return nil, err
	}
	sub, _, err := newSubscription(options, feedRoot)
	if err != nil {
		return nil, err
	}
	sub.feedAfter = feedAfter
	return sub, nil
}

func appendMessage(b []byte, m *Message, now time.Time) []byte {
	return m.appendStored(pack.AppendString(b, m.Topic), now)
}

func decodeMessage(value string, now time.Time) (*Message, error) {
	r := newValueReader(value)
	// The payload is copied, so the topic and the properties should not keep value in memory.
	m := readStored(&r.Reader, strings.Clone(r.String()), now)
	m.properties = strings.Clone(m.properties)
	r.require(m.Topic != "" && len(m.Topic) <= math.MaxUint16)
	return m, r.err()
}

// A storedOutbox is what was under way for a session when the broker was closed.
type storedOutbox struct {
	feedHead, maxQueuedBytes uint64 // These are the Feed's head and the limit at that time.

	after, deletedAfter uint64   // These are the position of the session's feedReader.
	unreleased          []uint16 // unreleased holds the packet ids that await the client's PUBREL.

	nextNumber uint64
	inflight   []storedInflight
	queue      []storedItem

	// backlogEnd is the position of the backlog's tail. Format 1 has none, nor any item's place.
	backlogEnd uint64
}

// A storedInflight is an inflight that refers to its message by a number.
type storedInflight struct {
	number, message uint64
	delivery        delivery
	released        bool
}

// A storedItem is a queued message or, if it has a filter, the rest of a replay.
type storedItem struct {
	message  uint64
	delivery delivery

	filter      string
	after, upTo uint64

	place uint64 // place is as in a queueItem.
}

func (item storedItem) isReplay() bool { return item.filter != "" }

func (o *storedOutbox) encode() string {
	b := appendUints(nil, o.feedHead, o.maxQueuedBytes, o.after, o.deletedAfter, o.nextNumber)
	b = appendInflight(appendPacketIDs(b, o.unreleased), o.inflight)
	b = appendUints(b, uint64(len(o.queue)))
	for _, item := range o.queue {
		b = pack.AppendString(b, item.filter)
		if item.isReplay() {
			b = appendUints(b, item.after, item.upTo)
		} else {
			b = appendDelivery(appendUints(b, item.message), item.delivery)
		}
	}
	if o.backlogEnd > 0 {
		b = appendUints(b, o.backlogEnd)
		for _, item := range o.queue {
			b = appendUints(b, item.place)
		}
	}
	return string(b)
}

func decodeOutbox(value string) (*storedOutbox, error) {
	r := newValueReader(value)
	o := &storedOutbox{feedHead: r.Uint(), maxQueuedBytes: r.Uint(), after: r.Uint(), deletedAfter: r.Uint(), nextNumber: r.Uint()}
	o.unreleased = readPacketIDs(r, receiveMaximum+1)
	o.inflight = readInflight(r, o.nextNumber)
	r.list(math.MaxUint64, func() {
		item := storedItem{filter: r.String()}
		if item.isReplay() {
			item.after, item.upTo = r.Uint(), r.Uint()
		} else {
			item.message, item.delivery = r.Uint(), readDelivery(r)
		}
		o.queue = append(o.queue, item)
	})
	if r.More() {
		o.backlogEnd = r.Uint()
		for i := range o.queue {
			o.queue[i].place = r.Uint()
		}
	}
	return o, r.err()
}

func appendPacketIDs(b []byte, ids []uint16) []byte {
	b = appendUints(b, uint64(len(ids)))
	for _, id := range ids {
		b = appendUints(b, uint64(id))
	}
	return b
}

func readPacketIDs(r *valueReader, limit uint64) (ids []uint16) {
	r.list(limit, func() { ids = append(ids, uint16(r.uintUpTo(math.MaxUint16))) })
	return ids
}

func appendInflight(b []byte, all []storedInflight) []byte {
	b = appendUints(b, uint64(len(all)))
	for _, f := range all {
		b = appendDelivery(appendUints(b, f.number, f.message, pack.Flags(f.released)), f.delivery)
	}
	return b
}

func readInflight(r *valueReader, nextNumber uint64) (all []storedInflight) {
	// The numbers must rise and stay within this range, or two could have the same packet id.
	lowest := nextNumber - min(nextNumber, math.MaxUint16)
	r.list(math.MaxUint16, func() {
		f := storedInflight{number: r.Uint(), message: r.Uint()}
		r.Flags(&f.released)
		f.delivery = readDelivery(r)
		r.require(lowest <= f.number && f.number < nextNumber && f.delivery.qos > 0)
		lowest, all = f.number+1, append(all, f)
	})
	return all
}

func appendDelivery(b []byte, d delivery) []byte {
	b = appendUints(b, uint64(d.qos), pack.Flags(d.retain), uint64(len(d.subscriptionIDs())))
	for _, id := range d.subscriptionIDs() {
		b = appendUints(b, uint64(id))
	}
	return b
}

func readDelivery(r *valueReader) delivery {
	d := delivery{qos: byte(r.uintUpTo(2))}
	r.Flags(&d.retain)
	r.list(math.MaxUint64, func() {
		d.addSubscriptionID(int(r.uintUpTo(codec.MaxSubscriptionID)))
	})
	return d
}

func appendUints(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = pack.AppendUint(b, n)
	}
	return b
}
