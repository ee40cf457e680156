package broker

import "math"

// This file has the things that an outbox holds.

// A delivery is how a message is sent to one subscriber.
type delivery struct {
	qos    byte
	retain bool

	// ids is nil unless there are subscription identifiers. They are rare, and a slice
	// would double the size of every delivery.
	ids *[]int
}

func (d delivery) subscriptionIDs() []int {
	if d.ids == nil {
		return nil
	}
	return *d.ids
}

func (d *delivery) addSubscriptionID(id int) { d.ids = new(append(d.subscriptionIDs(), id)) }

// A queueItem is either a message with its delivery, or a replay.
type queueItem struct {
	msg      *sharedMessage
	delivery delivery
	since    moment // since is when the message was queued.
	replay   *replay

	// place keeps an item in order when later messages move to the backlog and it stays in memory.
	// It is one more than the backlog position of the first of those, or zero if there are none.
	place uint64
}

// forLog reports whether the item is one that a durableQueue moves to the backlog.
func (item queueItem) forLog() bool { return item.msg != nil && item.delivery.qos > 0 }

// A replay sends a new subscription the messages that were retained before it, from
// one Source. It reads them only when their turn comes.
type replay struct {
	sub      *subscription
	cursor   Cursor
	fromFeed bool

	// The entries that are left have a Seq above after, and at most upTo. A cursor
	// that was opened after a restart yields others too.
	after, upTo uint64
}

// An inflight is a message at QoS 1 or 2 that the client has yet to acknowledge.
type inflight struct {
	number   uint64
	delivery delivery

	// msg is kept only while it may have to be resent, and there is room for it.
	msg   *sharedMessage
	since moment // since is when the message was queued, or read for a replay.

	// record is where a logged message can be read again, or zero if it is released or lost.
	record uint64

	// Only a message of the Feed, which is read again instead of being resent, has these.
	feedSeq    uint64
	fromReplay bool

	released bool // released is set once the PUBREC of a QoS 2 message has come.
	logged   bool // logged is set if the message is part of the session's state in the QueueLog.

	// unsent is set for a message of the backlog that has a packet id but has never been sent.
	// It goes out by the path for resending, without DUP.
	unsent bool

	// replaySize is the size of a retained message that a replay has sent to a resumable session.
	replaySize int32
}

func (f inflight) awaitsFetch() bool { return f.msg == nil && f.record != 0 }

func (f inflight) fromFeed() bool { return f.feedSeq != 0 }

func (f inflight) packetID() uint16 { return packetIDOf(f.number) }

// packetIDOf maps the numbers of messages to the ids from 1 to 65,535, over and over.
func packetIDOf(number uint64) uint16 { return uint16(number%math.MaxUint16) + 1 }
