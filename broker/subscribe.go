package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/topic"
)

// The values of the subscription option Retain Handling.
const (
	replayAlways = iota
	replayIfNew
	replayNever
)

const sharePrefix = "$share/"

// usualSubscription is the memory allowed for each of MaxSubscriptions, on average.
const usualSubscription = 2 << 10

// A subscription is one filter of one session. Only since and replays change.
type subscription struct {
	session *session
	filter  string // without the $share/<group>/ of a shared subscription
	share   string // a shared subscription's filter as it was written; else empty

	qos               byte
	id                int
	noLocal           bool
	retainAsPublished bool
	retainHandling    byte

	// Guarded by session.mu.
	since   uint64 // the Feed's changes after this one are for it
	replays int    // its items in the session's queue
}

// newSubscription returns the reason code for a filter that it refuses.
func (b *Broker) newSubscription(s *session, req packets.Subscription) (*subscription, packets.Code, error) {
	sub := &subscription{
		session: s, filter: req.Filter, qos: req.Qos, id: req.Identifier,
		noLocal: req.NoLocal, retainAsPublished: req.RetainAsPublished, retainHandling: req.RetainHandling,
	}
	if rest, shared := strings.CutPrefix(req.Filter, sharePrefix); shared {
		group, filter, _ := strings.Cut(rest, "/")
		if group == "" || topic.HasWildcard(group) || req.NoLocal {
			return nil, packets.ErrTopicFilterInvalid, errors.New("a shared subscription needs a plain group name, and cannot be No Local")
		}
		if root := b.cfg.Feed.Root(); strings.HasPrefix(filter, root+"/") {
			return nil, packets.ErrSharedSubscriptionsNotSupported, fmt.Errorf("%s/ cannot be shared: each subscriber needs every record", root)
		}
		sub.filter, sub.share, sub.retainHandling = filter, req.Filter, replayNever
	}
	if err := topic.CheckFilter(sub.filter); err != nil {
		return nil, packets.ErrTopicFilterInvalid, err
	}
	if strings.Count(sub.filter, "/") >= maxLevels {
		return nil, packets.ErrTopicFilterInvalid, fmt.Errorf("a filter has at most %d levels", maxLevels)
	}
	return sub, packets.CodeSuccess, nil
}

// checkFilterCount bounds how long one request holds up all publishers.
func (b *Broker) checkFilterCount(pk *packets.Packet) error {
	if limit := b.cfg.Limits.MaxSubscriptions; len(pk.Filters) > max(limit, 1024) {
		return fmt.Errorf("%w: %w in one packet", packets.ErrQuotaExceeded, &LimitError{"max_subscriptions", limit})
	}
	return nil
}

// size is roughly the memory that a subscription takes, in the index too.
func (sub *subscription) size() int {
	return len(sub.filter) + len(sub.share) + 256*(1+strings.Count(sub.filter, "/"))
}

// subscribe answers a SUBSCRIBE.
func (c *conn) subscribe(pk *packets.Packet) error {
	if code := pk.SubscribeValidate(); code != packets.CodeSuccess {
		return code
	}
	if err := c.b.checkFilterCount(pk); err != nil {
		return err
	}
	if slices.ContainsFunc(pk.Filters, func(req packets.Subscription) bool { return req.RetainHandling > replayNever }) {
		return fmt.Errorf("%w: there is no Retain Handling 3", packets.ErrProtocolViolation)
	}
	ack := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Suback}, PacketID: pk.PacketID}
	var refused error
	c.changeSubscriptions(&ack, func(s *session) {
		for _, req := range pk.Filters {
			code, err := c.subscribeLocked(s, req)
			if err != nil {
				c.b.refusals.count(err)
				if refused = fmt.Errorf("%q: %w", req.Filter, err); !c.v5 {
					code = packets.ErrUnspecifiedError // MQTT 3 has no other
				}
				ack.Properties.ReasonString = err.Error()
			}
			ack.ReasonCodes = append(ack.ReasonCodes, code.Code)
		}
	})
	if refused != nil {
		c.b.cfg.Log.Warn("refused a subscription", "client", c.id, "error", refused)
	}
	c.wake()
	return nil
}

func (c *conn) subscribeLocked(s *session, req packets.Subscription) (packets.Code, error) {
	req.Filter = strings.Clone(req.Filter) // or it keeps its whole packet in memory
	if c.bridge && !strings.HasPrefix(req.Filter, sharePrefix) {
		// What MQTT 3 cannot ask for, and a bridge needs so as not to loop.
		req.NoLocal, req.RetainAsPublished = true, true
	}
	sub, code, err := c.b.newSubscription(s, req)
	if err != nil {
		return code, fmt.Errorf("%w: %w", ErrBadTopic, err)
	}
	if !c.peer.MaySubscribe(sub.filter) {
		return packets.ErrNotAuthorized, fmt.Errorf("%w: it may read nothing that this filter matches", ErrNotAuthorized)
	}
	old := s.subs[req.Filter]
	switch limit := c.b.cfg.Limits.MaxSubscriptions; {
	case old != nil:
	case len(s.subs) >= limit:
		return packets.ErrQuotaExceeded, &LimitError{"max_subscriptions", limit}
	case (s.subBytes+sub.size())/usualSubscription >= max(limit, 512):
		return packets.ErrQuotaExceeded, fmt.Errorf("%w, by the length of the filters", &LimitError{"max_subscriptions", limit})
	}
	// The old subscription's first pass is owed still, if it has not ended.
	replay := sub.retainHandling == replayAlways || sub.retainHandling == replayIfNew && old == nil || old != nil && old.replays > 0
	s.addLocked(req.Filter, sub)
	if old != nil {
		sub.since = old.since
		s.forgetLocked(old)
	}
	if replay {
		s.replayLocked(sub)
	}
	if c.expiry > 0 {
		s.put(keyOfSubscription(s.id, req.Filter), sub.encode())
	}
	return packets.QosCodes[sub.qos], nil
}

// unsubscribe answers an UNSUBSCRIBE.
func (c *conn) unsubscribe(pk *packets.Packet) error {
	if code := pk.UnsubscribeValidate(); code != packets.CodeSuccess {
		return code
	}
	if err := c.b.checkFilterCount(pk); err != nil {
		return err
	}
	ack := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Unsuback}, PacketID: pk.PacketID}
	c.changeSubscriptions(&ack, func(s *session) {
		for _, req := range pk.Filters {
			code := packets.CodeNoSubscriptionExisted
			if sub := s.subs[req.Filter]; sub != nil {
				delete(s.subs, req.Filter)
				s.forgetLocked(sub)
				code = packets.CodeSuccess
			}
			s.put(keyOfSubscription(s.id, req.Filter), "") // it may be a former one
			ack.ReasonCodes = append(ack.ReasonCodes, code.Code)
		}
	})
	c.wake()
	return nil
}

// changeSubscriptions queues ack ahead of any message that change brings. It
// leaves once the change is on disk, which whoever writes it waits for: with no
// lock held, and once for a run of requests.
func (c *conn) changeSubscriptions(ack *packets.Packet, change func(*session)) {
	s := c.session.Load()
	c.b.routes.Lock()
	defer c.b.routes.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s)
	c.socket.holdFor(s.sync)
	c.send(*ack)
}

// addLocked and forgetLocked need b.routes as well.
func (s *session) addLocked(key string, sub *subscription) {
	if s.subs == nil {
		s.subs = map[string]*subscription{}
	}
	s.subs[key] = sub
	s.subBytes += sub.size()
	s.b.subs.Add(sub.filter, sub)
	s.followLocked(sub)
}

func (s *session) forgetLocked(sub *subscription) {
	s.subBytes -= sub.size()
	s.b.subs.Remove(sub.filter, sub)
	s.unfollowLocked(sub)
	if sub.replays > 0 {
		s.dropReplaysLocked(func(r *replay) bool { return r.sub == sub })
	}
}
