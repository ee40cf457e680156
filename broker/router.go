package broker

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/rollcall/internal/topic"
)

// bridgeStateFilter matches the topics on which Mosquitto's bridges say whether they
// are connected, also by will. They are the only part of $SYS that is open to clients.
const bridgeStateFilter = "$SYS/broker/connection/+/state"

func isBridgeState(name string) bool { return topic.Match(bridgeStateFilter, name) }

// A router passes each message to the sessions that subscribe to its topic.
type router struct {
	feedRoot string
	retained retainer
	budget   *queueBudget
	observe  func(*Message) // observe may be nil.

	// mu is held for reading while a message is both retained and routed. A new
	// subscription therefore finds it either among the retained messages or in its queue.
	mu   sync.RWMutex
	subs topic.Tree[*subscription]
}

// A retainer keeps retained messages. It is the retainedStore. Both methods call route
// with the new message before another can be retained, so that subscribers get the
// messages of a topic in the order in which they were stored.
type retainer interface {
	retain(m *Message, route func(*Message)) error
	amend(topic string, change func(payload []byte) []byte, route func(*Message)) error
}

// checkTopic returns why no client may publish to name, or nil.
func (r *router) checkTopic(name string) error {
	switch {
	case name == "", topic.HasWildcard(name):
		return fmt.Errorf("%w: %q is empty or holds a wildcard", ErrBadTopic, name)
	case r.underFeedRoot(name), isServerTopic(name):
		return fmt.Errorf("%w: only the gateway publishes under %s/", ErrNotAuthorized, firstLevel(name))
	}
	return nil
}

// underFeedRoot is also true of the root itself, since the filter root/# matches it.
func (r *router) underFeedRoot(name string) bool { return firstLevel(name) == r.feedRoot }

// isServerTopic reports whether name begins with $SYS and is no bridge's state, or is
// $share with at most a group name. It ignores case.
func isServerTopic(name string) bool {
	const sys = "$SYS"
	if len(name) >= len(sys) && strings.EqualFold(name[:len(sys)], sys) {
		return !isBridgeState(name)
	}
	return strings.EqualFold(firstLevel(name), "$share") && strings.Count(name, "/") < 2
}

func firstLevel(name string) string {
	level, _ := topic.CutLevel(name)
	return level
}

func (r *router) edit(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *router) addLocked(sub *subscription)    { r.subs.Add(sub.filter, sub) }
func (r *router) removeLocked(sub *subscription) { r.subs.Remove(sub.filter, sub) }

// publish retains m if it asks for that, and queues it for its subscribers. From is nil
// if m comes from no client. It fails only if there is no room to retain m.
func (r *router) publish(m *Message, from *session) error {
	if m.lifetime > 0 {
		m.expires = time.Now().Add(m.lifetime)
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if m.Retain {
		return r.retained.retain(m, func(m *Message) { r.passOnLocked(m, from, from != nil) })
	}
	r.passOnLocked(m, from, from != nil)
	return nil
}

// amend does the work of [Broker.Amend].
func (r *router) amend(topic string, change func(payload []byte) []byte) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.retained.amend(topic, change, func(m *Message) { r.passOnLocked(m, nil, true) })
}

func (r *router) passOnLocked(m *Message, from *session, observed bool) {
	r.routeLocked(m, from)
	if observed && r.observe != nil {
		r.observe(m)
	}
}

// routeLocked queues one copy of m for each session, however many of its own filters
// match, and one for each group that shares a filter.
func (r *router) routeLocked(m *Message, from *session) {
	var scratch [16]*subscription
	subs := slices.DeleteFunc(r.subs.Match(scratch[:0], m.Topic), func(sub *subscription) bool {
		return sub.noLocal && sub.session == from || !sub.session.mayRead(m.Topic)
	})
	if len(subs) == 0 {
		return
	}
	r.budget.makeRoom()
	shared, now := &sharedMessage{Message: m}, r.budget.now()
	slices.SortFunc(subs, func(x, y *subscription) int {
		return cmp.Or(strings.Compare(x.share, y.share), cmp.Compare(x.session.number, y.session.number))
	})
	for len(subs) > 0 {
		first, n := subs[0], 1
		for n < len(subs) && subs[n].share == first.share && (first.share != "" || subs[n].session == first.session) {
			n++
		}
		chosen := subs[:n]
		if first.share != "" {
			i := chooseMember(chosen)
			chosen = chosen[i : i+1]
		}
		chosen[0].session.enqueue(queueItem{msg: shared, delivery: mergeDelivery(chosen, m.QoS, m.Retain), since: now})
		subs = subs[n:]
	}
}

// chooseMember picks one member of a group at random, and a connected one if it can.
func chooseMember(group []*subscription) int {
	start := rand.IntN(len(group))
	for i := range group {
		if j := (start + i) % len(group); group[j].session.connected() {
			return j
		}
	}
	return start
}
