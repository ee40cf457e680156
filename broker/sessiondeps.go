package broker

import (
	"log/slog"

	"example.com/rollcall/internal/topic"
)

// sessionDeps is what all sessions need of the broker's other parts.
type sessionDeps struct {
	index    subscriptionIndex
	retained retainedSource
	feed     Feed
	store    DurableStore
	budget   *queueBudget
	journal  *journal // journal is nil if there is no QueueLog.
	limits   *Limits
	counters *counters
	log      *slog.Logger
}

// A subscriptionIndex finds the subscriptions for a message. It is the router.
type subscriptionIndex interface {
	// edit calls f while no message is being routed. Only f may call the other methods.
	edit(f func())
	addLocked(*subscription)
	removeLocked(*subscription)
}

// A retainedSource reads the retained messages outside the Feed. It is the retainedStore.
type retainedSource interface {
	newReplay(*subscription, topic.Set) *replay
	decode(Entry) *Message
}

// A consumer takes a session's messages while it has a connection. It is the sender.
// Its methods are called under the session's lock, and do not block.
type consumer interface {
	wake()
	noteAcknowledgement()
	busy() bool
	paused() bool

	// Only evict is called without the lock.
	evict(error)
}
