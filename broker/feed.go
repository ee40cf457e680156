package broker

import (
	"iter"
	"slices"

	"example.com/rollcall/broker/internal/codec"
	"example.com/rollcall/internal/topic"
)

const (
	// feedQoS is the QoS at which the Feed's messages count as published.
	feedQoS = 1

	// allFeedTopics stands for every topic of the Feed, where one topic is expected.
	allFeedTopics = ""
)

// A feedReader is one session's position in the Feed. Nothing is queued for it. One
// Follower serves all of the session's filters, which keeps a topic's messages in
// order where filters overlap. The session's lock guards it. A nil feedReader
// follows nothing, and is what most sessions have.
type feedReader struct {
	source  Feed
	scope   *readScope
	subs    topic.Tree[*subscription] // subs holds the subscriptions that match a topic of the Feed.
	watched map[string]int            // watched counts them by topic, or under allFeedTopics.

	wake     func()   // wake is nil while the session has no connection.
	follower Follower // follower is nil while wake is, or while watched is empty.

	// scoped is what the Follower watches in place of all topics, if the client may read
	// only these. It is sorted.
	scoped []string

	// The next Follower starts from here. The client is known to have the values up to
	// the Seq after, and the deletions up to deletedAfter.
	after, deletedAfter uint64
}

func (f *feedReader) subscribed() bool { return f != nil && len(f.watched) > 0 }

// changes returns the cursor on what the client has yet to be sent, or nil if there is none.
func (f *feedReader) changes() Follower {
	if f == nil {
		return nil
	}
	return f.follower
}

// lag returns how far behind head a connected client is.
func (f *feedReader) lag(head uint64) uint64 {
	if f.changes() == nil {
		return 0
	}
	return head - min(head, f.follower.Position())
}

// add follows the Feed for sub, whose filter must match one of the Feed's topics.
func (f *feedReader) add(sub *subscription) {
	name, _ := sub.feedTopic(f.source.Root())
	if !f.subscribed() {
		head := f.source.Head()
		f.watched, f.after, f.deletedAfter = map[string]int{}, head, head
	}
	f.subs.Add(sub.filter, sub)
	f.watched[name]++
	if f.follower == nil {
		f.follow()
	} else {
		f.watch(name, true)
	}
	// The head is read only once the topic is watched, or a change could slip in between.
	sub.feedAfter = f.source.Head()
}

func (f *feedReader) remove(sub *subscription) {
	if f == nil {
		return
	}
	name, matches := sub.feedTopic(f.source.Root())
	if !matches {
		return
	}
	f.subs.Remove(sub.filter, sub)
	f.watched[name]--
	if f.watched[name] > 0 {
		return
	}
	delete(f.watched, name)
	if f.follower == nil {
		return
	}
	f.watch(name, false)
	if !f.subscribed() {
		f.unfollow()
	}
}

// follow opens the Follower, if there is a connection and a subscription for it.
func (f *feedReader) follow() {
	if f.wake == nil || !f.subscribed() {
		return
	}
	f.follower = f.source.Follow(f.after, f.deletedAfter, f.wake)
	for name := range f.watched {
		f.watch(name, true)
	}
}

func (f *feedReader) unfollow() {
	f.follower.Close()
	f.follower, f.scoped = nil, nil
}

func (f *feedReader) watch(name string, on bool) {
	if name == allFeedTopics {
		f.rescope()
		return
	}
	if _, needed := slices.BinarySearch(f.scoped, name); on || !needed {
		f.follower.Watch(name, on)
	}
}

// rescope has the Follower watch as much of the Feed as the subscriptions to all of its
// topics need. A device that may read only its own is then not woken by every other's change.
func (f *feedReader) rescope() {
	if f.changes() == nil {
		return
	}
	old, few := f.scoped, true
	f.scoped = nil
	if f.watched[allFeedTopics] > 0 {
		f.scoped, few = f.scope.set().List(f.source.Root() + "/")
	}
	// The new topics are watched before the old ones no longer are, so that no change slips by.
	for _, name := range f.scoped {
		f.follower.Watch(name, true)
	}
	f.follower.WatchAll(!few)
	for _, name := range old {
		if f.watched[name] == 0 {
			f.watch(name, false)
		}
	}
}

// match appends the subscriptions that a change is for.
func (f *feedReader) match(found []*subscription, e Entry) []*subscription {
	return slices.DeleteFunc(f.subs.Match(found, e.Topic), func(sub *subscription) bool { return e.Seq <= sub.feedAfter })
}

// isCatchingUp reports whether e is not news, but stands in for a replay that a
// reconnect cut short. Such a message has the RETAIN flag, as it would in the replay.
func (f *feedReader) isCatchingUp(e Entry) bool { return e.Seq <= f.deletedAfter }

// newReplay returns a replay of the Feed's current values for sub, or nil if its
// filter matches none of the Feed's topics.
func (f *feedReader) newReplay(sub *subscription) *replay {
	if f == nil {
		return nil
	}
	name, matches := sub.feedTopic(f.source.Root())
	if !matches {
		return nil
	}
	r := &replay{sub: sub, fromFeed: true, upTo: f.source.Head()}
	if name == allFeedTopics {
		r.cursor = search(f.source, "#", f.scope.set())
	} else {
		r.cursor = f.source.Snapshot(name, true)
	}
	return r
}

// resume follows the Feed for a new connection, which wake tells of changes.
func (f *feedReader) resume(wake func()) {
	f.wake = wake
	f.follow()
}

// suspend moves the position back to what the client is known to have, given the
// Feed's messages that it has not acknowledged. Its next connection is then sent
// current values, and never a stale copy.
func (f *feedReader) suspend(unacknowledged []inflight, subs iter.Seq[*subscription]) {
	if f == nil {
		return
	}
	f.wake = nil
	if f.follower != nil {
		f.after = f.follower.Position()
		f.unfollow()
	}
	deletedAfter := f.after
	for _, m := range unacknowledged {
		f.after = min(f.after, m.feedSeq-1)
		if !m.fromReplay {
			deletedAfter = min(deletedAfter, m.feedSeq-1)
		}
	}
	for sub := range subs {
		if _, matches := sub.feedTopic(f.source.Root()); !matches {
			continue
		}
		if sub.qos == 0 { // Nothing that was sent at QoS 0 is known to have arrived.
			f.after, deletedAfter = 0, f.deletedAfter
		}
		if sub.retainHandling != codec.SendNoRetained {
			sub.feedAfter = 0
		}
	}
	f.deletedAfter = max(f.deletedAfter, deletedAfter)
}

// rewind has the next connection sent all current values.
func (f *feedReader) rewind() {
	if f != nil {
		f.after = 0
	}
}
