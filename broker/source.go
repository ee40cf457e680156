package broker

import (
	"iter"
	"math"
)

// An Entry is the value of a topic at one time. An empty Value is a deletion.
type Entry struct {
	Seq   uint64 // Seq rises with each change of the source, also over a restart.
	Topic string
	Value string
}

// A Source holds a value for each of some topics. The broker reads a value only
// when a subscriber is ready for it.
type Source interface {
	// Snapshot returns a cursor on the topics that begin with prefix or, if
	// exact, equal it. It leaves out values that are replaced before they are read.
	Snapshot(prefix string, exact bool) Cursor

	// Head returns the Seq of the latest change.
	Head() uint64
}

// A Searcher is a Source that can find some of its topics without going through all.
// If the Feed and Config.Retained are Searchers, a subscription costs only as much as
// its filter matches and its client may read.
type Searcher interface {
	// Search is like Snapshot for the topics that seek wants, and may yield others too.
	// Given a topic, seek returns that topic if it is wanted. Otherwise it returns a
	// greater one, below which no further topic is wanted, or false if none is.
	Search(seek func(topic string) (next string, ok bool)) Cursor
}

// A Cursor reads entries in the order of their Seq.
type Cursor interface {
	// Next fills buf with the next entries up to a Seq, and returns how many, which
	// is zero if there are none for now. An error ends the subscriber's session.
	Next(buf []Entry, upTo uint64) (int, error)
}

// A Store is a Source that the broker writes.
type Store interface {
	Source

	// Put takes effect at once. An empty value deletes.
	Put(topic, value string)

	// Get returns "" for a topic without a value.
	Get(topic string) string

	// Size returns the number of topics, and their bytes with their values'.
	Size() (topics, bytes int)
}

// A DurableStore is a Store whose changes can be waited for. Those that reach
// the disk do so in the order in which they were made.
type DurableStore interface {
	Store

	// Sync returns once the changes so far are on disk. Concurrent calls share
	// the work, and fail quickly while the disk does.
	Sync() error
}

// A Feed is a Source that someone else writes. Its topics have two levels, of
// which the first is Root. Clients see them as retained messages at QoS 1.
type Feed interface {
	Source

	Root() string

	// Horizon returns the Seq after which a follower can be given the deletions.
	Horizon() uint64

	// Follow returns a cursor on the changes after a Seq, without the deletions
	// up to another. Wake is called when there may be more, and does not block.
	//
	// The cursor fails if it may have to yield a deletion that is no longer known.
	// It also fails if it starts from before the Feed was put back to an older state.
	Follow(after, deletedAfter uint64, wake func()) Follower

	// AppendPayload appends the message that stands for e.
	AppendPayload(b []byte, e Entry) []byte
}

// A Follower is a Cursor on a Feed's changes. It may skip to a topic's newest.
type Follower interface {
	Cursor

	// Watch and WatchAll choose the topics; at first there are none.
	Watch(topic string, on bool)
	WatchAll(on bool)

	// Position returns the Seq up to which nothing is left to read.
	Position() uint64

	Close()
}

// entries yields what a Source holds now, except values that are replaced before they are read.
func entries(s Source) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		all := s.Snapshot("", false)
		var batch [64]Entry
		for {
			n, err := all.Next(batch[:], math.MaxUint64)
			if n == 0 || err != nil {
				return
			}
			for _, e := range batch[:n] {
				if !yield(e) {
					return
				}
			}
		}
	}
}
