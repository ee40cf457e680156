package broker

import (
	"errors"
	"fmt"
	"strings"

	"example.com/rollcall/broker/internal/codec"
	"example.com/rollcall/internal/topic"
)

// maxFilterLevels bounds the depth of a filter, each level of which costs memory in
// the router's index. It is Mosquitto's limit too.
const maxFilterLevels = 200

// A subscription is one filter of one session, with its options.
type subscription struct {
	session *session // session is set when the subscription is added to it.
	filter  string   // filter lacks the $share/<group>/ of a shared subscription.
	share   string   // share is the whole filter of a shared subscription, and empty for any other.

	qos               byte
	id                int
	noLocal           bool
	retainAsPublished bool
	retainHandling    codec.RetainHandling

	// Only these fields change, under the session's lock.
	feedAfter     uint64 // The Feed's changes after the Seq feedAfter are for this subscription.
	queuedReplays int    // queuedReplays counts its replays in the session's outbox.
}

// newSubscription checks a filter. If it refuses it, it also returns the reason code.
func newSubscription(options codec.Subscription, feedRoot string) (*subscription, codec.Code, error) {
	sub := &subscription{
		filter: options.Filter, qos: options.QoS, id: options.ID,
		noLocal: options.NoLocal, retainAsPublished: options.RetainAsPublished, retainHandling: options.RetainHandling,
	}
	if rest, shared := strings.CutPrefix(options.Filter, codec.SharePrefix); shared {
		group, filter, _ := strings.Cut(rest, "/")
		if group == "" || topic.HasWildcard(group) {
			return nil, codec.TopicFilterInvalid, errors.New("a shared subscription needs a plain group name")
		}
		if strings.HasPrefix(filter, feedRoot+"/") {
			return nil, codec.SharedFilterNotSupported, fmt.Errorf("%s/ cannot be shared: each subscriber needs every record", feedRoot)
		}
		sub.filter, sub.share, sub.retainHandling = filter, options.Filter, codec.SendNoRetained
	}
	if err := topic.CheckFilter(sub.filter); err != nil {
		return nil, codec.TopicFilterInvalid, err
	}
	if strings.Count(sub.filter, "/") >= maxFilterLevels {
		return nil, codec.TopicFilterInvalid, fmt.Errorf("a filter has at most %d levels", maxFilterLevels)
	}
	return sub, codec.Success, nil
}

// fullFilter returns the filter as the client wrote it, which identifies the
// subscription within its session.
func (sub *subscription) fullFilter() string {
	if sub.share != "" {
		return sub.share
	}
	return sub.filter
}

// size is roughly the memory that a subscription takes, in the router's index too.
func (sub *subscription) size() int {
	return len(sub.filter) + len(sub.share) + 256*(1+strings.Count(sub.filter, "/"))
}

// feedTopic returns the one topic of the Feed that sub matches, or allFeedTopics.
func (sub *subscription) feedTopic(root string) (name string, matches bool) {
	if sub.share != "" {
		return "", false
	}
	_, rest, _ := strings.Cut(sub.filter, "/")
	level, _, _ := strings.Cut(rest, "/")
	if level == "" || topic.HasWildcard(level) {
		return allFeedTopics, topic.Match(sub.filter, root+"/any")
	}
	name = root + "/" + level
	return name, topic.Match(sub.filter, name)
}

// mergeDelivery returns how a message that was published with qos and retain is
// delivered, in one copy, for several subscriptions of one session.
func mergeDelivery(subs []*subscription, qos byte, retain bool) (d delivery) {
	for _, sub := range subs {
		d.qos = max(d.qos, min(sub.qos, qos))
		d.retain = d.retain || retain && sub.retainAsPublished
		if sub.id > 0 {
			d.addSubscriptionID(sub.id)
		}
	}
	return d
}
