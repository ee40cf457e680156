package broker

import (
	"slices"
	"strings"

	"example.com/rollcall/internal/topic"
)

// A feed is a session's share of the broker's Feed. Nothing is queued for it:
// one follower serves all of the session's filters, which keeps a topic's
// messages in order where they overlap.
type feed struct {
	subs     topic.Tree[*subscription]
	watched  map[string]int // subscriptions by topic; "" stands for every topic
	follower Follower       // nil without a connection, or while watched is empty
	lost     bool           // the follower has failed

	// Where the next follower starts: the client is known to have the values up
	// to after, and the deletions up to deletedAfter.
	after, deletedAfter uint64
}

// feedTopic returns the one topic of the Feed that sub matches, or "" if it
// matches them all.
func (b *Broker) feedTopic(sub *subscription) (name string, matches bool) {
	root := b.cfg.Feed.Root()
	_, rest, _ := strings.Cut(sub.filter, "/")
	level, _, _ := strings.Cut(rest, "/")
	if name = root + "/" + level; sub.share != "" {
		return "", false
	}
	if level == "" || topic.HasWildcard(level) {
		return "", topic.Match(sub.filter, root+"/any")
	}
	return name, topic.Match(sub.filter, name)
}

func (s *session) followLocked(sub *subscription) {
	name, matches := s.b.feedTopic(sub)
	if !matches {
		return
	}
	f := &s.feed
	if len(f.watched) == 0 {
		head := s.b.cfg.Feed.Head()
		f.watched, f.after, f.deletedAfter = map[string]int{}, head, head
	}
	f.subs.Add(sub.filter, sub)
	if f.watched[name]++; f.follower == nil {
		s.resumeFeedLocked()
	} else {
		f.watch(name, true)
	}
	sub.since = s.b.cfg.Feed.Head() // only now, or a change could slip between
}

func (s *session) unfollowLocked(sub *subscription) {
	name, matches := s.b.feedTopic(sub)
	if !matches {
		return
	}
	f := &s.feed
	f.subs.Remove(sub.filter, sub)
	if f.watched[name]--; f.watched[name] > 0 {
		return
	}
	if delete(f.watched, name); f.follower == nil {
		return
	}
	if f.watch(name, false); len(f.watched) == 0 {
		f.follower.Close()
		f.follower = nil
	}
}

func (f *feed) watch(name string, on bool) {
	if name == "" {
		f.follower.WatchAll(on)
	} else {
		f.follower.Watch(name, on)
	}
}

func (s *session) resumeFeedLocked() {
	if f := &s.feed; s.conn != nil && len(f.watched) > 0 {
		f.follower = s.b.cfg.Feed.Follow(f.after, f.deletedAfter, s.conn.wake)
		for name := range f.watched {
			f.watch(name, true)
		}
	}
}

// suspendFeedLocked winds the feed back to what the client is known to have.
// Its next connection is then sent current values, never stale copies.
func (s *session) suspendFeedLocked() {
	f := &s.feed
	known := f.deletedAfter
	if f.follower != nil {
		f.after = f.follower.Position()
		f.follower.Close()
		f.follower = nil
	}
	live := f.after
	s.flights = slices.DeleteFunc(s.flights, func(fl flight) bool {
		if fl.msg == nil {
			if f.after = min(f.after, fl.seq-1); !fl.replayed {
				live = min(live, fl.seq-1)
			}
		}
		return fl.msg == nil
	})
	s.dropReplaysLocked(func(r *replay) bool {
		if r.ofFeed {
			f.after = 0
		}
		return r.ofFeed
	})
	for _, sub := range s.subs {
		if _, matches := s.b.feedTopic(sub); !matches {
			continue
		}
		if sub.qos == 0 { // nothing that it was sent is known to have arrived
			f.after, live = 0, known
		}
		if sub.retainHandling != replayNever {
			sub.since = 0
		}
	}
	f.deletedAfter = max(known, live)
}

// refreshFeed has the current values sent again.
func (s *session) refreshFeed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil {
		s.feed.after = 0
		return
	}
	s.dropReplaysLocked(func(r *replay) bool { return r.ofFeed })
	for _, sub := range s.subs {
		if sub.retainHandling != replayNever {
			s.replayFeedLocked(sub)
		}
	}
	s.conn.wake()
}
